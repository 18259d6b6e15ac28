"""`core extract`: reading files as people save them, splitting and merging, writing and resuming."""

import json

import pytest
from reportlab.pdfgen.canvas import Canvas

from socore._cli import main
from tests.support import MODEL

pytestmark = pytest.mark.slow

TABLE = "extract in.csv --column text --schema record.json -o out.csv"
CLEAN = 'id,text\n1,"Zoë says city=Malmö, twice"\n2,"city=Oslo\nmood=glad"\n'


def write_pdf(path, *pages):
    canvas = Canvas(str(path))
    for page in pages:
        canvas.drawString(50, 700, page)
        canvas.showPage()
    canvas.save()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        ("Export of 1 May\n\n" + CLEAN.replace("id,text", "id;Text ").replace(',"', ';"') + ";\n").encode(),
        CLEAN.replace('glad"', 'glad\0\0"').encode(),
    ],
    ids=["clean", "excel", "utf-16", "windows-1252", "title and semicolons", "padded with NULs"],
)
def test_a_table_keeps_its_columns_however_it_was_saved(command, rows, tmp_path, data):
    (tmp_path / "in.csv").write_bytes(data)
    assert command(TABLE) == 0
    found = [(row["id"], row["city"], row["mood"], row["_error"]) for row in rows(tmp_path / "out.csv")]
    assert found == [("1", "Malmö,", "", ""), ("2", "Oslo", "glad", "")]


def test_a_bad_row_costs_that_row_alone(command, rows, tmp_path):
    (tmp_path / "in.jsonl").write_text(
        '{"text": "city=Oslo"}\n{"text": \n{"text": " "}\n{"text": "city=Rome"}\n'
    )
    assert command("extract in.jsonl --column text --schema record.json -o out.jsonl") == 1
    found = rows(tmp_path / "out.jsonl")
    assert [row.get("city") for row in found] == ["Oslo", None, None, "Rome"]
    assert found[1]["_error"].startswith("in.jsonl, line 2: is not valid JSON")
    assert found[2]["_error"] == "in.jsonl, line 3: has no text"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_json_lines_give_the_same_however_they_were_saved(command, rows, tmp_path, encoding):
    lines = '\n{"id": 1, "Text": "Zoë says city=Malmö"}\n\n{"id": 2, "Text": "city=Oslo\\u0000"}'
    (tmp_path / "in.jsonl").write_text(lines, encoding=encoding, newline="\r\n")
    assert command("extract in.jsonl --column text --schema record.json -o out.jsonl") == 0
    assert [(row["id"], row.get("city")) for row in rows(tmp_path / "out.jsonl")] == [
        (1, "Malmö"),
        (2, "Oslo"),
    ]


@pytest.mark.parametrize("layout", ["[A, A]", "[\nA,\nA\n]"])
def test_a_json_array_is_refused_as_one(command, tmp_path, capsys, layout):
    (tmp_path / "in.jsonl").write_text(layout.replace("A", '{"text": "city=Oslo"}'))
    assert command("extract in.jsonl --column text --schema record.json -o out.jsonl") == 1
    assert "in.jsonl is a JSON array" in capsys.readouterr().err


def test_a_folder_of_documents_with_a_scan_and_a_broken_pdf(command, rows, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "a.md").write_text("# Notes\ncity=Oslo")
    write_pdf(folder / "b.pdf", "Cover", "city=Rome")
    write_pdf(folder / "c.pdf", "")
    (folder / "d.pdf").write_bytes(b"%PDF-1.4 and no more")
    assert command("extract docs --schema record.json --quote --add sources -o out.csv") == 1
    text, pages, scan, broken = rows(tmp_path / "out.csv")
    assert (text["city"], text["city.start"], pages["city"], pages["city.page"]) == (
        "Oslo",
        "13",
        "Rome",
        "2",
    )
    assert "has no text" in scan["_error"] and "is not a PDF that can be read" in broken["_error"]


def test_no_cell_can_become_a_formula(command, rows, tmp_path):
    (tmp_path / "in.csv").write_text("=id,text\n@SUM(A1),city==1+1 mood=-12.5\n")
    command(TABLE)
    [row] = rows(tmp_path / "out.csv")
    assert (row["'=id"], row["city"], row["mood"]) == ("'@SUM(A1)", "'=1+1", "-12.5")


