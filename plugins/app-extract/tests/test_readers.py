"""What the model is given for each kind of file."""

import base64
import os
import subprocess
import sys
import zipfile
import zlib
from email.message import EmailMessage
from io import BytesIO

import docx
import openpyxl
import pypdf
import pytest
from docx.oxml import parse_xml
from openpyxl.comments import Comment
from PIL import Image, ImageDraw, ImageFont
from pypdf.annotations import FreeText, Text
from pypdf.generic import DecodedStreamObject, NameObject
from reportlab.graphics import renderPDF
from reportlab.graphics.shapes import Drawing, Path
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

from socore_extract.files import RowError
from socore_extract.readers import ocr, read_file
from socore_extract.readers.reading import Reading

pytestmark = pytest.mark.slow

PROSE = "Goods remain our property until they are paid for in full."
WORD = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)


def read(name, data, **options):
    read_file(reading := Reading(**options), name, data)
    return reading


def shown(name, data):
    reading = read(name, data)
    assert (reading.errors, reading.unread) == ([], [])
    return reading.plain_text


def place(reading, words):
    start = reading.text.index(words)
    return reading.locate(start, start + len(words))


def saved(document, *arguments, **options):
    (getattr(document, "save", None) or document.write)(file := BytesIO(), *arguments, **options)
    return file.getvalue()


def pdf(*pages):
    canvas = Canvas(file := BytesIO(), pagesize=(600, 800))
    for draw in pages:
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def line(text, x=50, y=700):
    return lambda canvas: canvas.drawString(x, y, text)


def picture(*rows, size=(400, 160)):
    image = Image.new("RGB", size, "white")
    for number, row in enumerate(rows):
        for column, text in enumerate(row.split("\t")):
            at = (20 + 240 * column, 20 + 45 * number)
            ImageDraw.Draw(image).text(at, text, "black", ImageFont.load_default(26))
    return image


def with_prose(canvas):
    for number in range(5):
        canvas.drawString(50, 300 - 14 * number, PROSE)


