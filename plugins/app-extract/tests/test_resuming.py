"""A job that lives for months: files come and go, and people work in its output."""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from openpyxl.comments import Comment

from socore_extract.outputs.delimited import DelimitedTable

pytestmark = pytest.mark.slow

LINE = "extract docs --schema invoice.json -o"
FORMATS = ["out.csv", "out.jsonl", "out.xlsx"]


def read(name):
    if name.endswith(".xlsx"):
        header, *others = openpyxl.load_workbook(name).active.values
        return [dict(zip(header, row, strict=True)) for row in others if any(row)]
    text = Path(name).read_text("utf-16" if Path(name).read_bytes()[0] == 255 else "utf-8-sig")
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in text.splitlines()]
    return list(csv.DictReader(text.splitlines(keepends=True), delimiter=text[3]))


def save(name, rows, encoding="utf-8", **dialect):
    """As a person would, with a program that is not ours."""
    header = list({key: None for row in rows for key in row})
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in [header, *([row.get(key) for key in header] for row in rows)]:
            book.active.append(row)
        return book.save(name)
    with Path(name).open("w", encoding=encoding, newline="") as file:
        if name.endswith(".jsonl"):
            return file.writelines(json.dumps(row) + "\n" for row in rows)
        writer = csv.DictWriter(file, header, **dialect)
        writer.writeheader()
        return writer.writerows(rows)


def shown(name, *columns):
    return [tuple("" if row.get(each) is None else str(row[each]) for each in columns) for row in read(name)]


@pytest.fixture
def asked(command, copier):
    """Run the command, and return the vendors that the model was asked about."""

    def run(line, status=0):
        copier.requests.clear()
        assert command(line) == status
        texts = [request["messages"][-1]["content"] for request in copier.requests]
        return sorted(json.loads(text)["vendor"] if text[0] == "{" else text for text in texts)

    return run


@pytest.mark.parametrize("name", FORMATS)
def test_only_what_is_new_or_changed_is_read_and_nothing_typed_is_lost(asked, invoice, tmp_path, name):
    for vendor in "bcde":
        invoice(vendor, total=10)
    assert asked(f"{LINE} {name}") == list("bcde")
    b, c, d, e = read(name)
    save(
        name,
        [e | {"note": "paid twice"}, {"note": "my own row"}, d | {"total": None}, c | {"vendor": "C"}, b],
    )
    before = Path(name).read_bytes()
    assert (asked(f"{LINE} {name}"), Path(name).read_bytes()) == ([], before)

    invoice("a", total=1)
    invoice("c", total=30)
    invoice("d", total=40)
    (tmp_path / "docs/e.txt").unlink()
    (tmp_path / "docs/b.txt").rename(tmp_path / "docs/z.txt")
    assert asked(f"{LINE} {name}") == list("acd")
    assert shown(name, "_file", "vendor", "total", "note") == [
        ("docs/e.txt", "e", "10", "paid twice"),
        ("", "", "", "my own row"),
        ("docs/d.txt", "d", "", ""),
        ("docs/c.txt", "C", "30", ""),
        ("docs/z.txt", "b", "10", ""),
        ("docs/a.txt", "a", "1", ""),
    ]
    reviews = shown(name, "_review")
    assert "yours is kept, but the document now gives 40" in reviews[2][0] and "it was 10" in reviews[3][0]
    assert asked(f"extract {tmp_path}/docs --schema invoice.json -o {name}") == []


