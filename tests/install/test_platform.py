"""One platform's package is all that the core needs. Those for accelerators fall back to the CPU."""

import json
import os
from pathlib import Path

from tests.install.commands import output
from tests.support import ROOT


def test_the_code_is_not_the_checkouts_and_is_typed(python):
    package = Path(output(python, "-c", "import socore; print(socore.__file__)").strip()).parent
    assert not package.is_relative_to(ROOT.resolve())
    assert all((one / "py.typed").exists() for one in package.parent.glob("socore*") if one.is_dir())


def test_it_serves_from_that_package_alone(python, server):
    package = os.environ["INSTALLED_PLATFORM"]
    listed = json.loads(output(python.with_name("core"), "plugins", "list", "--json"))
    assert {one["distribution"] for one in listed if one["kind"] in ("platform", "unknown")} == {package}
    assert f'"platform": "{"native" if package == "platform-native" else "cpu"}"' in server.log()
    body = {"prompt": "The capital of France is", "temperature": 0, "max_tokens": 1}
    assert server.request("/v1/completions", body).json()["choices"][0]["text"] == " Paris"
