"""Telling the cells that we wrote from those that people typed.

Each row's `_written` has a short digest of every cell that we filled: three characters for the column, and
five for the value. It travels with the row, so it survives sorting, copying the file, and saving it in
another notation. A cell that does not match its digest is a person's, and so is any cell in doubt.
"""

import base64
import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from socore_extract.files import RowError
from socore_extract.notation import read_cell
from socore_extract.outputs.table import DIGESTS, ERROR, ID, WRITTEN, Row, Table
from socore_extract.schema import types_of
from socore_extract.sheets import Formula

_CORRECTED = "-----"
"""In place of a value's digest. A corrected cell then stays so, even after the model has agreed with it."""
_ERROR = re.compile(r"[^:\n]*(\.\w+|, line \d+): ")
_UNTYPED = {"type": ["number", "boolean", "array", "object"]}


def canonical(value: Any) -> str:
    """Return the same text for a value and for what any format gives back of it."""
    if value is None or value in ([], {}):
        return ""
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).replace("\r\n", "\n").replace("\r", "\n").strip()
    return json.dumps(value, sort_keys=True)


def digest(column: str, value: Any) -> str:
    """Empty for an empty cell."""
    return _column_digest(column) + _hash(f"{column} {text}")[:5] if (text := canonical(value)) else ""


def corrected_digest(column: str) -> str:
    return _column_digest(column) + _CORRECTED


def join_digests(digests: Iterable[str]) -> str:
    return "w_" + "".join(digests)


@lru_cache(maxsize=4096)
def _column_digest(column: str) -> str:
    return _hash(column)[:3]


def _hash(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:6]).decode()


class Written:
    """What a row's `_written` says of its cells."""

    def __init__(self, table: Table, row: Row) -> None:
        self._table, self._row = table, row
        text = str(row.cells.get(WRITTEN) or "").strip()
        self.is_known = bool(DIGESTS.fullmatch(text))
        """False for a row of commit e382a01, and where people have deleted the column."""
        self.digests = [text[at : at + 8] for at in range(2, len(text), 8)] if self.is_known else []
        self._by_column: dict[str, list[str]] = {}
        for each in self.digests:
            self._by_column.setdefault(each[:3], []).append(each)

    def of(self, column: str) -> list[str]:
        return self._by_column.get(_column_digest(column), [])

    def value(self, column: str) -> Any:
        """Return what the cell stands for, or the cell itself if that is not clear."""
        cell = self._row.cells.get(column)
        if self._table.is_flat:
            with suppress(RowError):
                return read_cell(cell, self._table.columns.get(column) or _UNTYPED, self._table.conventions)
        return cell

    def is_ours(self, column: str) -> bool:
        """Whether the cell is as we left it, filled or empty."""
        cell = self._row.cells.get(column)
        if column in (ID, WRITTEN):
            return True
        if corrected_digest(column) in self.of(column):
            return False
        if not canonical(cell):
            return not self.of(column)
        if not self.is_known:
            return column == ERROR and bool(_ERROR.match(str(cell)))
        if isinstance(cell, Formula):
            return False
        # Where the file has a decimal comma, 1.234 is not the number that we wrote with those characters.
        if types_of(self._table.columns.get(column, {})) - {"null"} in ({"number"}, {"integer"}):
            return digest(column, self.value(column)) in self.of(column)
        return digest(column, cell) in self.of(column) or digest(column, self.value(column)) in self.of(
            column
        )

    @property
    def error(self) -> str:
        """Why the row failed. People accept such a row by clearing its `_error`, or by typing over it."""
        return str(self._row.cells.get(ERROR) or "") if self.is_ours(ERROR) else ""