@pytest.mark.parametrize("name", FORMATS)
def test_a_correction_outlives_a_reading_that_agrees_with_it(asked, invoice, name):
    invoice("a", total=1)
    asked(f"{LINE} {name}")
    save(name, [read(name)[0] | {"total": 2}])
    for total in (2, 3):
        invoice("a", total=total)
        assert (asked(f"{LINE} {name}"), shown(name, "total")) == (["a"], [("2",)])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_a_csv_file_that_excel_saved_in_german(asked, invoice, encoding):
    invoice("a", vendor="Müller", date="2024-12-25", total=1234.5, paid=True)
    invoice("b", date="2024-03-04", total=1.234)
    asked(f"{LINE} out.csv")
    a, b = read("out.csv")
    a |= {"date": "25.12.2024", "total": "1.234,50", "paid": "WAHR", "Notiz": "Größe geprüft; 5 €"}
    save("out.csv", [a, b | {"date": "03.04.2024", "total": "1.234"}], encoding, delimiter=";")
    invoice("a", vendor="Müller AG", date="2024-12-26", total=99.5, paid=False)
    invoice("b", date="2024-03-05", total=7)
    asked(f"{LINE} out.csv")
    assert shown("out.csv", "vendor", "date", "total", "paid", "Notiz") == [
        ("Müller AG", "2024-12-26", "99,5", "false", "Größe geprüft; 5 €"),
        ("b", "03.04.2024", "1.234", "", ""),
    ]


