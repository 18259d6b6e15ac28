"""Tables in parts, and answers that their text does not bear out. A scripted model makes each mistake."""

import asyncio
import json
import re

import pytest
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from socore_extract.client import ImagesUnsupportedError
from socore_extract.documents import Document, Inputs
from socore_extract.extractor import Extractor
from socore_extract.schema import Schema
from socore_extract.settings import Settings

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
ITEMS = {
    "type": "array",
    "items": {"type": "object", "properties": {"name": TEXT, "qty": NUMBER, "sum": NUMBER}},
}
INVOICE = {
    "type": "object",
    "properties": {"vendor": TEXT, "date": TEXT, "total": NUMBER, "items": ITEMS},
    "required": ["vendor", "date", "total", "items"],
}
ROWS = [{"name": f"Bolt M{number}", "qty": number % 7 + 2, "sum": 1000 + number} for number in range(200)]
ROW = re.compile(r"(Bolt M\d+)\W+(\d+)\W+(\d+)")


class Model:
    context, is_task = 32768, False

    def __init__(self, answer, yes=0.9):
        self.answer, self.yes, self.asked = answer, yes, []

    async def chat(self, body):
        text, options = body["messages"][-1]["content"], body["structured_outputs"]
        if not isinstance(text, str):
            raise ImagesUnsupportedError("Text only.")
        if "choice" in options:
            return {"structured_output": {"confidence": {"Yes": self.yes}}}
        self.asked.append(text)
        value, schema = self.answer(text), options["json"]
        if isinstance(value, dict):
            value = {key: each for key, each in value.items() if key in schema["properties"]}
        sources = {
            f"/{index}/name": {"start": found.start(1), "end": found.end(1)}
            for index, found in enumerate(ROW.finditer(text))
            if "x-quote" in json.dumps(schema)
        }
        choice = {"finish_reason": "stop", "message": {"content": json.dumps(value)}}
        return {"choices": [choice], "structured_output": {"sources": sources}}


def extract(content, schema, model, **settings):
    schema = Schema(schema, quote=settings.get("quote", False))
    extractor = Extractor(model, Settings(concurrency=4, **settings), schema, {})
    return asyncio.run(extractor.extract(Document(place="", content=content)))


def copy_rows(text):
    return [{"name": name, "qty": int(qty), "sum": int(total)} for name, qty, total in ROW.findall(text)]


def table(separator, rule=""):
    lines = [separator.join(map(str, row.values())) for row in ROWS]
    return "\n".join(["Order 7\n", separator.join(["Name", "Qty", "Sum"]) + rule, *lines, "\nThank you"])


def doubts(extraction):
    return [(*at, doubt.kind) for at, value in extraction.value.walk() for doubt in value.doubts]


@pytest.mark.parametrize("text", [table(" | ", "\n---|---|---"), table("\t"), table("   ")], ids=range(3))
@pytest.mark.parametrize("part_size", [None, 70])
def test_each_part_of_a_table_has_its_header_and_offsets_into_the_whole(text, part_size):
    model = Model(copy_rows)
    value = extract(text, ITEMS, model, part_size=part_size, quote=True).value
    assert value.plain() == ROWS
    with_rows = [each for each in model.asked if ROW.search(each)]
    assert len(with_rows) >= 25 and all(re.search(r"Name\W+Qty\W+Sum", each) for each in with_rows)
    sources = [item.content["name"].source for item in value.content]
    assert [text[each["start"] : each["end"]] for each in sources] == [row["name"] for row in ROWS]


