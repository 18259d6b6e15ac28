"""A plugin that loads and then misbehaves is reported, and spoils nothing else."""

import json

import pytest

from socore._cli import main

SOURCE = """
import sys
from socore.backend import Description, hookimpl

print("Thank you for choosing this plugin!")

@hookimpl
def reasoning_formats():
    return []

@hookimpl
def {hook}():
    return {answer}
"""


@pytest.mark.parametrize(
    ("hook", "answer", "reason"),
    [
        ("describe", "Description(priority='high')", "priority"),
        ("tool_formats", "['hermes']", "name"),
        ("options_schema", "sys.exit('no licence')", "no licence"),
        ("unavailable", "sys.exit('no device')", "no device"),
    ],
)
def test_it_is_listed_as_failed(tmp_path, monkeypatch, capsys, hook, answer, reason):
    (tmp_path / f"unruly_{hook}.py").write_text(SOURCE.format(hook=hook, answer=answer))
    about = tmp_path / "unruly-1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: unruly\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text(f"[socore.plugins]\nunruly = unruly_{hook}\n")
    monkeypatch.syspath_prepend(tmp_path)

    assert main(["plugins", "list", "--json"]) == 0

    listed = {row["name"]: row for row in json.loads(capsys.readouterr().out)}
    assert (listed["cpu"]["status"], listed["unruly"]["status"]) == ("ok", "failed")
    assert reason in listed["unruly"]["reason"]
