"""The manual's examples run as they are written, against the live server and the test model."""

import json
import re
import subprocess

import pytest

from socore import EngineArgs
from tests.live import PATIENCE
from tests.support import MODEL, ROOT

pytestmark = pytest.mark.slow

# Named one by one, because the examples of other pages install packages or start a cluster.
MANUAL = ["requests", "guarantees", "overrides", "quotes", "decisions", "tools", "python", "operations"]
PAGES = ["README.md", *(f"docs/{name}.md" for name in MANUAL)]
PAGES += [f"plugins/api-{name}/README.md" for name in ("anthropic", "decisions")]


def examples(page):
    """Every Python block, and every shell block that begins with curl."""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in blocks if language == "python" or code.startswith("curl ")]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_run_in_order(server, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    assert examples(page)
    for language, written in examples(page):
        code = re.sub(r"(http://)?(localhost|127\.0\.0\.1):8000", server.url, written)
        code = code.replace(EngineArgs().model, MODEL)
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
            continue
        done = subprocess.run(
            ["bash", "-ec", code], capture_output=True, text=True, timeout=PATIENCE, check=True
        )
        assert done.stdout, written
        assert not done.stdout.startswith("{") or not json.loads(done.stdout).get("error"), done.stdout