def test_a_workbook_keeps_formulas_comments_and_other_sheets(asked, invoice):
    for vendor in "ab":
        invoice(vendor, total=10, paid=True, report={"overridden": ["/total"]})
    asked(f"{LINE} out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    sheet = book.active
    assert sheet["E1"].value == "total"
    sheet["E2"], sheet["E3"].comment, sheet["E5"] = "=5+5", Comment("Ask Bob.", "me"), "=SUM(E2:E3)"
    sheet["P2"], sheet["F2"] = "a note with no header", "=TRUE()"  # As LibreOffice saves our boolean.
    book.create_sheet("Mine", 0)["A1"] = "=Records!E5"
    book.save("out.xlsx")
    for vendor in "abc":
        invoice(vendor, total=20, paid=False)
    asked(f"{LINE} out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    sheet = book["Records"]
    assert [cell.value for cell in sheet["E"]] == ["total", "=5+5", 20, None, "=SUM(E2:E3)", 20]
    assert (sheet["E3"].comment.text, sheet["P2"].value) == ("Ask Bob.", "a note with no header")
    assert (book["Mine"]["A1"].value, sheet["F2"].value) == ("=Records!E5", False)


@pytest.mark.parametrize("name", FORMATS[::2])
def test_corrections_follow_their_items(asked, invoice, name):
    def items(*names):
        return [{"name": each, "amount": ord(each)} for each in names]

    line = f"{LINE} {name} --rows items"
    invoice("a", items=items(*"pqrst"))
    asked(line)
    p, q, r, s, _ = read(name)
    save(name, [p | {"items.amount": 1}, q | {"note": "mine"}, r, s])
    assert asked(line) == []
    invoice("a", items=items(*"usp"))
    asked(line)
    assert shown(name, "items.name", "items.amount", "note") == [
        ("p", "1", ""),
        ("q", "113", "mine"),
        ("s", "115", ""),
        ("u", "117", ""),
    ]
    assert "no longer found" in read(name)[1]["_review"]


def test_rows_of_a_table_are_known_by_their_first_column(asked, tmp_path):
    line = "extract in.csv --column text --schema record.json -o out.csv"
    (tmp_path / "in.csv").write_text("id,state,text\n1,open,city=A\n2,open,city=B\n3,open,city=B\n")
    asked(line)
    save("out.csv", [row | {"mood": f"mine {row['id']}"} for row in read("out.csv")])
    (tmp_path / "in.csv").write_text("id,state,text\n4,open,city=B\n3,shut,city=B\n1,open,city=C\n")
    assert asked(line) == ["city=B", "city=C"]
    assert shown("out.csv", "id", "state", "city", "mood") == [
        ("1", "open", "C", "mine 1"),
        ("2", "open", "B", "mine 2"),
        ("3", "shut", "B", "mine 3"),
        ("4", "open", "B", ""),
    ]
    assert asked(line) == []


def test_other_settings_or_another_model_read_everything_again(asked, invoice, copier):
    invoice("a")
    asked(f"{LINE} out.csv")
    assert asked(f"{LINE} out.csv --max-tokens 50 --concurrency 2") == []
    assert asked(f"{LINE} out.csv --encoding cp1250") == ["a"]
    copier.model["fingerprint"] = "2"
    assert (asked(f"{LINE} out.csv --encoding cp1250"), len(read("out.csv"))) == (["a"], 1)


@pytest.mark.parametrize("name", FORMATS)
def test_a_document_that_breaks_keeps_its_row_until_people_accept_it(asked, invoice, tmp_path, name):
    invoice("a", total=10)
    asked(f"{LINE} {name}")
    save(name, [read(name)[0] | {"_error": "checked by me"}])
    (tmp_path / "docs/a.txt").write_text(" ")
    for _ in range(2):
        asked(f"{LINE} {name}", status=1)
        assert shown(name, "total", "_error", "_notes") == [
            ("10", "docs/a.txt: has no text", "checked by me")
        ]
    save(name, [read(name)[0] | {"_error": None}])
    asked(f"{LINE} {name}", status=0)


def test_what_is_saved_while_the_job_runs_is_kept(asked, invoice, monkeypatch):
    invoice("a")
    asked(f"{LINE} out.csv")
    invoice("b")
    write = DelimitedTable.write

    def write_while_a_person_saves(table, file):
        monkeypatch.setattr(DelimitedTable, "write", write)
        save("out.csv", [read("out.csv")[0] | {"total": 5}])
        write(table, file)

    monkeypatch.setattr(DelimitedTable, "write", write_while_a_person_saves)
    asked(f"{LINE} out.csv")
    assert shown("out.csv", "vendor", "total") == [("a", "5"), ("b", "")]


@pytest.mark.parametrize("moment", ["fsync", "replace"])
def test_a_kill_during_a_save_loses_neither_corrections_nor_results(asked, invoice, copier, tmp_path, moment):
    invoice("a")
    asked(f"{LINE} out.xlsx")
    save("out.xlsx", [read("out.xlsx")[0] | {"total": 5}])
    invoice("b")
    program = (
        f"import os, sys; from socore._cli import main; real = os.{moment}; "
        f"os.{moment} = lambda *words: (real(*words), os.kill(os.getpid(), 9)); main(sys.argv[1:])"
    )
    words = [*LINE.split(), "out.xlsx", "--url", f"http://127.0.0.1:{copier.server_port}"]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    assert subprocess.run([sys.executable, "-c", program, *words], env=environment).returncode == -9
    with (tmp_path / ".out.xlsx.journal").open("a") as journal:
        journal.write('{"id": "row_')
    assert asked(f"{LINE} out.xlsx") == []
    assert shown("out.xlsx", "vendor", "total") == [("a", "5"), ("b", "")]
    assert not list(tmp_path.glob(".*"))


def test_a_job_that_stops_keeps_what_was_done(asked, copier, tmp_path):
    (tmp_path / "in.csv").write_text("text\ncity=A\nDOWN city=B\ncity=C\n")
    line = "extract in.csv --column text --schema list.json -o out.csv"
    copier.down = True
    asked(line, status=1)
    copier.down = False
    assert asked(line) == ["DOWN city=B", "city=C"]
    assert shown("out.csv", "city") == [("A",), ("B",), ("C",)]


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("out.csv", lambda _: b"name,city\nmy,own\n", "has no `_id` column"),
        ("out.csv", lambda data: data.replace(b",a,", b',"a,'), "line 2, is not CSV"),
        ("out.csv", lambda data: data.replace(b",a,", b",a, Inc,"), "line 2 has its cells under the wrong"),
        ("out.jsonl", lambda data: data.replace(b'"b",', b'"b"').strip(), "line 2, is not valid JSON"),
        ("out.jsonl", lambda _: b"my notes", "has no `_id` column"),
        ("out.xlsx", lambda data: data[:100], "is not an Excel workbook"),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_left_alone(asked, invoice, capsys, name, change, words):
    invoice("a")
    invoice("b")
    asked(f"{LINE} {name}")
    Path(name).write_bytes(before := change(Path(name).read_bytes()))
    invoice("c")
    assert (asked(f"{LINE} {name}", status=1), Path(name).read_bytes()) == ([], before)
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("name", FORMATS)
def test_any_history_keeps_every_typed_cell(asked, invoice, tmp_path, name):
    chance, totals, typed = random.Random(name), {}, {}
    for step in range(12):
        for vendor in chance.sample("abcdef", 2):
            totals[vendor] = step + 0.25
            invoice(vendor, total=totals[vendor])
        asked(f"{LINE} {name}")
        assert dict(shown(name, "vendor", "total")) == {
            key: str(one) for key, one in (totals | typed).items()
        }
        chance.shuffle(table := read(name))
        if chance.random() < 0.4:
            table[0]["total"] = typed[table[0]["vendor"]] = chance.choice(["", "n/a", -step - 1])
        save(name, table)
        (tmp_path / "docs" / f"{chance.choice(list(totals))}.txt").unlink(missing_ok=True)


NOTES = "extract notes --schema note.yaml --quote --add confidence sources -o notes-out."
TRIPS = "extract trips.csv --column text --schema stops.yaml -o trips-out."


@pytest.fixture
def released(tmp_path):
    """Inputs, and what commit e382a01 made of them with SmolLM2-135M-Instruct."""
    shutil.copytree(Path(__file__).with_name("released"), tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_released_output_of_files_resumes(released, asked, tmp_path, suffix):
    name = f"notes-out.{suffix}"
    b, d, f = read(name)
    save(name, [f, d | {"mood": None}, b])
    for letter in "af":
        (tmp_path / f"notes/{letter}.txt").write_text(f"city={letter.upper()}")
    assert asked(NOTES + suffix) == ["city=A", "city=F"]
    (tmp_path / "notes/d.txt").write_text("city=Malmö mood=sad")
    assert asked(NOTES + suffix) == ["city=Malmö mood=sad"]
    assert shown(name, "city", "mood", "_error") == [
        ("F", "", ""),
        ("Malmö", "", ""),
        ("Oslo", "glad", ""),
        ("A", "", ""),
    ]
    row = read(name)[1]
    assert int(row.get("city.start") or row["_sources"]["/city"]["start"]) == 5


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_released_output_of_a_table_resumes_from_wherever_it_was_cut(released, asked, copier, suffix):
    path = Path(f"trips-out.{suffix}")
    whole = path.read_bytes()
    assert (asked(TRIPS + suffix), path.read_bytes()) == ([], whole)
    start = whole.index(b"\n", whole.index(b"Bergen")) + 1
    for length in range(start, len(whole), 11):
        path.write_bytes(whole[:length])
        again = asked(TRIPS + suffix)
        assert sorted({row["id"] for row in read(path.name)}) == ["1", "2", "3"]
        assert "Stops: Oslo, then Bergen." not in again
        assert asked(TRIPS + suffix) == []


@pytest.mark.parametrize("name", FORMATS)
def test_the_error_row_of_a_file_that_has_gone_goes_too_unless_it_has_a_note(asked, invoice, tmp_path, name):
    invoice("a")
    for junk in "bc":
        (tmp_path / f"docs/{junk}.csv").write_text("x")
    asked(f"{LINE} {name}", status=1)
    a, b, c = read(name)
    save(name, [a, b, c | {"note": "ask for a PDF"}])
    for junk in "cb":
        (tmp_path / f"docs/{junk}.csv").unlink()
        asked(f"{LINE} {name}", status=int(junk == "c"))
    assert shown(name, "_file", "note") == [("docs/a.txt", ""), ("docs/c.csv", "ask for a PDF")]
