"""`OWNER/REPO:QUANTISATION` names one file of a repository, here on a hub of our own."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

import socore_native
from socore import ConfigError, EngineArgs
from socore_native.toolkit.gguf.files import find_gguf
from socore_native.toolkit.spec import DecoderSpec
from tests.gguf_writing import llama

COMMIT = "a" * 40
FILES = [
    "Model-Q8_0.gguf",
    "Model-Q4_K_M.gguf",
    "Model-UD-Q4_K_M.gguf",
    "Model-UD-Q4_K_XL.gguf",
    "Model-imat-Q4_K_M.gguf",
    "Model-BF16.gguf",
    "Model-F16-00001-of-00002.gguf",
    "Model-F16-00002-of-00002.gguf",
    "Q6_K/Model-Q6_K-00001-of-00002.gguf",
    "Q6_K/Model-Q6_K-00002-of-00002.gguf",
    "mmproj-F16.gguf",
    "MTP/mtp-Q8_0.gguf",
    "eagle3-Model-Q5_0.gguf",
]


class Hub(BaseHTTPRequestHandler):
    """Each file holds its own name."""

    def do_HEAD(self):
        self.server.requests += 1
        path = unquote(urlsplit(self.path).path)
        name = path.partition("/resolve/")[2].partition("/")[2]
        if not self.server.is_up:
            self.send_error(403)
            return b""
        tree = [{"type": "file", "path": file, "size": len(file), "oid": _digest(file)} for file in FILES]
        about = {"id": "owner/repo", "sha": COMMIT, "siblings": [{"rfilename": file} for file in FILES]}
        body = (name or json.dumps(tree if "/tree/" in path else about)).encode()
        self.send_response(200)
        for header in (("Content-Length", len(body)), ("X-Repo-Commit", COMMIT), ("ETag", _digest(name))):
            self.send_header(*header)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def _digest(name):
    return hashlib.sha1(name.encode()).hexdigest()


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.is_up = 0, True
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def find(hub, tmp_path):
    return lambda tag: find_gguf(
        EngineArgs(model=f"owner/repo:{tag}", download_dir=str(tmp_path))
    ).read_text()


@pytest.mark.parametrize(
    ("tag", "files"),
    [
        ("Q8_0", FILES[:1]),
        ("q4_k_m", ["Model-Q4_K_M.gguf"]),
        ("UD-Q4_K_M", ["Model-UD-Q4_K_M.gguf"]),
        ("F16", FILES[6:8]),
        ("Q6_K", FILES[8:10]),
    ],
)
def test_one_model_is_downloaded_and_then_the_hub_is_not_asked(hub, find, tmp_path, tag, files):
    assert find(tag) == files[0]
    assert sorted(path.read_text() for path in tmp_path.rglob("*.gguf")) == files
    asked = hub.requests
    assert (find(tag), hub.requests) == (files[0], asked)


def test_a_cached_variant_does_not_stand_in_for_the_plain_file(hub, find):
    find("UD-Q4_K_M")
    hub.is_up = False
    with pytest.raises(ConfigError, match="The cache has owner/repo:UD-Q4_K_M"):
        find("Q4_K_M")
    hub.is_up = True
    assert find("Q4_K_M") == "Model-Q4_K_M.gguf"


def test_a_variant_is_taken_where_the_repository_has_no_plain_file(find):
    assert find("Q4_K_XL") == "Model-UD-Q4_K_XL.gguf"


def test_a_draft_model_is_never_taken(find):
    with pytest.raises(ConfigError, match="has no GGUF model whose name ends in Q5_0"):
        find("Q5_0")


def test_a_download_that_lacks_a_part_is_completed(find, tmp_path):
    find("F16")
    (part := next(tmp_path.rglob(FILES[7]))).unlink()
    assert find("F16") == FILES[6]
    assert part.is_file()


def test_native_opens_a_model_of_the_cache_by_its_name(find, tmp_path):
    find("Q8_0")
    llama(next(tmp_path.rglob(FILES[0])).resolve(), kinds={"": "Q8_0"})
    args = EngineArgs(model="owner/repo:Q8_0", download_dir=str(tmp_path))
    weights = dict(DecoderSpec.from_checkpoint(socore_native.open_checkpoint(args)).weights())
    assert weights["0.down"].parts[0].kind == "Q8_0"
