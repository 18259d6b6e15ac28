"""CSV. A row that does not change keeps its text, and the file keeps its delimiter and its decimal mark."""

import codecs
import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from socore import ConfigError
from socore_extract.files import RowError, decode, encoding_notes, encoding_of
from socore_extract.outputs.table import ABSENT, NotAnOutputError, Row, Table
from socore_extract.schema import Json

# A spreadsheet runs a cell that begins with one of these signs, or with its full-width form.
FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[-+]\d[\d.,]*(?:[eE][-+]?\d+)?")
_HEADER = re.compile(r'(?:^|(?P<before>[,;\t|])) *"? *_id *"? *(?:(?P<after>[,;\t|])|\r?$)', re.IGNORECASE)
_RELEASED_ROW = re.compile(rb"\nrow_[0-9a-f]{12},")


class DelimitedTable(Table):
    def __init__(self, path: Path, columns: Mapping[str, Json]) -> None:
        super().__init__(path, columns)
        self._delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        self._title, self._encoding = "", "utf-8"
        self._texts: dict[Row | None, tuple[str, list[str]]] = {None: ("", [])}
        """The text and the cells of each row as it was read, with the header's under None."""

    def read(self) -> None:
        data = self._without_unfinished_row(self.path.read_bytes())
        encoding = encoding_of(data)
        try:
            lines = list(io.StringIO(decode(data, encoding), newline=""))
        except RowError:
            raise ConfigError(f"{self.path} is not text that can be read. Save it as CSV UTF-8.") from None
        if encoding.lower().startswith("utf-16"):
            self._encoding = "utf-16-le"  # Excel splits at tabs only in this encoding.
        elif notes := encoding_notes(encoding):
            self.backup_reason = f"it was {notes[0]}, and is written as UTF-8"
        if not lines:
            return
        start, found = next(
            ((at, hit) for at, line in enumerate(lines) if (hit := _HEADER.search(line))), (0, None)
        )
        if not found:
            raise NotAnOutputError(self.path)
        self._title, self._delimiter = "".join(lines[:start]), found["after"] or found["before"] or ","
        (_, text, header), *records = self._records(
            lines, start, spaced=f"{self._delimiter} " in lines[start]
        )
        self._take_header(list(map(unescaped, header)), max((len(cells) for *_, cells in records), default=0))
        self._texts[None] = text, header
        for number, text, cells in records:
            self._texts[self._take_row(number, list(map(unescaped, cells)))] = text, cells
        self._check_is_output()

    def _records(self, lines: list[str], start: int, *, spaced: bool) -> list[tuple[int, str, list[str]]]:
        csv.field_size_limit(2**31 - 1)
        reader = csv.reader(lines[start:], delimiter=self._delimiter, skipinitialspace=spaced, strict=True)
        records, at = [], start
        try:
            for cells in reader:
                records.append((at + 1, "".join(lines[at : start + reader.line_num]).rstrip("\r\n"), cells))
                at = start + reader.line_num
        except csv.Error as error:
            raise ConfigError(f"{self.path}, line {at + 1}, is not CSV: {error}. Mend its quotes.") from None
        return records

    def _without_unfinished_row(self, data: bytes) -> bytes:
        """Commit e382a01 appended to this file, so a kill could leave a part of a row at its end."""
        header, _, _ = data.partition(b"\r\n")
        if not header.startswith(codecs.BOM_UTF8 + b"_id,") or not header.endswith(b",_conflicts,_error"):
            return data
        start = max((found.start() + 1 for found in _RELEASED_ROW.finditer(data)), default=len(header) + 2)
        last = data[start:]
        cells = next(csv.reader(io.StringIO(last.decode(errors="replace"), newline="")), [])
        if not last.endswith(b"\n") and last.count(b'"') % 2 == 0 and len(cells) > header.count(b","):
            start = data.rfind(b"\n") + 1  # That row is whole, and the next may have been cut within its id.
            if not re.fullmatch(rb"r|ro|row|row_[0-9a-f]{0,12}", data[start:]):
                return data
        elif last.count(b'"') % 2 == 0 and last.endswith(b"\n"):
            return data
        self.backup_reason = "its last row was unfinished"
        return data[:start]

    def write(self, file: BinaryIO) -> None:
        mark = self.conventions.decimal_mark or ("," if self._delimiter == ";" else ".")
        width = len(self.header)
        added = self._add_columns()
        _, header = self._texts[None]
        lines = [self._join([*header, *[""] * (width - len(header)), *(escaped(name) for name in added)])]
        for row in self.current_rows():
            text, cells = self._texts.get(row, ("", []))
            if row.changes or added:
                cells = [*cells, *[""] * (len(self.header) - len(cells))]
                text = self._join(
                    [
                        escaped(row.changes[name], mark) if name in row.changes else cell
                        for name, cell in zip(self.header, cells, strict=True)
                    ]
                )
            lines.append(text)
        # Excel reads UTF-8 only after a byte order mark.
        file.write(
            "".join(["\ufeff", self._title, "\r\n".join(lines), "\r\n"]).encode(
                self._encoding, "backslashreplace"
            )
        )

    def _join(self, cells: Sequence[str]) -> str:
        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter).writerow(cells)
        return line.getvalue().removesuffix("\r\n")


def escaped(value: Any, decimal_mark: str = ".") -> str:
    if value is ABSENT or value is None or value in ([], {}):
        return ""
    if isinstance(value, float):
        return repr(value).replace(".", decimal_mark)
    text = value.replace("\0", "\ufffd") if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell
