"""What a first run writes: typed cells, marks, and a row for each item."""

import json
from datetime import datetime

import openpyxl
import pytest

from socore._cli import main

LINE = "extract docs --schema invoice.json -o"
ITEMS = [{"name": "Pallet", "amount": 800}, {"name": "Fuel", "amount": 64.5}]
REPORT = {
    "overridden": ["/total", "/items/1/amount"],
    "overrides": {"/total": {"reason": "It is above the maximum.", "model_text": "250"}},
    "left_out": ["/date"],
}


def cells(path):
    header, *others = openpyxl.load_workbook(path).active.rows
    return [{name.value: cell for name, cell in zip(header, row, strict=True)} for row in others]


def test_a_workbook_has_typed_cells_and_text_stays_text(command, invoice, tmp_path):
    invoice("a", vendor="007", date="2024-03-04", total=12.5, paid=False, items=ITEMS)
    texts = ["=1+1", "#N/A", "-2", "2024-03-04", "a\x0bb"]
    for number, text in enumerate(texts):
        invoice(f"b{number}", vendor=text, total=12345678901234567)
    assert command(f"{LINE} out.xlsx") == 0
    first, *others = cells(tmp_path / "out.xlsx")
    assert [first[name].value for name in ("vendor", "date", "total")] == ["007", datetime(2024, 3, 4), 12.5]
    assert (first["paid"].value is False, json.loads(first["items"].value)) == (True, ITEMS)
    assert [(row["vendor"].value, row["vendor"].data_type) for row in others] == [
        (text.replace("\x0b", "_x000B_"), "s") for text in texts
    ]
    assert others[0]["total"].value == "12345678901234567"


def test_a_list_that_no_cell_can_hold_is_an_error(command, invoice, capsys, copier):
    copier.model["max_model_len"] = 100_000
    invoice("a", items=ITEMS * 600)
    assert command(f"{LINE} out.xlsx") == 1
    assert "has more in items than the 32767 characters of a cell. Use --rows" in capsys.readouterr().err


def test_doubtful_cells_are_marked_with_the_reason(command, invoice, tmp_path):
    invoice("a", total=25, items=ITEMS, report=REPORT)
    assert command(f"{LINE} out.xlsx --rows items") == 0
    marked = [
        {name for name, cell in row.items() if cell.fill.fill_type} for row in cells(tmp_path / "out.xlsx")
    ]
    assert marked == [{"total", "date"}, {"total", "date", "items.amount"}]
    comment = cells(tmp_path / "out.xlsx")[0]["total"].comment
    assert comment.text == 'overridden: It is above the maximum (the model wrote "250")'
    invoice("a", total=25, items=ITEMS)
    assert command(f"{LINE} out.xlsx --rows items") == 0
    assert not any(
        cell.comment or cell.fill.fill_type for row in cells(tmp_path / "out.xlsx") for cell in row.values()
    )


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.xlsx"])
def test_every_run_shows_and_counts_what_is_doubtful(command, invoice, capsys, name):
    invoice("a", total=25, items=ITEMS, report=REPORT)
    for _ in range(2):
        assert command(f"{LINE} {name}") == 0
        errors = capsys.readouterr().err
        assert "/1/amount overridden" in errors and "left out: the value is not in the document" in errors
        assert "1 rows to review, with these marks: 2 overridden, 1 left out." in errors


def test_each_item_may_have_a_row_with_its_parents_fields(command, invoice, rows, tmp_path):
    invoice("a", total=864.5, items=ITEMS)
    invoice("b", total=0, items=[])
    assert command(f"{LINE} out.csv --rows items") == command(f"{LINE} out.jsonl --rows items") == 0
    names = ("vendor", "total", "_record", "items.name", "items.amount")
    assert [[row[name] for name in names] for row in rows(tmp_path / "out.csv")] == [
        ["a", "864.5", "1 of 2", "Pallet", "800"],
        ["a", "864.5", "2 of 2", "Fuel", "64.5"],
        ["b", "0", "0 of 0", "", ""],
    ]
    assert [row["items"] for row in rows(tmp_path / "out.jsonl")] == [*ITEMS, None]


def test_the_real_models_overridden_value_is_marked(server, rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text('{"quantity": 250}')
    (tmp_path / "s.yaml").write_text(
        "properties: {quantity: {type: integer, maximum: 100}}\nrequired: [quantity]\ntype: object"
    )
    assert main(["extract", "in.txt", "--schema", "s.yaml", "-o", "out.csv", "--url", server.url]) == 0
    assert rows(tmp_path / "out.csv")[0]["_review"].startswith("quantity: overridden")