@pytest.mark.parametrize("repeats_header", [True, False])
def test_200_rows_over_ten_pages_come_once_each_from_a_careless_model(tmp_path, repeats_header):
    def margins(canvas, document):
        for y, left, right in (
            (810, "Acme Corp", "Order form"),
            (30, "Printed in May", f"Page {document.page}"),
        ):
            canvas.drawString(50, y, left)
            canvas.drawString(450, y, right)
        canvas.drawString(250, 30, "Reg. 0441872")

    cells = [[f"{row['name']}\nzinc plated", row["qty"], row["sum"]] for row in ROWS]
    rows = Table(
        [["Name", "Qty", "Sum"], *cells], 150, 34, [("VALIGN", (0, 0), (-1, -1), "TOP")], int(repeats_header)
    )
    total = Paragraph("Total 219,900 on 5 May 2024", getSampleStyleSheet()["Normal"])
    SimpleDocTemplate(str(path := tmp_path / "a.pdf")).build([rows, total], margins, margins)

    def careless(text):
        items = copy_rows(text)
        if len(items) > 3:  # One is skipped, one is written twice, and one is made up.
            items = [items[0], *items[2:], items[-1], {"name": "Item 1", "qty": 55, "sum": 50}]
        return {"vendor": "Acme Corp", "date": "2024-05-05", "total": 219900, "items": items}

    found = extract(path, INVOICE, model := Model(careless))
    assert (found.errors, doubts(found), found.value.plain()["items"]) == ([], [], ROWS)
    assert all("Name Qty Sum" in each and each.count("zinc") == each.count("Bolt") for each in model.asked)
    assert sum("Printed in May" in each for each in model.asked) == 1  # When the other fields are asked for.


def test_a_row_that_never_gives_a_record_is_named():
    found = extract(table("\t"), ITEMS, Model(lambda text: [r for r in copy_rows(text) if r != ROWS[9]]))
    assert len(found.value.content) == 199 and "'Bolt M9\\t4\\t1009'" in found.value.doubts[0].reason


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_a_table_of_words_keeps_its_header_over_pages(gap):
    people = [f"{first}a\t{last}son\tOslo" for first in "ABCDE" for last in "FGHIJK"]
    text = gap.join(["Given\tFamily\tTown", *people[:17]]) + "\n\f" + gap.join(people[17:])
    model = Model(lambda text: [{"name": name} for name in re.findall(r"\w+\t\wson", text)])
    assert len(extract(text, ITEMS, model).value.content) == 30
    assert len(model.asked) == 5 and all(each.startswith("Given") for each in model.asked)


def test_a_table_whose_rows_are_not_the_records_is_left_whole():
    found = extract(text := table("\t"), ITEMS, model := Model(lambda _: [{"name": "Order 7"}]))
    assert (found.value.plain(), model.asked[1:]) == ([{"name": "Order 7"}], [text])


def test_what_all_rows_share_comes_with_each_part():
    def answer(text):
        shared = dict.fromkeys("abcd", "Order 7" if "Order 7" in text else "?")
        return [row | shared for row in copy_rows(text)]

    found = extract(table("\t"), ITEMS, Model(answer))
    assert found.value.plain() == [row | dict.fromkeys("abcd", "Order 7") for row in ROWS]


def test_equal_rows_are_each_kept():
    text = "Name\tQty\tSum\n" + "Bolt M1\t2\t30\n" * 20
    assert len(extract(text, ITEMS, Model(copy_rows)).value.content) == 20


def test_a_page_of_terms_adds_nothing():
    def answer(text):
        if "Harbor" in text:
            return {"vendor": "Harbor", "date": "2024-01-15", "total": 864, "items": copy_rows(text)}
        fees = [{"name": "Late fee", "qty": 1, "sum": 25}, {"name": "Item 2", "qty": 3, "sum": 75}]
        return {"vendor": "Acme", "date": "2019-06-01", "total": 100, "items": fees}

    terms = "Terms of 2019-06-01: a late fee of $25.00."
    text = f"{terms}\n\fHarbor\nDate: January 15, 2024\nName\tQty\tSum\nBolt M4\t2\t864"
    found = extract(text, INVOICE, Model(answer), split_on=re.compile("\f"))
    items = [{"name": "Bolt M4", "qty": 2, "sum": 864}]
    assert found.value.plain() == {"vendor": "Harbor", "date": "2024-01-15", "total": 864, "items": items}
    rivals = {at: [each.content for each in value.rivals] for at, value in found.value.walk() if value.rivals}
    assert (rivals, found.errors, doubts(found)) == ({("date",): ["2019-06-01"]}, [], [])


