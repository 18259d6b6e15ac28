"""The inputs of a job as a stream of documents: whole files, or the rows of tables."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from socore import ConfigError
from socore_extract.files import MAX_FILE_BYTES, UNDECODED, RowError, is_text, logger, open_text
from socore_extract.images import IMAGE_SUFFIXES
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
PAGE_BREAK = "\f"
_TABLES = CSV_SUFFIXES + JSON_LINES_SUFFIXES + EXCEL_SUFFIXES
_DOCUMENTS = (".txt", ".text", ".md", ".markdown", ".pdf", *IMAGE_SUFFIXES)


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

    @property
    def has_pages(self) -> bool:
        return isinstance(self.content, Path) and _is_pdf(self.content)

    def read(self, encoding: str | None) -> tuple[str, list[int]]:
        """Return the text, and the numbers of the pages that have only images. An image file is one such."""
        if isinstance(self.content, str):
            text, scans = self.content, list[int]()
        else:
            text, scans = _read_file(self.content, encoding)
        if not (text.strip() or scans):
            raise RowError("has no text")
        return text, scans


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
        self._names_files = len(self._files) > 1 or any(path.is_dir() for path in paths)
        self.count = 0
        self.columns: dict[str, None] = {}
        self.has_pages = any(map(_is_pdf, self._files))
        for document in self:
            self.count += 1
            self.columns |= dict.fromkeys(document.cells)
        if not self.count:
            raise ConfigError(f"There is nothing to read in {', '.join(map(str, paths))}.")

    def __iter__(self) -> Iterator[Document]:
        return islice((document for file in self._files for document in self._read(file)), self._limit)

    def _find(self, path: Path, output: Path | None) -> list[Path]:
        if path.is_dir():
            suffixes = _TABLES if self._tables else _DOCUMENTS
            files = [
                file
                for file in sorted(path.rglob("*"))
                if file.is_file()
                and file.resolve() != output
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
            ]
            if others := [file for file in files if file.suffix.lower() not in suffixes]:
                message = "Passing over %d file(s) in %s, such as %s. Reading only %s."
                logger.warning(message, len(others), path, others[0].name, ", ".join(suffixes))
            return [file for file in files if file.suffix.lower() in suffixes]
        if not path.is_file():
            raise ConfigError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}.")
        if path.resolve() == output:
            raise ConfigError(f"{path} is both an input and the output.")
        suffix = path.suffix.lower()
        if self._column is None and suffix in (CSV_SUFFIXES if self._tables else _TABLES):
            raise ConfigError(f"{path} is a table. Name the column that has the text with --column.")
        if self._tables and suffix not in _TABLES:
            raise ConfigError(f"{path} is not a table. Its name must end in one of {', '.join(_TABLES)}.")
        return [path]

    def _read(self, path: Path) -> Iterator[Document]:
        if not self._tables:
            yield Document(place=str(path), cells={FILE: str(path)}, content=path)
            return
        if self._column is not None and path.suffix.lower() in CSV_SUFFIXES:
            rows = read_csv(path, self._encoding, self._column)
        elif self._column is not None and path.suffix.lower() in EXCEL_SUFFIXES:
            rows = read_workbook(path, self._column)
        else:
            rows = read_json_lines(path, self._encoding)
            self._check_key(path)
        for row in rows:
            place = f"sheet {row.sheet}, row" if row.sheet else "line"
            document = self._from_row(f"{path}, {place} {row.line}", row)
            cells = row.cells | {FILE: str(path)} if self._names_files else row.cells
            yield evolve(document, cells=cells, table=path)

    def _check_key(self, path: Path) -> None:
        """Refuse a file in which no row has the text, since that is the command's fault and not a row's."""
        sought, found = self._column or "messages", None
        for row in read_json_lines(path, self._encoding):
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


def _is_pdf(path: Path) -> bool:
    return path.suffix.lower() == ".pdf"


def _read_file(path: Path, encoding: str | None) -> tuple[str, list[int]]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise RowError(f"is above the limit of {MAX_FILE_BYTES >> 20} MiB")
        if _is_pdf(path):
            return _read_pdf(path)
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return "", [1]
        with open_text(path, encoding) as file:
            text = file.read()
    except OSError as error:
        raise RowError(f"cannot be read: {error.strerror}") from None
    except ConfigError:
        raise RowError(UNDECODED) from None
    if not is_text(text):
        raise RowError(UNDECODED)
    return text, []


def _read_pdf(path: Path) -> tuple[str, list[int]]:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # It warns of every flaw that it reads past.
    try:
        pages = [(page.extract_text(), page) for page in pypdf.PdfReader(path).pages]
        scans = [number for number, (text, page) in enumerate(pages, 1) if not text.strip() and page.images]
    except pypdf.errors.FileNotDecryptedError:
        raise RowError("needs a password") from None
    except Exception as error:  # A damaged file can raise nearly anything.
        raise RowError(f"is not a PDF that can be read: {error}") from None
    text = f"\n{PAGE_BREAK}".join(text.replace(PAGE_BREAK, "\n").strip() for text, _ in pages)
    return text.encode(errors="replace").decode(), scans
