import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from socore._cli import main
from tests.support import on_python_path

SOUND = """
from socore.platform import hookimpl

@hookimpl
def make_runner(): ...

@hookimpl
def unavailable(probe):
    return "no [bold]device[/bold]" if probe else None
"""


def core(*arguments, flags=(), env=None):
    command = [sys.executable, *flags, "-m", "socore", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | (env or {}))


@pytest.fixture
def strangers(tmp_path):
    """An installed distribution with one sound plugin, two that do not import, and a name that is taken."""
    (tmp_path / "sound.py").write_text(SOUND)
    (tmp_path / "quitter.py").write_text("raise SystemExit('no licence')")
    record = tmp_path / "a_stranger-1.2.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: a-stranger\nVersion: 1.2\n")
    points = "[socore.plugins]\nabsent = no_such_module\ncpu = sound\nnpu = sound\nquitter = quitter\n"
    (record / "entry_points.txt").write_text(points)
    return on_python_path(tmp_path)


def test_the_list_gives_each_plugins_reason(strangers):
    rows = json.loads(core("plugins", "list", "--json", env=strangers).stdout)
    found = {(row["name"], row["distribution"]): (row["kind"], row["status"], row["reason"]) for row in rows}
    assert found["cpu", "platform-cpu"] == found["npu", "a-stranger"] == ("platform", "ok", None)
    assert found["guidance", "backend-guidance"] == ("backend", "ok", None)
    assert found["cpu", "a-stranger"][1:] == ("failed", "the name 'cpu' is taken by platform-cpu")
    assert found["absent", "a-stranger"][1:] == (
        "failed",
        "ModuleNotFoundError: No module named 'no_such_module'",
    )
    assert found["quitter", "a-stranger"][1:] == ("failed", "SystemExit: no licence")


def test_probe_asks_the_device(strangers):
    lines = [
        " ".join(line.split())
        for line in core("plugins", "show", "npu", "--probe", env=strangers).stdout.split("\n")
    ]
    assert {"version: 1.2", "status: unavailable", "reason: no [bold]device[/bold]"} <= set(lines)


@pytest.mark.parametrize(
    "arguments", ["--help", "plugins list", "serve --help", "batch --help", "bench serve --help"]
)
def test_quick_commands_import_nothing_heavy(arguments):
    log = core(*arguments.split(), flags=["-X", "importtime"]).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "socore" in imported
    assert not imported & {"torch", "transformers", "aiohttp", "llguidance", "xgrammar", "triton"}


def test_the_table_and_the_page_of_one_plugin(capsys):
    assert main(["plugins", "list"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert rows[0] == ["NAME", "KIND", "DISTRIBUTION", "VERSION", "STATUS", "REASON"]
    assert ["cpu", "platform", "platform-cpu", version("platform-cpu"), "ok"] in rows
    assert main(["plugins", "show", "guidance"]) == 0
    page = capsys.readouterr().out
    assert "forced_tokens" in page
    assert "--structured-outputs-config.backend-options.guidance.max_items_in_row INTEGER" in page
    assert main(["plugins", "show", "guidance", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["options"]["max_items_in_row"]["type"] == "integer"


def test_an_error_is_one_line(capsys):
    assert main(["plugins", "show", "guidanse"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("core: error: No plugin named 'guidanse' is installed. Did you mean 'guidance'?")


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"core {version('core')}\n"
