"""Tables as `--column` reads them, and the decoding that every reader shares."""

import zipfile
from datetime import datetime

import openpyxl
import pytest

from socore import ConfigError
from socore_extract.documents import Inputs


def read(path, **options):
    return list(Inputs([path], column="text", **options))


def test_a_workbook_gives_the_rows_of_each_sheet_that_has_the_column(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "May"
    for row in (
        ["Export"],
        [],
        ["zip", "Text", "day", "sum"],
        [150, "a_x000D_\nb", datetime(2024, 5, 6), 0.1 + 0.2],
    ):
        book.active.append([None, *row])
    book.active["B4"].number_format = "00000"
    book.create_sheet("Notes").append(["Nothing here"])
    june = book.create_sheet("June")
    for row in (["text"], [42, "beyond"], ['=A2&"x"']):
        june.append(row)
    book.save(tmp_path / "in.xlsx")
    first, second, third = read(tmp_path / "in.xlsx")
    assert first.cells == {"zip": "00150", "Text": "a\nb", "day": "2024-05-06", "sum": 0.3}
    assert first.place.endswith("in.xlsx, sheet May, row 4")
    assert (second.content, second.cells["column_2"]) == ("42", "beyond")
    assert "never calculated" in third.problem


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("socore_extract.files.MAX_FILE_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "in.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 2**21)
    with pytest.raises(ConfigError, match="unpacks to more than the limit"):
        read(tmp_path / "in.xlsx")


@pytest.mark.parametrize(
    ("written", "texts"),
    [
        ('1\t"Big screen\n2\tplain\n3\tit is 27"\n', ['"Big screen', "plain", 'it is 27"']),
        ('1\t"Hello" she said\n2\t"open\n3\tlast\n', ['"Hello" she said', '"open', "last"]),
        ('1\t"two\nlines"\n2\t"a ""b""\tc"\n', ["two\nlines", 'a "b"\tc']),
    ],
    ids=["quotes that pair up across rows", "stray quotes", "as Excel quotes"],
)
def test_a_quote_in_tsv_swallows_no_row(tmp_path, written, texts):
    (tmp_path / "in.tsv").write_text(f"id\ttext\n{written}")
    assert [(row.content, row.problem) for row in read(tmp_path / "in.tsv")] == [
        (text, None) for text in texts
    ]


def test_one_bad_byte_in_utf8_costs_its_row_alone(tmp_path):
    (tmp_path / "in.csv").write_bytes("text\nJosé\n".encode() + b"it\x92s\n")
    good, bad = read(tmp_path / "in.csv")
    assert good.content == "José" and "--encoding" in bad.problem


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Łukasz Wiśniewski zapłacił 120 zł w Krakowie", "cp1250"),
        ("Счёт на оплату для фирмы Ромашка", "cp1251"),
        ("Søren paid £45 for the crème brûlée", "cp1252"),
        ("Zoë", "utf-16-le"),
    ],
)
def test_legacy_encodings_are_read(tmp_path, text, encoding):
    (tmp_path / "in.csv").write_text(f"text\n{text}\n", encoding=encoding)
    assert read(tmp_path / "in.csv")[0].content == text
