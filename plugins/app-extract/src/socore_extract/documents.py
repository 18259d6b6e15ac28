"""The inputs of a job as a stream of documents: whole files, or the rows of tables."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from socore import ConfigError
from socore_extract.files import MAX_FILE_BYTES, RowError, encoding_notes, encoding_of, is_text
from socore_extract.readers import PAGED_SUFFIXES, read_file
from socore_extract.readers.reading import Reading
from socore_extract.sheets import EXCEL_SUFFIXES
from socore_extract.tables import (
    CSV_SUFFIXES,
    JSON_LINES_SUFFIXES,
    Row,
    find_name,
    read_csv,
    read_json_lines,
    read_workbook,
)

FILE = "_file"
_SHEETS = CSV_SUFFIXES + EXCEL_SUFFIXES
_TABLES = _SHEETS + JSON_LINES_SUFFIXES


@frozen(kw_only=True)
class Document:
    place: str
    cells: dict[str, Any] = field(factory=dict)
    """What the output keeps of the input."""
    content: str | Path = ""
    """The text, or the file that has it, which is read only in its turn."""
    messages: list[Any] | None = None
    """A prompt to send as it is, in place of a text."""
    problem: str | None = None
    table: Path | None = None
    """The file of a document that is a row."""
    notes: Sequence[str] = ()
    """For the job's summary."""

    def read(self, encoding: str | None, *, keeps_scans: bool = False) -> Reading:
        reading = Reading(encoding, keeps_scans)
        if isinstance(self.content, str):
            reading.add_plain(self.content)
        else:
            read_file(reading, self.content.name, _contents(self.content))
        if not (reading.text.strip() or reading.scans or reading.errors):
            raise RowError("; ".join(reading.unread) or "has no text")
        return reading


class Inputs:
    """Reads the files afresh for each iteration. With `chats`, rows have `messages` in place of a column."""

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        column: str | None,
        encoding: str | None = None,
        limit: int | None = None,
        chats: bool = False,
        output: Path | None = None,
    ) -> None:
        self._column, self._encoding, self._limit = column, encoding, limit
        self.chats = chats
        self._tables = column is not None or chats
        self._files = [file for path in paths for file in self._find(path, output and output.resolve())]
        self._named = set(paths)
        self._names_files = len(self._files) > 1 or any(path.is_dir() for path in paths)
        self.count = 0
        self.columns: dict[str, None] = {}
        self.has_pages = not self._tables and any(
            file.suffix.lower() in PAGED_SUFFIXES for file in self._files
        )
        for document in self:
            self.count += 1
            self.columns |= dict.fromkeys(document.cells)
        if not self.count:
            raise ConfigError(f"There is nothing to read in {', '.join(map(str, paths))}.")

    def __iter__(self) -> Iterator[Document]:
        return islice((document for file in self._files for document in self._read(file)), self._limit)

    def _find(self, path: Path, output: Path | None) -> list[Path]:
        if path.is_dir():
            return [
                file
                for file in sorted(path.rglob("*"))
                if (file.is_file() or not file.exists())  # A link to nothing gets its error.
                and file.resolve() != output
                and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
            ]
        if not path.is_file():
            raise ConfigError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}.")
        if path.resolve() == output:
            raise ConfigError(f"{path} is both an input and the output.")
        return [path]

    def _read(self, path: Path) -> Iterator[Document]:
        """A fault in a file that the command names is the command's. In a folder it costs only that file."""
        try:
            yield from self._documents(path)
        except (ConfigError, OSError) as error:
            if path in self._named:
                raise
            problem = str(error).removeprefix(f"{path} ").removesuffix(".")
            table = path if self._tables else None
            yield Document(place=str(path), cells={FILE: str(path)}, problem=problem, table=table)

    def _documents(self, path: Path) -> Iterator[Document]:
        suffix = path.suffix.lower()
        if not path.is_file():
            raise ConfigError(f"{path} does not exist.")
        if self._column is None and suffix in (
            _SHEETS if self._tables else CSV_SUFFIXES + JSON_LINES_SUFFIXES
        ):
            raise ConfigError(f"{path} is a table. Name the column that has the text with --column.")
        if not self._tables:
            yield Document(place=str(path), cells={FILE: str(path)}, content=path)
            return
        if suffix not in _TABLES:
            raise ConfigError(f"{path} is not a table. Its name must end in one of {', '.join(_TABLES)}.")
        encoding = "utf-8" if suffix in EXCEL_SUFFIXES else self._encoding or encoding_of(path)
        if self._column is None or suffix in JSON_LINES_SUFFIXES:
            rows = read_json_lines(path, encoding)
            self._check_key(path, encoding)
        elif suffix in CSV_SUFFIXES:
            rows = read_csv(path, encoding, self._column)
        else:
            rows = read_workbook(path, self._column)
        notes, row = encoding_notes(encoding), None
        for row in rows:
            place = f"sheet {row.sheet}, row" if row.sheet else "line"
            document = self._from_row(f"{path}, {place} {row.line}", row)
            cells = row.cells | {FILE: str(path)} if self._names_files else row.cells
            yield evolve(document, cells=cells, table=path, notes=notes)
        if row is None and self._names_files:
            yield Document(place=str(path), cells={FILE: str(path)}, problem="has no rows", table=path)

    def _check_key(self, path: Path, encoding: str) -> None:
        """Refuse a file in which no row has the text, since that is the command's fault and not a row's."""
        sought, found = self._column or "messages", None
        for row in read_json_lines(path, encoding):
            if find_name(sought, row.cells) is not None:
                return
            found = found or f"Line {row.line} {row.problem or 'has ' + ', '.join(row.cells)[:200]}"
        if found:
            raise ConfigError(f"No line of {path} has {sought!r}. {found}. --column names the text.")

    def _from_row(self, place: str, row: Row) -> Document:
        document = Document(place=place, cells=row.cells, problem=row.problem)
        sought = self._column or "messages"
        match row.cells.get(find_name(sought, row.cells) or sought):
            case _ if row.problem:
                return document
            case str(text) if self._column and is_text(text):
                return evolve(document, content=text)
            case list(messages) if not self._column:
                return evolve(document, messages=messages)
        return evolve(document, problem=f"has no {'text' if self._column else 'list'} in {sought!r}")


def _contents(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise RowError(f"is above the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise RowError(f"cannot be read: {error.strerror}") from None
