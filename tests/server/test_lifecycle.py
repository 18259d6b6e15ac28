"""How the process starts and ends."""

import json
import os
import socket
import ssl
import subprocess
from contextlib import closing

import psutil
import pytest

from socore import ConfigError, FrontendArgs
from socore._server.listener import Listener
from tests.live import PATIENCE, running_server, serve_command, wait_until
from tests.server.asking import CHAT, COMPLETIONS, ENDLESS, begin, chat_body, connect, refusal
from tests.server.faulty_platform import FATAL

pytestmark = pytest.mark.slow


def failed_start(*flags, **options):
    """The one line that a server prints when it cannot start."""
    command = serve_command(*flags, **options)
    env = {**os.environ, "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, env=env, check=False)
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    return line


def test_a_port_in_use_is_found_before_the_model_is_looked_for():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 is already in use" in failed_start("--port", port, model="no/model")


def test_a_missing_model_is_one_line(tmp_path):
    assert str(tmp_path / "gone") in failed_start(model=tmp_path / "gone")


def test_an_unreadable_certificate_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.pem"):
        Listener(FrontendArgs(port=0, ssl_certfile=str(tmp_path / "gone.pem")))


@pytest.mark.parametrize(
    ("host", "keys", "warns"), [("0.0.0.0", (), True), ("0.0.0.0", ("key",), False), ("localhost", (), False)]
)
def test_binding_beyond_loopback_without_a_key_warns(caplog, host, keys, warns):
    Listener(FrontendArgs(host=host, port=0, api_key=keys)).close()  # It never listens.
    assert ("no --api-key" in caplog.text) == warns


@pytest.fixture
def certificate(tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    key, chain = tmp_path / "key.pem", tmp_path / "chain.pem"
    subprocess.run([*command.split(), "-keyout", key, "-out", chain], check=True, capture_output=True)
    return key, chain


def test_sigterm_drains_a_tls_server_within_its_deadline_and_leaves_no_child(faulty_plugins, certificate):
    key, chain = certificate
    tls = ssl.create_default_context(cafile=chain)
    flags = ("--ssl-keyfile", key, "--ssl-certfile", chain, "--shutdown-timeout", 3, "--log-requests")

    def status(path):
        with closing(connect(server, context=tls)) as connection:
            connection.request("GET" if path == "/health" else "POST", path)
            return connection.getresponse().status

    with running_server(*flags, env=faulty_plugins) as server:
        assert server.url.startswith("https://")
        endless = begin(server, CHAT, chat_body(stream=True, guided_regex="a+", **ENDLESS), context=tls)
        cut_off = endless.getresponse()
        short = begin(server, CHAT, chat_body("Rosebud", stream=True, max_tokens=40), context=tls)
        finishing = short.getresponse()
        children = psutil.Process(server.process.pid).children(recursive=True)

        server.process.terminate()
        wait_until(lambda: status("/health") == 503)
        assert status(CHAT) == 503
        with closing(short), closing(endless):
            assert b'"finish_reason":"length"' in finishing.read()
            assert b"shutting down" in cut_off.read()
        assert server.process.wait(PATIENCE) == 0
        assert children
        assert not any(child.is_running() for child in children)
        assert "Rosebud" in server.log()


def test_when_the_engine_dies_requests_fail_and_so_does_the_process(faulty_plugins):
    with running_server(env=faulty_plugins) as server:
        with closing(begin(server, CHAT, chat_body(stream=True, **ENDLESS))) as bystander:
            stream = bystander.getresponse()
            assert "engine died" in refusal(server.request(COMPLETIONS, {"prompt": [FATAL]}), 503)["message"]
            assert server.request("/health").status == 503
            *_, last, _done = stream.read().decode().strip().split("\n\n")
        assert json.loads(last.removeprefix("data: "))["error"]["type"] == "server_error"
        assert server.process.wait(PATIENCE) == 1
        assert "The device is on fire" in server.log()
