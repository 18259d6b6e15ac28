"""What the formats have in common: rows by column name, which remember what was changed in them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

from attrs import define, field

from socore import ConfigError
from socore.app import Conventions
from socore_extract.documents import FILE
from socore_extract.notation import conventions_in
from socore_extract.schema import Json
from socore_extract.tables import find_name

ID, RECORD, CONFLICTS, REVIEW, WRITTEN, ERROR = (
    "_id",
    "_record",
    "_conflicts",
    "_review",
    "_written",
    "_error",
)
OUR_ID = re.compile(r"row_[0-9a-f]{12}(_[0-9a-f]{12}_[0-9a-f]{8})?")
DIGESTS = re.compile(r"w_([\w-]{8})*", re.ASCII)
"""A cell of `_written`."""
ABSENT: Any = object()
"""As a cell's new value: empty, and in JSON Lines with no key."""


class NotAnOutputError(ConfigError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} has no `_id` column of `core extract`, so it is left as it is. Name another output file."
        )


@define(eq=False)
class Row:
    cells: Json = field(factory=dict)
    number: int = 0
    """Its line or row in the file, or 0 if it is new."""
    changes: Json = field(factory=dict)
    marks: dict[str, str] | None = None
    """Why each cell needs a look, if the marks have changed."""
    old_review: str = ""
    """What `_review` said before, which tells our comments from people's."""
    followers: list["Row"] = field(factory=list)
    """New rows of the same document."""
    is_removed: bool = False

    @property
    def id(self) -> str:
        """Empty for a row that a person has added."""
        text = str(self.cells.get(ID) or "").strip().lower()
        return text if OUR_ID.fullmatch(text) else ""

    def put(self, column: str, value: Any) -> None:
        self.changes[column] = value
        self.cells[column] = None if value is ABSENT else value


class Table(ABC):
    is_flat: ClassVar[bool] = True
    """Whether each field has a column, rather than each top-level key."""
    longest_cell: ClassVar[int | None] = None

    def __init__(self, path: Path, columns: Mapping[str, Json]) -> None:
        self.path, self.columns = path, columns
        self.header: list[str] = []
        self.rows: list[Row] = []
        self.backup_reason: str | None = None
        """Why writing the file may not keep all of it."""

    @abstractmethod
    def read(self) -> None:
        """Raise `ConfigError` unless every row can be read."""

    @abstractmethod
    def write(self, file: BinaryIO) -> None:
        """Write what was read, with the rows' changes."""

    def calculate(self) -> None:  # noqa: B027
        """Put in place of each formula its stored result. The table is then only for reading."""

    def place(self, row: Row) -> str:
        return f"{self.path}, line {row.number}"

    @cached_property
    def conventions(self) -> Conventions:
        return conventions_in(
            (row.cells.get(name), subschema) for name, subschema in self.columns.items() for row in self.rows
        )

    def documents(self) -> dict[str, list[Row]]:
        """Return the rows of each document, by its id."""
        documents: dict[str, list[Row]] = {}
        for row in self.current_rows():
            if row.id:
                documents.setdefault(row.id, []).append(row)
        return documents

    def current_rows(self) -> Iterator[Row]:
        return (each for row in self.rows for each in (row, *row.followers) if not each.is_removed)

    def _take_header(self, cells: Sequence[str], width: int) -> None:
        """Name every column, once each. Ours are known in any case and spacing."""
        names: dict[str, None] = {}
        for position, cell in enumerate([*cells, *[""] * (width - len(cells))], 1):
            name = find_name(cell, [*self.columns, ID, FILE, RECORD, REVIEW, WRITTEN, ERROR]) or cell.strip()
            is_taken = not name or name in names or (name != cell and name in cells)
            names[f"column {position}\0" if is_taken else name] = None
        self.header = list(names)

    def _take_row(self, number: int, cells: Sequence[Any]) -> Row:
        self.rows.append(row := Row(dict(zip(self.header, cells, strict=False)), number))
        strays = (name for name, cell in row.cells.items() if DIGESTS.fullmatch(str(cell)) and len(cell) > 2)
        if (
            not DIGESTS.fullmatch(str(row.cells.get(WRITTEN)))
            and row.id
            and WRITTEN in self.header
            and any(strays)
        ):
            raise ConfigError(f"{self.place(row)} has its cells under the wrong columns. Mend that row.")
        return row

    def _check_is_output(self) -> None:
        if ID not in self.header or not (
            {WRITTEN, ERROR} & set(self.header) or any(row.id for row in self.rows)
        ):
            raise NotAnOutputError(self.path)

    def _add_columns(self) -> list[str]:
        """Extend the header by the columns that the changes need, and return these."""
        needed = {name: None for row in self.current_rows() for name in row.changes}
        ordered = dict.fromkeys([*(name for name in self.columns if name in needed), *needed])
        added = [name for name in ordered if name not in self.header]
        self.header += added
        return added
