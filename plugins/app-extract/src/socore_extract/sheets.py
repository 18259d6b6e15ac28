"""The cells of an Excel workbook, with the values that it shows."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from socore_extract.files import RowError, check_archive

EXCEL_SUFFIXES = (".xlsx", ".xlsm")
Cell: TypeAlias = str | int | float | bool
Rows: TypeAlias = Iterator[tuple[int, list[Cell]]]

_LITERALS = re.compile(r'"[^"]*"|\\.|[_*].|\[[^]]*]')
_CURRENCY = re.compile(r'\[\$([^]-]+)|"\s*([A-Z]{3}|kr\.?|zł)\s*"|(?<![\[_])([$€£¥₹])')
_DECIMALS = re.compile(r"[#0]\.(0+)(?![0#?Ee])")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")

# It warns of each feature that it would lose if it saved the workbook.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


class Formula(str):
    """A formula with no stored result, as programs other than spreadsheets leave them."""

    problem = "has a formula that was never calculated. Open the workbook in a spreadsheet, and save it"


def read_sheets(file: Path | BinaryIO, *, as_shown: bool = False) -> Iterator[tuple[str, Rows]]:
    """Yield the title and the numbered rows of each visible sheet. Empty rows are left out.

    An empty cell is "", and a date is ISO text. With `as_shown`, a number is text too, with the decimals and
    the currency or percent sign of its format.
    """
    import openpyxl

    check_archive(file, "an Excel workbook")
    try:
        results = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        formulas = openpyxl.load_workbook(file, read_only=True, keep_links=False)
    except Exception as error:  # A damaged file can raise nearly anything.
        raise RowError(f"is not an Excel workbook that can be read: {error}") from None
    with closing(results), closing(formulas):
        for sheet, written in zip(results.worksheets, formulas.worksheets, strict=True):
            if sheet.sheet_state == "visible":
                yield sheet.title, _rows(sheet, written, as_shown)


def _rows(sheet: Any, written: Any, as_shown: bool) -> Rows:
    for each in (sheet, written):
        each.reset_dimensions()  # Some programs state a size that is too small.
    try:
        for number, (row, sources) in enumerate(zip(sheet.rows, written.rows, strict=True), 1):
            cells = [_cell(cell, source, as_shown) for cell, source in zip(row, sources, strict=True)]
            while cells and not str(cells[-1]).strip():
                cells.pop()
            if cells:
                yield number, cells
    except Exception as error:
        raise RowError(f"has a sheet that cannot be read, {sheet.title}: {error}") from None


def _cell(cell: Any, source: Any, as_shown: bool) -> Cell:
    match cell.value:
        case None if source.data_type == "f" and cell.data_type == "n":
            return Formula(getattr(source.value, "text", source.value))
        case None:
            return ""
        case str(text):
            return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text).replace("\r\n", "\n")
        case bool(truth):
            return truth
        case datetime() as moment:
            return moment.isoformat(" ").removesuffix(" 00:00:00")
        case date() | time() | timedelta():
            return str(cell.value)
    return _number(cell.value, cell.number_format or "", as_shown)


def _number(value: float, style: str, as_shown: bool) -> Cell:
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # Excel's own precision, which hides the noise of binary fractions.
        value = int(value) if value.is_integer() and abs(value) < 1e15 else value
    if isinstance(value, int) and re.fullmatch("00+", style):
        return str(value).zfill(len(style))  # A postcode or an account number.
    if not as_shown:
        return value
    bare = _LITERALS.sub("", style.partition(";")[0])
    sign = "%" * ("%" in bare)
    value *= 100 if sign else 1
    decimals = _DECIMALS.search(bare)
    text = format(value, f".{len(decimals[1])}f" if decimals else ".15g")
    if currency := _CURRENCY.search(style):
        sign = " " + currency[currency.lastindex or 0]
    return text + sign
