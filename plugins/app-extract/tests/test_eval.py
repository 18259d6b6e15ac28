"""`core eval`."""

import json

import pytest

LABELLED = """text,city,mood
city=Copenhagen mood=glad,copenhagen,
city=Lisbon,Lisbon,sad
city=Ulm,Bonn,
city=Paris,Paris,
"""
EVAL = "eval in.csv --column text --schema record.json"


def test_fields_are_scored_and_a_threshold_reaches_the_precision(command, tmp_path, capsys):
    (tmp_path / "in.csv").write_text(LABELLED)
    assert command(f"{EVAL} --json --precision 1") == 0
    report = json.loads(capsys.readouterr().out)
    counts = {
        name: [each[key] for key in ("expected", "given", "right")] for name, each in report["fields"].items()
    }
    assert counts == {"city": [4, 4, 3], "mood": [1, 1, 0]}
    assert [report["overall"][key] for key in ("f1", "threshold", "kept")] == pytest.approx([0.6, 0.5, 0.6])
    assert [(miss["given"], miss["expected"]) for miss in report["misses"]] == [
        ("glad", None),
        ("Ulm", "Bonn"),
        (None, "sad"),
    ]


def test_the_report_says_what_the_threshold_keeps(command, tmp_path, capsys):
    (tmp_path / "in.csv").write_text(LABELLED)
    command(EVAL)
    assert "0.500000 or more reaches a precision of 0.9, and keeps 60%" in capsys.readouterr().out


def test_rows_may_bring_their_own_messages_and_schema(command, copier, tmp_path, capsys):
    messages = [{"role": "system", "content": "Mine."}, {"role": "user", "content": "city=Oslo"}]
    row = {"messages": messages, "schema": {"type": "object"}, "expected": {"city": "Oslo"}}
    (tmp_path / "in.jsonl").write_text(f"{json.dumps(row)}\n{json.dumps({'messages': messages})}\n")
    assert command("eval in.jsonl --json") == 0
    output = capsys.readouterr()
    assert (json.loads(output.out)["overall"]["f1"], copier.requests[0]["messages"]) == (1, messages)
    assert "line 2: has no labels" in output.err