def test_a_long_document_is_split_and_its_offsets_are_into_the_whole(command, rows, tmp_path):
    text = "\n\n".join(f"🦊 Entry {number} has city=Town{number}" for number in range(60))
    (tmp_path / "in.txt").write_text(text)
    assert command("extract in.txt --schema list.json --quote --add sources -o out.jsonl") == 0
    found = rows(tmp_path / "out.jsonl")
    assert [row["city"] for row in found] == [f"Town{number}" for number in range(60)]
    assert all(text[slice(*row["_sources"]["/city"].values())] == row["city"] for row in found)


def entry(city):
    return f"city={city} " + "and so on " * 12 + "to the end."


@pytest.mark.parametrize(
    ("parts", "between"),
    [
        ([entry(city) for city in "ABCD"], "\n\n"),
        ([f"## Town\n\n{entry(city)}\n\n{entry('Next')}" for city in "AB"], "\n"),
        ([f"Towns\n\n{entry('A')}", entry("B"), f"{entry('C')}\n\nPage 1"], "\n\n"),
        ([f"{entry('A')}\n{entry('B')}", f"{entry('C')}\n{entry('D')}"], "\n"),
    ],
    ids=["blank lines", "headings before blank lines", "short parts join", "halves with no such boundary"],
)
def test_a_list_is_asked_for_record_by_record(command, copier, tmp_path, parts, between):
    (tmp_path / "in.txt").write_text(between.join(parts))
    assert command("extract in.txt --schema list.json --part-size 390 -o out.jsonl") == 0
    asked = [request["messages"][-1]["content"] for request in copier.requests]
    assert sorted(asked) == sorted(parts)


def test_parts_that_disagree_give_the_surer_value_and_a_conflict(command, rows, tmp_path):
    (tmp_path / "in.txt").write_text(
        f"city=Oslo mood=glad {'and ' * 80}\n\n{'so ' * 80} city=Tromsø mood=glad"
    )
    command("extract in.txt --schema record.json -o out.jsonl")
    [row] = rows(tmp_path / "out.jsonl")
    assert (row["city"], row["mood"], list(row["_conflicts"])) == ("Tromsø", "glad", ["/city"])
    assert row["_conflicts"]["/city"][0]["value"] == "Oslo"


def test_priors_are_estimated_saved_and_sent(command, copier, tmp_path):
    (tmp_path / "in.csv").write_text("text\nmood=glad\nmood=sad\n")
    (tmp_path / "shares.yaml").write_text("/mood: {glad: 9, sad: 1}")
    assert command(f"{TABLE} --estimate-priors 2 --shares shares.yaml --save-priors p.json") == 0
    priors = json.loads((tmp_path / "p.json").read_text())
    assert priors == {"/mood": pytest.approx({"glad": 0.5, "sad": 0.5})}
    assert copier.requests[-1]["structured_outputs"]["priors"] == priors


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("extract in.csv --schema record.json -o out.csv", "Name the column"),
        ("extract in.csv --column body --schema record.json -o out.csv", "has no column 'body'"),
        (
            "extract in.csv --column text --schema in.csv -o out.csv",
            "in.csv, line 1, column 1: not valid JSON",
        ),
        ("extract in.csv --column text --schema absent:Model -o out.csv", "Cannot load the Pydantic model"),
        ("extract in.csv --column text --schema record.json -o in.csv", "both an input and the output"),
        (f"{TABLE} --rows city", "--rows must name a list"),
        (f"{TABLE} --add sources", "Only quotes have sources"),
    ],
)
def test_a_mistake_in_the_command_is_named(command, tmp_path, capsys, line, words):
    (tmp_path / "in.csv").write_text(CLEAN)
    assert command(line) != 0
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("in_process", [False, True])
def test_the_real_model_quotes_from_a_table(server, rows, tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trips.py").write_text(
        "from pydantic import BaseModel\nclass Trip(BaseModel):\n    city: str\n"
    )
    (tmp_path / "in.csv").write_text("text\nMy city is LISBON.\nThe city: Oslo\n")
    line = "extract in.csv --column text --schema trips:Trip --quote --add sources confidence -o out.csv"
    assert main([*line.split(), *(["--model", MODEL] if in_process else ["--url", server.url])]) == 0
    found = rows(tmp_path / "out.csv")
    assert [row["text"][int(row["city.start"]) : int(row["city.end"])] for row in found] == ["LISBON", "Oslo"]
    assert all(row["city"] in row["text"] and 0 < float(row["city.confidence"]) <= 1 for row in found)
