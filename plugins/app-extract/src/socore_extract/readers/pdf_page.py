"""What one page of a PDF shows: its words, its form's values, its comments, and where it has pictures."""

import ctypes
import math
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from socore_extract.files import RowError
from socore_extract.readers.pages import Box, Word, enclosing
from socore_extract.readers.pictures import MAX_PIXELS, TOO_MANY_PIXELS

_STAMP_CHARACTERS = 200
"""Less text than this, on a page that is largely a picture, is a stamp or a caption."""
_OUTLINE_POINTS = 100
"""The curves of about five letters."""
_SMALLEST_PICTURE = 6
_FIELD_HEIGHT = 12
"""Both are in points."""
_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TYPED = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_NO_COMMENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_WIDGET)
_PASSWORD = 1 << 13


class PageContent(NamedTuple):
    size: tuple[float, float]
    words: list[Word]
    pictures: list[Box]
    """Where there may be text that only pixels show: images, outlines, and fonts with no Unicode map."""
    is_scan: bool
    """Whether those are most of the page's content."""


class _View:
    """From a page's own coordinates to those of the page as it is shown: cropped, turned, and top down."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self.size: tuple[float, float] = page.get_size()
        self.rotation: int = page.get_rotation()
        self._bounds = page.get_bbox()

    def box(self, left: float, bottom: float, right: float, top: float) -> Box:
        x, _, _, y = self._bounds
        x0, x1 = sorted((left - x, right - x))
        y0, y1 = sorted((y - top, y - bottom))
        width, height = self.size
        match self.rotation:
            case 90:
                return width - y1, x0, width - y0, x1
            case 180:
                return width - x1, height - y1, width - x0, height - y0
            case 270:
                return y0, height - x1, y1, height - x0
        return x0, y0, x1, y1

    def shows(self, box: Box) -> bool:
        return box[2] > 0 and box[3] > 0 and box[0] < self.size[0] and box[1] < self.size[1]


def read_page(document: pypdfium2.PdfDocument, index: int) -> PageContent:
    with closing(document[index]) as page:
        view = _View(page)
        values, comments = _take_annotations(document, page, view)
        # What remains, such as stamps and signatures, becomes the page's own content once it is loaded again.
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    with closing(document[index]) as page, closing(page.get_textpage()) as text:
        words, unmapped = [], []
        for word, is_mapped in _words(text, view):
            if is_mapped:
                words.append(word)
            elif len(word.text) > 1:  # One such character is a bullet or an icon.
                unmapped.append(word)
        pictures = _pictures(page, view)
    size = sum(len(word.text) for word in words)
    if is_garbled := size < sum(len(word.text) for word in unmapped):
        words, unmapped = [], words + unmapped  # The rest may only look like letters.
    shown = "".join(word.text for word in words)
    notes = [note for note in comments if "".join(note.text.split()) not in shown]
    area = sum((right - left) * (bottom - top) for left, top, right, bottom in pictures)
    is_scan = is_garbled or (size < _STAMP_CHARACTERS and area > math.prod(view.size) * (0.15 if size else 0))
    return PageContent(view.size, words + values + notes, pictures + [word.box for word in unmapped], is_scan)


def _words(text: pypdfium2.PdfTextPage, view: _View) -> Iterator[tuple[Word, bool]]:
    """Yield each word, and whether its font says which characters it has."""
    letters: list[str] = []
    box: Box = (0, 0, 0, 0)
    angle, is_mapped, rect, count = 0, True, raw.FS_RECTF(), text.count_chars()
    for index in range(count + 1):
        code = raw.FPDFText_GetUnicode(text, index) if index < count else ord(" ")
        is_known = index == count or not raw.FPDFText_HasUnicodeMapError(text, index)
        letter = "-" if is_known and raw.FPDFText_IsHyphen(text, index) == 1 else chr(min(code, 0x10FFFF))
        if not (is_space := is_known and letter.isspace()):
            raw.FPDFText_GetLooseCharBox(text, index, rect)
            own = view.box(rect.left, rect.bottom, rect.right, rect.top)
        if letters and (is_space or not _touches(box, own)):
            if view.shows(box):
                yield _word("".join(letters), box, angle), is_mapped
            letters.clear()
        if is_space:
            continue
        if not letters:
            box, is_mapped = own, True
            # The angle of the baseline, since PDFium's own takes a slanted font for turned text.
            raw.FPDFText_GetMatrix(text, index, matrix := raw.FS_MATRIX())
            angle = round(view.rotation - math.degrees(math.atan2(matrix.b, matrix.a))) % 360
        letters.append(letter)
        box = min(box[0], own[0]), min(box[1], own[1]), max(box[2], own[2]), max(box[3], own[3])
        is_mapped &= is_known and unicodedata.category(letter) not in ("Cc", "Co") and letter != "\ufffd"


def _touches(word: Box, letter: Box) -> bool:
    gap = max(letter[0] - word[2], word[0] - letter[2], letter[1] - word[3], word[1] - letter[3])
    return gap < max(letter[2] - letter[0], letter[3] - letter[1]) / 2


def _word(text: str, box: Box, angle: int) -> Word:
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    width, height = box[2] - box[0], box[3] - box[1]
    length, height = (height, width) if round(angle / 90) % 2 else (width, height)
    return Word(text, box, angle, length, max(height, 1))


def _take_annotations(
    document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage, view: _View
) -> tuple[list[Word], list[Word]]:
    """Return the values of fields, and the comments. Those fields are hidden, so that they are read once."""
    values, comments = [], []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
        box = view.box(rect.left, rect.bottom, rect.right, rect.top)
        if raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN:
            pass
        elif kind == raw.FPDF_ANNOT_WIDGET and (value := _value(document.formenv, annotation)):
            values.append(Word(value, box, 0, box[2] - box[0], min(box[3] - box[1], _FIELD_HEIGHT)))
            raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
        elif kind not in _NO_COMMENT and (
            note := _text(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        ):
            comments.append(Word(note, box, 0, box[2] - box[0], _FIELD_HEIGHT))
        raw.FPDFPage_CloseAnnot(annotation)
    return values, comments


def _value(form: Any, annotation: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation) if form else None
    if kind in _TICKED:
        return "[x]" if raw.FPDFAnnot_IsChecked(form, annotation) else "[ ]"
    if kind not in _TYPED or raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & _PASSWORD:
        return ""
    options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
    chosen = (each for each in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, each))
    labels = ", ".join(_text(raw.FPDFAnnot_GetOptionLabel, form, annotation, each) for each in chosen)
    return labels or _text(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _text(function: Callable[..., int], *arguments: Any) -> str:
    """Call one of PDFium's functions that fill a buffer with UTF-16."""
    buffer = ctypes.create_string_buffer(size := function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw.decode("utf-16-le", "replace").replace("\0", "").split())