MADE_UP = {"vendor": "Contoso", "date": "2024-06-04", "total": 100, "items": [{"name": "Talk", "sum": 100}]}


def test_a_document_with_none_of_the_fields_gives_no_record():
    found = extract("The office is closed on Friday.", INVOICE, Model(lambda _: MADE_UP))
    assert found.value is None and "is not the kind of document" in found.errors[0]


@pytest.mark.parametrize(("yes", "errors"), [(0.02, 1), (0.8, 0)])
def test_the_model_is_asked_about_a_document_with_some_of_them(yes, errors):
    found = extract("Come to Contoso for a talk on 4 June 2024.", INVOICE, Model(lambda _: MADE_UP, yes))
    assert [error.endswith("it does not state total") for error in found.errors] == [True] * errors
    assert doubts(found) == [("total", "not in the text"), ("items", 0, "sum", "not in the text")]


@pytest.mark.parametrize(("required", "errors"), [(["name", "sum"], 1), (["name"], 0)])
def test_only_a_field_that_the_records_need_tells_their_kind(required, errors):
    schema = ITEMS | {"items": ITEMS["items"] | {"required": required}}
    model = Model(lambda _: [{"name": "Out of office", "qty": 1, "sum": 0}], 0.02)
    assert len(extract("Out of office until Monday.", schema, model).errors) == errors


@pytest.mark.parametrize(
    ("written", "total", "date"),
    [
        ("1.774,29 € am 05.03.24", 1774.29, "2024-03-05"),
        ("40 1 250,00 le 2 avril 2024", 1250, "2024-04-02"),
        ("(CHF 1'204.50) 20240102", -1204.5, "2024-01-02"),
        ("twenty, May 3rd, 2021", 20, "2021-05-03"),
    ],
)
def test_other_spellings_raise_no_doubt(written, total, date):
    record = {"vendor": "ACME Corp.", "date": date, "total": total, "items": []}
    found = extract(f"Acme corp {written}", INVOICE, Model(lambda _: record, 0))
    assert (found.errors, doubts(found)) == ([], [])


@pytest.mark.parametrize(
    ("written", "total"), [("1,204.94", 204.94), ("1.774,29", 1764.29), ("1.400,00", 1.4)]
)
def test_a_misread_number_is_marked_and_is_no_error(written, total):
    record = {"vendor": "Acme", "date": "May", "total": total, "items": []}
    found = extract(f"Acme in May: {written}", INVOICE, Model(lambda _: record, 0))
    assert (found.errors, doubts(found)) == ([], [("total", "not in the text")])


def test_judgements_and_the_users_own_task_raise_no_alarm():
    fields = {"mood": {"enum": ["glad"]}, "stars": NUMBER | {"maximum": 100}, "a": TEXT, "b": TEXT}
    model = Model(lambda _: {"mood": "glad", "stars": 95, "a": "Bonjour", "b": "Merci"}, 0)
    found = extract(
        "Hello, thanks", {"type": "object", "properties": fields}, model, instructions="In French."
    )
    assert (found.errors, doubts(found)) == ([], [])


def test_a_model_that_refuses_images_gets_their_text(tmp_path):
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (300, 70), "white")
    ImageDraw.Draw(image).text((20, 20), "Bolt M4 2 864", "black", ImageFont.load_default(26))
    image.save(tmp_path / "a.jpg")
    found = extract(tmp_path / "a.jpg", ITEMS, Model(copy_rows))
    assert (found.errors, found.value.plain()) == ([], [{"name": "Bolt M4", "qty": 2, "sum": 864}])


@pytest.mark.parametrize(("column", "read"), [(None, ["b.txt", "c.zip"]), ("text", ["a.csv"])])
def test_every_file_in_a_folder_is_a_document(tmp_path, column, read):
    for name, text in {
        "a.csv": "text\nHello",
        "b.txt": "Hello",
        "c.zip": "",
        "d.csv": "other\nHello",
    }.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "e.txt").symlink_to("gone")
    problems = {each.cells["_file"][-5:]: each.problem for each in Inputs([tmp_path], column=column)}
    assert len(problems) == 5 and [name for name, problem in problems.items() if not problem] == read