@pytest.fixture
def no_ocr(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr.main", None)
    monkeypatch.setattr(ocr, "_engine", ocr._engine.__wrapped__)
    monkeypatch.setattr(ocr, "_recent", {})


def columns(*table):
    def draw(canvas):
        for column, cells in enumerate(zip(*table, strict=True)):
            for row, cell in enumerate(cells):
                canvas.drawString(50 + 120 * column, 700 - 16 * row, cell)

    return draw


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_pdf_drawn_column_by_column_keeps_its_rows(rotation):
    writer = pypdf.PdfWriter(clone_from=BytesIO(pdf(columns(["Item", "Qty"], ["Copy paper", "3"]))))
    writer.pages[0].rotate(rotation)
    assert shown("a.pdf", saved(writer)) == "Item Qty\nCopy paper 3"


@pytest.mark.parametrize("debit", ["", "1 250,00 €"])
def test_bars_part_the_cells_that_spaces_would_not(debit):
    table = (["Day", "Text", "Debit", "Credit"], ["1st", "Rent", "900", "0"], ["2nd", "Pay", debit, "40"])
    assert shown("a.pdf", pdf(columns(*table))).splitlines() == [" | ".join(row) for row in table]


def test_columns_of_prose_are_read_in_turn_and_a_watermark_last():
    def draw(canvas):
        for x, side in ((50, "left"), (320, "right")):
            for number in range(4):
                canvas.drawString(x, 700 - 14 * number, f"this is line {number} on the {side}")
        canvas.translate(100, 640)
        canvas.rotate(45)
        canvas.drawString(0, 0, "DRAFT")

    lines = [f"this is line {number} on the {side}" for side in ("left", "right") for number in range(4)]
    assert [each for each in shown("a.pdf", pdf(draw)).splitlines() if each] == [*lines, "DRAFT"]


@pytest.mark.parametrize("has_appearances", [True, False])
def test_a_filled_form_has_its_values_beside_their_labels(has_appearances):
    def draw(canvas):
        for y, label in ((700, "Name:"), (660, "Land:"), (620, "Member"), (580, "Student")):
            canvas.drawString(50, y, label)
        form = canvas.acroForm
        form.textfield(name="n", value="Ines Duarte", x=120, y=695, height=20)
        form.choice(
            name="c", value="PT", options=[("Spain", "ES"), ("Portugal", "PT")], x=120, y=655, height=20
        )
        form.checkbox(name="m", checked=True, x=120, y=615)
        form.checkbox(name="s", x=120, y=575)

    writer = pypdf.PdfWriter(clone_from=BytesIO(pdf(draw)))
    for field in writer.pages[0]["/Annots"][: 0 if has_appearances else 2]:
        del field.get_object()["/AP"]
    assert shown("a.pdf", saved(writer)) == "Name: Ines Duarte\n\nLand: Portugal\n\nMember [x]\n\nStudent [ ]"


def test_comments_and_stamps_are_read_once():
    writer = pypdf.PdfWriter(clone_from=BytesIO(pdf(line("Invoice"))))
    writer.add_annotation(0, FreeText(text="Paid in May", rect=(50, 600, 250, 630)))
    writer.add_annotation(0, Text(text="Ask Bo", rect=(50, 500, 70, 520)))
    stamp = writer.add_annotation(0, Text(text="", rect=(50, 400, 250, 430)))
    (look := DecodedStreamObject()).set_data(b"BT /F1 12 Tf 5 5 Td (APPROVED) Tj ET")
    look[NameObject("/BBox")] = pypdf.generic.RectangleObject((0, 0, 200, 30))
    look[NameObject("/Resources")] = writer.pages[0]["/Resources"]
    stamp[NameObject("/Subtype")] = NameObject("/Stamp")
    stamp[NameObject("/AP")] = pypdf.generic.DictionaryObject({NameObject("/N"): writer._add_object(look)})
    assert shown("a.pdf", saved(writer)).split("\n\n") == ["Invoice", "Paid in May", "Ask Bo", "APPROVED"]


def test_a_quote_in_a_pdf_has_its_page_and_box():
    found = place(read("a.pdf", pdf(line(""), line("Cover"), line("Total 48.00", 300, 400))), "48.00")
    assert found["page"] == 3 and found["box"] == pytest.approx([0.55, 0.485, 0.6, 0.503], abs=0.006)


def stamped_scan(canvas):
    canvas.drawImage(ImageReader(picture("Total 1301.34")), 50, 500, 500, 200)
    canvas.drawString(50, 720, "Received")


def outlines(canvas):
    """The figures 0 and 8, as rings."""
    path = Path(fillColor=None, strokeWidth=2)
    for x, rings in enumerate([[(15, 15)], [(7.5, 7.5), (22.5, 7.5)]] * 4):
        for y, height in rings:
            path.moveTo(26 * x, y)
            for side in (1, -1):
                start, end = 26 * x + 9 - 9 * side, 26 * x + 9 + 9 * side
                path.curveTo(start, y + side * height * 1.33, end, y + side * height * 1.33, end, y)
                path.curveTo(end, y, end, y, end, y)
    renderPDF.draw(Drawing(300, 40, path), canvas, 50, 700)


def unmapped_font():
    pdfmetrics.registerFont(TTFont("Vera", "Vera.ttf", asciiReadable=False))

    def draw(canvas):
        canvas.setFont("Vera", 14)
        canvas.drawString(50, 700, "Invoice total 1301.34")

    writer = pypdf.PdfWriter(clone_from=BytesIO(pdf(draw)))
    for font in writer.pages[0]["/Resources"]["/Font"].values():
        font.get_object().pop("/ToUnicode", None)
    return saved(writer)


def logo(canvas):
    canvas.drawImage(ImageReader(picture("Brightline", size=(200, 70))), 50, 700, 100, 35)
    with_prose(canvas)


PIXELS = {
    "a scan with a stamp": (lambda: pdf(stamped_scan), "Received Total 1301.34"),
    "outlines": (lambda: pdf(outlines), "08080808"),
    "a font with no Unicode map": (unmapped_font, "Invoice total 1301.34"),
}


@pytest.mark.parametrize("kind", PIXELS)
def test_what_only_pixels_show_is_read_by_ocr(kind):
    make, expected = PIXELS[kind]
    assert "".join(shown("a.pdf", make()).split()) == expected.replace(" ", "")


@pytest.mark.parametrize("kind", PIXELS)
def test_without_ocr_it_goes_to_the_model_or_is_named(kind, no_ocr):
    data = PIXELS[kind][0]()
    [scan] = read("a.pdf", data, keeps_scans=True).scans
    assert scan.url().startswith("data:image/jpeg")
    [error] = read("a.pdf", data).errors
    assert "page 1" in error and "`ocr` extra" in error


def test_a_logo_is_read_beside_the_text():
    assert shown("a.pdf", pdf(logo)) == "Brightline\n\n" + "\n".join([PROSE] * 5)


def test_a_logo_without_ocr_is_named_and_is_no_error(no_ocr):
    reading = read("a.pdf", pdf(logo))
    assert not reading.errors and "`ocr` extra" in reading.unread[0]


@pytest.mark.parametrize("turn", [0, 4, 90, 180, 270])
def test_a_photograph_keeps_its_rows_however_it_is_turned(turn):
    image = picture("Green tea\t12.50", "Brown rice\t48.00", "Total due\t60.50")
    reading = read("a.png", saved(image.rotate(turn, Image.BICUBIC, True, fillcolor="white"), "PNG"))
    assert reading.plain_text == "Green tea 12.50\nBrown rice 48.00\nTotal due 60.50"
    left, top, right, bottom = place(reading, "12.50")["box"]
    x, y = {90: (0.23, 0.27), 180: (0.27, 0.77), 270: (0.77, 0.73)}.get(turn, (0.73, 0.23))
    assert left < x < right and top < y < bottom and (right - left) * (bottom - top) < 0.08


def test_each_page_of_a_tiff_is_read():
    data = saved(
        picture("First page").convert("1"), "TIFF", save_all=True, append_images=[picture("Second page")]
    )
    assert place(read("fax.tif", data), "Second page")["page"] == 2
    assert len(read("fax.tif", data, keeps_scans=True).scans) == 2


def test_ocr_loads_with_no_network_no_telemetry_and_no_torch():
    script = """
import os, sys
from PIL import Image
from socore_extract.readers.ocr import recognise

def watch(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo")
    if event == "import" and arguments[0] == "onnxruntime" and not os.environ.get("ORT_DISABLE_TELEMETRY"):
        os._exit(2)

sys.addaudithook(watch)
recognise(Image.new("RGB", (64, 64)))
assert "onnxruntime" in sys.modules and "torch" not in sys.modules
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)


def test_a_word_document_gives_all_that_it_shows_once():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Lakeside Consulting"
    document.sections[0].footer.paragraphs[0].text = "IBAN NO93"
    document.add_heading("Invoice")
    run = "<w:r><w:t>{}</w:t></w:r>".format
    box = f"<w:txbxContent><w:p>{run('Due in May')}</w:p></w:txbxContent>"
    for markup in (
        f"<w:fldSimple w:instr='MERGEFIELD'>{run('Dear Bo')}</w:fldSimple>",
        "<w:del><w:r><w:delText>gone</w:delText></w:r></w:del>",
        f"<w:ins>{run(', hello')}</w:ins><w:hyperlink>{run(' again')}</w:hyperlink>",
        f"<w:r><mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>"
        "</mc:AlternateContent></w:r>",
    ):
        paragraph = document.paragraphs[1] if len(document.paragraphs) > 1 else document.add_paragraph()
        paragraph._p.extend(parse_xml(f"<w:p {WORD}>{markup}</w:p>"))
    table = document.add_table(2, 3)
    for index, text in enumerate(["Item", "Hours", "Sum", "Design\nand build", "", "950"]):
        table.cell(*divmod(index, 3)).text = text
    control = parse_xml(f"<w:sdt {WORD}><w:sdtPr/><w:sdtContent/></w:sdt>")
    (cell := table.cell(1, 2)._tc).addprevious(control)
    control[1].append(cell)
    document.add_picture(BytesIO(saved(picture("Paid in full", size=(200, 70)), "PNG")))
    document.add_comment(paragraph.add_run("."), "Check this")
    assert [each for each in shown("a.docx", saved(document)).splitlines() if each] == [
        "Lakeside Consulting",
        "# Invoice",
        "Dear Bo, hello again.",
        "Due in May",
        "Item | Hours | Sum",
        "Design and build |  | 950",
        "Paid in full",
        "IBAN NO93",
        "Comment: Check this",
    ]


def test_a_workbook_gives_its_cells_as_they_are_shown():
    book = openpyxl.Workbook()
    sheet = book.active
    for row in ([None, "Item", "Tax", "Sum"], [None, "Bolt", 0.19, 1204.9449], [None, "Total", None, "=D2"]):
        sheet.append(row)
    sheet["C2"].number_format, sheet["D2"].number_format = "0%", "#,##0.00\\ [$€-407]"
    sheet["B2"].comment = Comment("Ask Bo", "")
    sheet.oddHeader.center.text = "Nordic Parts"
    book.create_sheet("Rates").append(["secret"])
    book["Rates"].sheet_state = "hidden"
    reading = read("a.xlsx", saved(book))
    assert (
        reading.text == "Item | Tax | Sum\nBolt | 19% | 1204.94 €\nTotal |  | =D2\n\nNordic Parts\n\nAsk Bo"
    )
    assert reading.errors[0].startswith("in sheet Sheet, row 3, has a formula that was never calculated")


def test_html_gives_what_a_browser_shows():
    data = base64.b64encode(saved(picture("Paid in full", size=(200, 70)), "PNG")).decode()
    page = f"""<meta charset="iso-8859-2"><style>p {{}}</style><script>no()</script><p hidden>no</p>
        <div style="display: none">no</div><table><tr><td><h1>Łoś &amp; Sons</h1></td><td><table>
        <tr><th>Item<th>Size<th>Sum<tr><td rowspan=2><p>VPS</p>plan<td>S<td>&#36;4<tr><td>L<td>$8
        <tr><td colspan=2>Total<td>$12</table></table>
        <p>To <input value="Bo"> <input type=checkbox checked> <img src="data:image/png;base64,{data}">"""
    assert shown("a.html", page.encode("iso-8859-2")).splitlines() == [
        "Łoś & Sons",
        "",
        "Item | Size | Sum",
        "VPS plan | S | $4",
        "| L | $8",
        "Total | | $12",
        "",
        "To Bo [x] Paid in full",
    ]


def test_an_email_gives_its_body_and_each_attachment():
    inner = EmailMessage()
    inner["Subject"] = "Invoice"
    inner.set_content("Zapłać", charset="iso-8859-2")
    inner.add_attachment(pdf(line("Cover"), line("Total 48")), "application", "octet-stream", filename="inv")
    mail = EmailMessage()
    mail["From"] = "Café Lumière <a@example.com>"
    mail.set_content("See the HTML.")
    mail.add_alternative("<p>Passed <b>on</b></p>", subtype="html")
    mail.add_attachment(b"\xd0\xcf\x11\xe0", "application", "msword", filename="old.doc")
    mail.add_attachment(inner)
    mail.add_attachment('a;b\n"1;2";3,5', subtype="csv", filename="list.csv")
    reading = read("a.eml", mail.as_bytes())
    expected = (
        "From: Café Lumière <a@example.com> Passed on Subject: Invoice Zapłać Cover Total 48 a | b 1;2 | 3,5"
    )
    assert (reading.text.split(), reading.notes) == (expected.split(), ["read as iso-8859-2"])
    assert reading.errors == [
        "its attachment old.doc is a .doc file, which is not read. Save it as .docx or PDF"
    ]
    assert place(reading, "48").items() >= {"attachment": "inv", "page": 2}.items()


def test_offsets_are_into_a_file_with_carriage_returns():
    text = "one\r\n\r\ntwo Zoë\r\nthree"
    reading = read("a.txt", text.encode("cp1252"))
    found = place(reading, "Zoë")
    assert (reading.text, text[found["start"] : found["end"]]) == ("one\n\ntwo Zoë\nthree", "Zoë")
    assert reading.notes == ["read as Windows-1252"]


def archive():
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("word/document.xml", b" " * 2**21)
    return file.getvalue()


def inflating_pdf():
    writer = pypdf.PdfWriter(clone_from=BytesIO(pdf(line("x"))))
    stream = writer.pages[0]["/Contents"]
    stream[NameObject("/Filter")], stream._data = NameObject("/FlateDecode"), zlib.compress(b" " * 2**21)
    return saved(writer)


def locked_pdf():
    (writer := pypdf.PdfWriter(clone_from=BytesIO(pdf(line("x"))))).encrypt("secret")
    return saved(writer)


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("a.docx", archive, "unpacks to more than the limit"),
        ("a.pdf", inflating_pdf, "unpacks to more than the limit"),
        ("a.png", lambda: saved(Image.new("1", (9000, 9000)), "PNG"), "64 million pixels"),
        ("a.pdf", locked_pdf, "needs a password"),
        ("a.xlsx", lambda: b"\xd0\xcf\x11\xe0", "damaged, or needs a password"),
        ("a.jpg", lambda: saved(picture("x"), "JPEG")[:900], "is a damaged image"),
        ("a.txt", lambda: "José\n".encode() + b"it\x92s", "is not utf-8 on line 2"),
        ("a.bin", lambda: bytes(range(256)), "is not a kind of file that is read"),
        ("a.rtf", lambda: rb"{\rtf1 x}", "Save it as .docx or PDF"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(monkeypatch, name, make, words):
    monkeypatch.setattr("socore_extract.files.MAX_FILE_BYTES", 2**20)
    with pytest.raises(RowError, match=words):
        read(name, make())
