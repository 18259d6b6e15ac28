"""Excel. No row ever moves, so that people's formulas, formats and comments stay with their cells."""

import json
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, BinaryIO

from socore import ConfigError
from socore_extract.files import RowError, check_archive
from socore_extract.outputs.delimited import FORMULA
from socore_extract.outputs.table import ABSENT, ERROR, ID, REVIEW, WRITTEN, NotAnOutputError, Row, Table
from socore_extract.schema import Json, types_of
from socore_extract.sheets import Formula
from socore_extract.tables import find_name

_MOST_ROWS = 2**20
_HEADER_ROWS = 50
_MARKED = "FFFFEB9C"
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_FRAGILE_PARTS = re.compile("drawings/drawing|threadedComments|pivot|slicer|embeddings|richData|metadata")
"""What openpyxl may simplify or drop."""


class WorkbookTable(Table):
    longest_cell = 32767

    def __init__(self, path: Path, columns: Mapping[str, Json]) -> None:
        import openpyxl

        super().__init__(path, columns)
        self._book = openpyxl.Workbook()
        sheet: Any = self._book.active
        sheet.title, sheet.freeze_panes = "Records", "A2"
        self._sheet = sheet
        self._header_row = 1

    def read(self) -> None:
        self._book = self._load()
        self._sheet, self._header_row = self._find_header()
        # Only the cells that exist: `iter_rows` would make one for each gap, up to a stray far away.
        rows: dict[int, dict[int, Any]] = {}
        for (number, column), cell in sorted(self._sheet._cells.items()):
            if cell.value is not None and number >= self._header_row:
                rows.setdefault(number, {})[column] = _value(cell)
        width = max(max(cells) for cells in rows.values())
        header = rows.pop(self._header_row)
        self._take_header([str(header.get(column, "")) for column in range(1, width + 1)], width)
        for number, cells in rows.items():
            self._take_row(number, [cells.get(column) for column in range(1, max(cells) + 1)])
        self._check_is_output()
        with zipfile.ZipFile(self.path) as archive:
            names = archive.namelist()
            is_ours = "docProps/app.xml" in names and b"Openpyxl" in archive.read("docProps/app.xml")
        if not is_ours and any(map(_FRAGILE_PARTS.search, names)):
            self.backup_reason = "its charts, shapes, pivot tables or threads of comments may be simplified"

    def _load(self, **options: bool) -> Any:
        import openpyxl

        try:
            check_archive(self.path, "an Excel workbook")
            return openpyxl.load_workbook(self.path, **options)
        except RowError as error:
            raise ConfigError(f"{self.path} {error}.") from None
        except Exception as error:  # A damaged file can raise nearly anything.
            raise ConfigError(f"{self.path} is not an Excel workbook that can be read: {error}") from None

    def _find_header(self) -> tuple[Any, int]:
        """People copy the sheet, so the one that we named comes first."""
        for sheet in sorted(self._book.worksheets, key=lambda sheet: sheet.title != "Records"):
            for (number, _), cell in sorted(
                item for item in sheet._cells.items() if item[0][0] <= _HEADER_ROWS
            ):
                if find_name(ID, [str(cell.value)]):
                    return sheet, number
        raise NotAnOutputError(self.path)

    def calculate(self) -> None:
        formulas = [
            (row, name) for row in self.rows for name, cell in row.cells.items() if isinstance(cell, Formula)
        ]
        results = self._load(data_only=True)[self._sheet.title] if formulas else self._sheet
        for row, name in formulas:
            cell = results.cell(row.number, self.header.index(name) + 1)
            if cell.value is not None or cell.data_type != "n":
                row.cells[name] = _value(cell)

    def place(self, row: Row) -> str:
        return f"{self.path}, row {row.number}"

    def write(self, file: BinaryIO) -> None:
        merged = self._sheet.merged_cells.ranges
        last = max([self._header_row, *(row.number for row in self.rows), *(each.max_row for each in merged)])
        for name in self._add_columns():
            self._start_column(name)
        positions = {name: position for position, name in enumerate(self.header, 1)}
        for row in self.rows:
            if row.is_removed and row.number:
                row.changes, row.marks = dict.fromkeys(row.cells), {}
                self._write_row(row, positions)
        for row in self.current_rows():
            if not row.number:
                row.number = last = last + 1
            if last > _MOST_ROWS:
                raise ConfigError(
                    f"{self.path} would have more than Excel's {_MOST_ROWS} rows. Write a .csv file."
                )
            self._write_row(row, positions)
        self._book.save(file)

    def _start_column(self, name: str) -> None:
        from openpyxl.styles import Font

        cell = self._sheet.cell(self._header_row, self.header.index(name) + 1)
        _put(cell, name, {})
        cell.font = Font(bold=True)
        if any((each.max or 0) >= cell.column for each in self._sheet.column_dimensions.values()):
            return  # Excel refuses a workbook in which two widths cover one column.
        dimension = self._sheet.column_dimensions[cell.column_letter]
        dimension.width = 40 if name in (REVIEW, ERROR) else 6 if name == ID else max(len(name) + 2, 18)
        dimension.hidden = name == WRITTEN

    def _write_row(self, row: Row, positions: Mapping[str, int]) -> None:
        from openpyxl.cell import MergedCell
        from openpyxl.comments import Comment
        from openpyxl.styles import PatternFill

        for name, value in row.changes.items():
            if not isinstance(cell := self._sheet.cell(row.number, positions[name]), MergedCell):
                _put(cell, value, self.columns.get(name, {}))
        for name in positions.keys() & {*row.cells, *row.marks} if row.marks is not None else ():
            cell, reason = self._sheet.cell(row.number, positions[name]), (row.marks or {}).get(name)
            if row.old_review and cell.comment and cell.comment.text.strip() in row.old_review:
                cell.comment = None
            if reason and not isinstance(cell, MergedCell):
                cell.fill = PatternFill("solid", fgColor=_MARKED)
                cell.comment = cell.comment or Comment(
                    _escaped(reason), "core extract", height=120, width=320
                )
            elif row.old_review and cell.fill.fgColor.rgb == _MARKED:
                cell.fill = PatternFill()


def _value(cell: Any) -> Any:
    match cell.value:
        case "=TRUE()" | "=FALSE()" if cell.data_type == "f":  # As LibreOffice saves a boolean.
            return cell.value == "=TRUE()"
        case _ if cell.data_type == "f":
            return Formula(getattr(cell.value, "text", cell.value))
        case None | bool() | int() | float():
            return cell.value
        case datetime():
            return cell.value.isoformat().removesuffix("T00:00:00")
        case date() | time() | timedelta():
            return str(cell.value)
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), str(cell.value))


def _put(cell: Any, value: Any, subschema: Json) -> None:
    if subschema.get("format") == "date" and isinstance(value, str) and value >= "1900-03":
        with suppress(ValueError):
            cell.value = date.fromisoformat(value)
            return
    if value is ABSENT or value in (None, "", [], {}):
        cell.value = None
    elif isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 10**15):
        cell.value = value
    else:  # Excel would round a longer integer.
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        cell.value = _escaped(text)
        cell.data_type = "s"  # Never a formula or an error code.
        if FORMULA.match(text):
            cell.quotePrefix = True
    if types_of(subschema) - {"null"} == {"string"} and "format" not in subschema:
        cell.number_format = "@"  # A correction such as 007 then stays text too.


def _escaped(text: str) -> str:
    return _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
