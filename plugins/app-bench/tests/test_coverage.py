"""`core bench coverage`."""

import gzip
import json

import pytest

from socore._cli import main
from tests.support import MODEL

TEXT = {"type": "string"}
PAIR = {"type": "object", "properties": {"a": TEXT, "b": TEXT}}


def row(name, schema, valid=(), invalid=()):
    tests = [{"valid": each in valid, "data": each} for each in (*valid, *invalid)]
    return json.dumps({"id": name, "schema": schema, "tests": tests})


ROWS = [
    row("plain", PAIR, [{"a": "é", "unlisted": 1}], [{"a": 1}]),
    row("needs a check", {"items": TEXT, "uniqueItems": True}, [["a"]], [["a", "a"]]),
    row("stopped after its check", {"items": TEXT, "uniqueItems": True}, [["a"]], [["a", "a", 1]]),
    row("out of order", PAIR | {"required": ["a", "b"]}, [{"b": "", "a": ""}]),
    row("[red]malformed", {"type": "words"}, ["a"]),
    row("mislabelled", TEXT, [], ["a"]),
]


def coverage(path, *flags):
    patient = "--structured-outputs-config.compile_timeout=120"
    return main(["bench", "coverage", str(path), "--model", MODEL, patient, *flags])


def test_each_outcome_is_counted(tmp_path, capsys):
    path = tmp_path / "cases.jsonl.gz"
    path.write_bytes(gzip.compress("\n".join(ROWS).encode()))
    assert coverage(path, "--json", "--failures", "--masks") == 1
    report = json.loads(capsys.readouterr().out)
    assert [(each["id"], each["outcome"]) for each in report.pop("failures")] == [
        ("out of order", "rejects_valid"),
        ("[red]malformed", "refused"),
        ("mislabelled", "accepts_invalid"),
    ]
    assert report == {
        "schemas": 6,
        "pass": 3,
        "pass_by_grammar_alone": 2,
        "pass_with_nothing_checked": 1,
        "accepts_invalid": 1,
        "rejects_valid": 1,
        "refused": 1,
    }


def test_a_sample_of_a_file_saved_on_windows_with_one_backend(tmp_path, capsys):
    path = tmp_path / "cases.jsonl"
    path.write_bytes("\r\n\r\n".join(ROWS).encode("utf-8-sig"))
    assert coverage(path, "--backend", "outlines", "--limit", "2", "--failures") == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0].startswith("out of order rejects_valid Example 0: outlines does not take")
    assert {"schemas 2 100.0%", "pass 1 50.0%"} <= set(lines)


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (ROWS[0].encode() + b"\n{", (), "line 2 is not valid JSON"),
        (b'{"schema": {}}', (), "line 1: expected an object"),
        (b'{"schema": {}, "tests": [{"valid": "no", "data": 1}]}', (), "line 1: expected an object"),
        (b"\n", (), "has no schemas"),
        (gzip.compress(ROWS[0].encode())[:20], (), "Cannot read"),
        (ROWS[0].encode(), ("--limit", "0"), "at least 1"),
        (ROWS[0].encode(), ("--backend", "guidanse"), "Did you mean 'guidance'"),
    ],
    ids=range(7),
)
def test_bad_input_gets_one_clear_line(tmp_path, capsys, content, flags, words):
    path = tmp_path / "cases.jsonl"
    path.write_bytes(content)
    assert coverage(path, *flags) == 1
    assert words in capsys.readouterr().err
