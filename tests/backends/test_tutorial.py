"""The tutorial's backend, installed as a stranger would install it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live import running_server
from tests.support import MODEL, ROOT, on_python_path

EXAMPLE = ROOT / "examples/backend-phrases"
SOURCE = (EXAMPLE / "src/phrases_backend/__init__.py").read_text()


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, EXAMPLE], check=True)
    return os.environ | on_python_path(target)


def test_the_tutorial_quotes_the_example_which_is_under_80_lines():
    assert len(SOURCE.splitlines()) < 80
    tutorial = (EXAMPLE / "README.md").read_text().split("\n## ")[1]
    files = SOURCE + (EXAMPLE / "pyproject.toml").read_text() + (EXAMPLE / "test_phrases.py").read_text()
    blocks = re.findall(r"```(?:python|toml)\n(.*?)```", tutorial, re.DOTALL)
    assert blocks
    for block in blocks:
        assert block in files


def test_it_is_listed(env):
    command = [Path(sys.executable).with_name("core"), "plugins", "list", "--json"]
    listed = json.loads(subprocess.check_output(command, env=env))
    assert [(p["kind"], p["status"]) for p in listed if p["name"] == "phrases"] == [("backend", "ok")]


def test_it_passes_the_kit(env, tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLE / "test_phrases.py"]
    subprocess.run(command, env=env, cwd=tmp_path, check=True)


def test_it_serves_choices_and_refuses_the_rest(env):
    body = {"model": MODEL, "messages": [{"role": "user", "content": "Tea or coffee?"}], "max_tokens": 16}
    with running_server("--guided-decoding-backend", "phrases:no-fallback", env=env) as server:
        reply = server.request(
            "/v1/chat/completions", body | {"guided_choice": ["Tea, please", "Café"]}
        ).json()
        refusal = server.request("/v1/chat/completions", body | {"guided_regex": "a+"})
    assert reply["choices"][0]["message"]["content"] in ("Tea, please", "Café")
    assert reply["structured_output"]["backend"] == "phrases"
    assert refusal.status == 400
    assert "phrases" in refusal.text and "regex" in refusal.text
