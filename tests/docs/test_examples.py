"""The manual's examples run as they are written, against the live server and the test model."""

import json
import re
import subprocess

import pytest

from socore import EngineArgs
from tests.live import PATIENCE
from tests.support import MODEL, ROOT

# These pages have tests of their own, which install what their examples need.
TESTED_ELSEWHERE = {"clients.md", "plugins.md", "backends.md", "platforms.md"}
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if page.exists()]


def examples(page):
    """Every Python block, and every shell block that begins with curl."""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in blocks if language == "python" or code.startswith("curl ")]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in TESTED_ELSEWHERE and examples(page)],
    ids=lambda page: page.name,
)
def test_the_examples_of_a_page_run_in_order(server, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, written in examples(page):
        code = re.sub(r"(http://)?(localhost|127\.0\.0\.1):8000", server.url, written)
        code = code.replace(EngineArgs().model, MODEL)
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        done = subprocess.run(
            ["bash", "-ec", code], capture_output=True, text=True, timeout=PATIENCE, check=True
        )
        assert done.stdout, written
        assert not done.stdout.startswith("{") or "error" not in json.loads(done.stdout), done.stdout
