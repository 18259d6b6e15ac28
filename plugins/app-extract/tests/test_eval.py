"""`core eval`."""

import csv
import json
import re

import openpyxl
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


@pytest.fixture
def score(command, capsys):
    def score(line):
        capsys.readouterr()
        command(f"eval {line} --schema invoice.json --json")
        output, errors = capsys.readouterr()
        return json.loads(output or "{}"), errors

    return score


def write_labels(path, header, *rows, **dialect):
    """The first cell of each row is what the stand-in will answer."""
    with path.open("w", newline="") as file:
        csv.writer(file, **dialect).writerows(
            [header, *([json.dumps(first), *rest] for first, *rest in rows)]
        )


def test_items_count_as_whole_records(score, tmp_path):
    items = [{"name": "Pallet", "amount": 800}, {"name": "Fuel", "amount": 64}]
    swapped = [{"name": "Pallet", "amount": 64}, {"name": "Fuel", "amount": 800}]
    rows = [({"items": given}, json.dumps({"items": items})) for given in (items[::-1], swapped)]
    write_labels(tmp_path / "in.csv", ["text", "expected"], *rows)
    report, _ = score("in.csv --column text")
    assert (report["rows_right"], report["overall"]["f1"]) == (0.5, 0.75)
    assert report["items"] == {"items": {"expected": 4, "given": 4, "right": 2}}


@pytest.mark.parametrize(
    "labels",
    [
        [["25/12/2023", "1,234.50", "TRUE"], ["04/03/2024", "$1,204", "no"]],
        [["12/25/23", "1234.5", "1"], ["3/4/24", "1,204.00", "0"]],
        [["25.12.2023", "1.234,50 €", "WAHR"], ["04.03.2024", "1.204", "FALSCH"]],
        [["2023-12-25 00:00:00", "1 234,5", "Yes"], ["4 March 2024", "1204", "False"]],
    ],
)
def test_labels_are_read_as_spreadsheets_write_them(score, tmp_path, labels):
    given = [
        {"date": "2023-12-25", "total": 1234.5, "paid": True},
        {"date": "2024-03-04", "total": 1204, "paid": False},
    ]
    rows = ([record, *cells] for record, cells in zip(given, labels, strict=True))
    write_labels(tmp_path / "in.csv", ["text", "Date", "total ", "paid"], *rows, delimiter=";")
    report, _ = score("in.csv --column text")
    assert (report["rows"], report["overall"]["right"], report["rows_right"]) == (2, 6, 1)


@pytest.mark.parametrize(
    ("column", "cell", "value", "words"),
    [("date", "04/03/2024", "2024-03-04", "2024-04-03"), ("total", "1.204", 1204, "1.204")],
)
def test_an_ambiguous_label_is_named_and_a_locale_settles_it(score, tmp_path, column, cell, value, words):
    write_labels(tmp_path / "in.csv", ["text", column], [{column: value}, cell])
    _, errors = score("in.csv --column text")
    assert f"line 2: has {cell!r} in {column!r}, which may be" in errors and words in errors
    assert score("in.csv --column text --locale de-DE")[0]["rows_right"] == 1


def test_a_column_that_is_no_field_is_named(score, tmp_path):
    write_labels(tmp_path / "in.csv", ["text", "vendor", "totl"], [{"vendor": "a", "total": 1}, "a", 2])
    report, errors = score("in.csv --column text")
    assert (report["unplaced_columns"], "total" in report["unlabelled_fields"]) == (["totl"], True)
    assert "The column 'totl' is not named like a field, so it is not scored. Did you mean 'total'?" in errors


@pytest.mark.parametrize("flags", ["", "--rows items"])
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.xlsx"])
def test_a_corrected_output_is_labels(command, score, invoice, tmp_path, name, flags):
    items = [{"name": "=Pallet", "amount": 1.234}, {"name": "Fuel", "amount": 64}]
    for vendor in "abc":
        invoice(vendor, date="2024-03-04", total=777, paid=False, items=items)
    (tmp_path / "docs/d.txt").write_text(" ")
    command(f"extract docs --schema invoice.json --add confidence -o {name} {flags}")
    path = tmp_path / name
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        next(cell for cell in book.active[2] if cell.value == 777).value = 778
        book.save(path)
    else:
        path.write_text(re.sub(r"(?<=[ ,])777,", "778,", path.read_text(), count=1))
    invoice("c", total=1)
    report, errors = score(name)
    assert (report["rows"], report["rows_right"], report["overall"]["expected"]) == (2, 0.5, 16)
    assert [(miss["field"], miss["given"], miss["expected"]) for miss in report["misses"]] == [
        ("total", 777, 778)
    ]
    assert "docs/c.txt: has changed since" in errors and "docs/d.txt: failed" in errors
    assert report["unplaced_columns"] == []


def test_a_corrected_output_of_a_table_is_labels(command, tmp_path, capsys):
    (tmp_path / "in.csv").write_text('city,text\nx,"city=A\ncity=B"\n')
    command("extract in.csv --column text --schema list.json -o out.csv")
    with (tmp_path / "out.csv").open("a") as file:
        file.write(',,"city=A\ncity=B",,C\n')
    assert command("eval out.csv --column text --schema list.json --json") == 0
    assert json.loads(capsys.readouterr().out)["items"] == {
        "records": {"expected": 3, "given": 2, "right": 2}
    }


def test_rows_that_are_not_labels_are_named_and_not_scored(score, tmp_path):
    (tmp_path / "in.csv").write_text("text,vendor,total\nvendor=a,a,1\nvendor=b,,\nTotal,,1\n")
    report, errors = score("in.csv --column text")
    assert (report["rows"], report["skipped"]) == (1, 2)
    assert "line 3: has no labels yet" in errors and "line 4: is a row of totals" in errors


def test_an_output_whose_header_changed_case_still_names_its_files(command, score, invoice, tmp_path):
    invoice("a", total=1)
    command("extract docs --schema invoice.json -o out.csv")
    header, _, rest = (tmp_path / "out.csv").read_text().partition("\n")
    (tmp_path / "out.csv").write_text(f"{header.upper()}\n{rest}")
    assert score("out.csv")[0]["rows_right"] == 1