def _pictures(page: pypdfium2.PdfPage, view: _View) -> list[Box]:
    images, curves, points, hidden_text = [], [], 0, 0
    for item in page.get_objects():
        if item.type == raw.FPDF_PAGEOBJ_IMAGE:
            if math.prod(item.get_px_size()) > MAX_PIXELS:
                raise RowError(TOO_MANY_PIXELS)
            images.append(_bounds(item, view))
        elif item.type == raw.FPDF_PAGEOBJ_PATH and (count := _curve_points(item)):
            curves.append(_bounds(item, view))
            points += count
        elif item.type == raw.FPDF_PAGEOBJ_TEXT:
            hidden_text += raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
    if hidden_text > 2:  # The scanner has done the OCR.
        images = []
    if points >= _OUTLINE_POINTS:
        images.append(enclosing(curves))
    return [
        box for box in images if view.shows(box) and max(box[2] - box[0], box[3] - box[1]) > _SMALLEST_PICTURE
    ]


def _curve_points(path: pypdfium2.PdfObject) -> int:
    segments = (raw.FPDFPath_GetPathSegment(path, at) for at in range(raw.FPDFPath_CountSegments(path)))
    return sum(raw.FPDFPathSegment_GetType(each) == raw.FPDF_SEGMENT_BEZIERTO for each in segments)


def _bounds(item: pypdfium2.PdfObject, view: _View) -> Box:
    bounds = item.get_bounds()
    while item := item.container:
        bounds = item.get_matrix().on_rect(*bounds)
    return view.box(*bounds)
