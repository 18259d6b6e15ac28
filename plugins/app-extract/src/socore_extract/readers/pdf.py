"""PDFs, through PDFium. What a page shows but does not have as text is rendered, for OCR or for the model."""

import logging
import threading
from contextlib import closing, suppress
from functools import partial
from io import BytesIO

import pypdfium2
from PIL import Image, ImageDraw
from pypdfium2 import raw

from socore_extract.files import UNPACKS_TOO_FAR, RowError
from socore_extract.readers.ocr import NoOcrError, recognise
from socore_extract.readers.pages import Box, Word, enclosing
from socore_extract.readers.pdf_page import PageContent, read_page
from socore_extract.readers.pictures import image_url, recognise_page
from socore_extract.readers.reading import Reading

_PAGE_PIXELS = 2048
"""On a page's long side. That is about 180 dots to the inch, whatever size the page claims."""
_MARGIN = 16
_PDFIUM = threading.RLock()  # The library is not safe for threads.


def read_pdf(reading: Reading, data: bytes, depth: int = 0) -> None:
    _check_unpacked_size(reading, data)
    with _PDFIUM, closing(_open(data)) as document:
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise RowError("is a dynamic XFA form, which only Adobe Reader shows. Print it to PDF")
        for number in range(1, len(document) + 1):
            _add_page(reading, data, document, number)
        embedded = map(document.get_attachment, range(document.count_attachments()))
        # A portfolio's own page is only a cover for these.
        pdfs = [(each.get_name(), each) for each in embedded if each.get_name().lower().endswith(".pdf")]
        for name, each in pdfs:
            with reading.attachment(name):
                if depth:
                    raise RowError("is a PDF within a PDF within a PDF. Save it as a file of its own")
                read_pdf(reading, bytes(each.get_data()), depth + 1)


def _open(data: bytes) -> pypdfium2.PdfDocument:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            raise RowError("needs a password") from None
        raise RowError(f"is not a PDF that can be read: {error}") from None
    logging.getLogger("pypdfium2").setLevel(logging.ERROR)  # It warns of a form's XFA twin, which we skip.
    document.init_forms()
    return document


def _check_unpacked_size(reading: Reading, data: bytes) -> None:
    """PDFium inflates a stream whatever its size, so pypdf measures them first. Images count by pixels."""
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It warns of every flaw that it reads past.
    try:
        reader = pypdf.PdfReader(BytesIO(data))
        numbers = [(number, generation) for generation, table in reader.xref.items() for number in table]
    except Exception:  # PDFium repairs more, and has the last word on a damaged file.
        return
    for number, generation in numbers:
        size = 0
        with suppress(Exception):
            stream = reader.get_object(pypdf.generic.IndirectObject(number, generation, reader))
            if isinstance(stream, pypdf.generic.StreamObject) and stream.get("/Subtype") != "/Image":
                try:
                    size = len(stream.get_data())
                except pypdf.errors.LimitReachedError:
                    size = -1
        if size < 0:
            raise RowError(f"{UNPACKS_TOO_FAR}, or 75 MB in one stream")
        reading.count_unpacked(size)


def _add_page(reading: Reading, data: bytes, document: pypdfium2.PdfDocument, number: int) -> None:
    try:
        content = read_page(document, number - 1)
    except (pypdfium2.PdfiumError, RowError) as error:
        reading.fail(f"has a page {number} that cannot be read: {error}")
        return
    place, words = f"has only images on page {number}: ", content.words
    if content.is_scan and reading.keeps_scans:
        reading.add_scan(place, partial(_page_url, data, number))
        return
    if content.pictures:
        image, (left, top), scale = _unread_part(document, number, content)
        found = []
        if content.is_scan:
            found = recognise_page(reading, image, place)
        elif image.getcolors(1) is None:
            try:
                found = recognise(image).words
            except NoOcrError as error:
                reading.pass_over(f"has a picture on page {number}: {error}")
        words = words + [_on_page(word, left, top, scale) for word in found]
    reading.add_page(number, words, content.size)


def _unread_part(
    document: pypdfium2.PdfDocument, number: int, content: PageContent
) -> tuple[Image.Image, tuple[int, int], float]:
    """Render the area that has pictures, less the words that are known. Return its corner and scale too."""
    image = _render(document, number)
    scale = image.width / content.size[0]
    canvas = ImageDraw.Draw(image)
    for word in content.words:
        if word.angle % 90 == 0:  # A slanting watermark's box covers other things.
            canvas.rectangle([edge * scale for edge in word.box], fill="white")
    left, top, right, bottom = (round(edge * scale) for edge in enclosing(content.pictures))
    left, top = max(left - _MARGIN, 0), max(top - _MARGIN, 0)
    area = (left, top, min(right + _MARGIN, image.width), min(bottom + _MARGIN, image.height))
    return image.crop(area), (left, top), scale


def _on_page(word: Word, left: int, top: int, scale: float) -> Word:
    x0, y0, x1, y1 = word.box
    box: Box = ((x0 + left) / scale, (y0 + top) / scale, (x1 + left) / scale, (y1 + top) / scale)
    return word._replace(box=box, length=word.length / scale, height=word.height / scale)


def _render(document: pypdfium2.PdfDocument, number: int) -> Image.Image:
    with closing(document[number - 1]) as page:
        with closing(page.render(scale=_PAGE_PIXELS / max(page.get_size()))) as bitmap:
            image: Image.Image = bitmap.to_pil().convert("RGB")
        return image


def _page_url(data: bytes, number: int) -> str:
    try:
        with _PDFIUM, closing(_open(data)) as document:
            return image_url(_render(document, number))
    except pypdfium2.PdfiumError as error:
        raise RowError(f"cannot be rendered: {error}") from None
