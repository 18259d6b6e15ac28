"""A document's text as the readers build it, with where each stretch of it is in the file."""

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from attrs import define, field

from socore_extract import files
from socore_extract.files import UNPACKS_TOO_FAR, RowError, decode, encoding_notes, encoding_of
from socore_extract.readers.pages import CELL_GAP, Box, Word, enclosing, lay_out

PAGE_BREAK = "\n\f"
_OFTEN_WRONG = ("ascii", "iso8859-1", "cp1252", "utf-8")
"""Programs declare these by default, whatever the bytes are."""


class Scan(NamedTuple):
    """A picture for a model that takes images."""

    place: str
    """What begins a message about it."""
    url: Callable[[], str]


class _Placed(NamedTuple):
    start: int
    end: int
    page: int
    box: Box


@define
class Reading:
    encoding: str | None = None
    keeps_scans: bool = False
    """Whether scans are kept as images for the model, and not read by OCR."""
    scans: list[Scan] = field(factory=list)
    errors: list[str] = field(factory=list)
    """About pages and attachments that could not be read."""
    unread: list[str] = field(factory=list)
    """About lesser things that were passed over, such as a logo or a chart."""
    notes: list[str] = field(factory=list)
    _pieces: list[str] = field(factory=list)
    _size: int = 0
    _unpacked: int = 0
    _words: list[_Placed] = field(factory=list)
    _returns: list[int] = field(factory=list)
    """The offsets of the line feeds that have a carriage return before them in the file."""
    _attachments: list[tuple[int, int, str]] = field(factory=list)
    _prefix: str = ""

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    @property
    def plain_text(self) -> str:
        """As a model sees it, with the same offsets."""
        return self.text.replace(CELL_GAP, " ")

    def decode(self, data: bytes, declared: str | None = None) -> str:
        encoding = self.encoding
        with suppress(LookupError):
            if declared and codecs.lookup(declared).name not in _OFTEN_WRONG:
                encoding = declared
        encoding = encoding or encoding_of(data)
        text = decode(data, encoding)
        self.notes += encoding_notes(encoding)
        return text

    def count_unpacked(self, size: int) -> None:
        """An email's attachments share one limit."""
        self._unpacked += size
        if self._unpacked > files.MAX_FILE_BYTES:
            raise RowError(UNPACKS_TOO_FAR)

    def add(self, text: str, separator: str = "\n\n") -> None:
        if text.strip():
            self._append(separator * bool(self._size) + text.strip("\n"))

    def add_plain(self, text: str) -> None:
        """The model sees one kind of line end, and a text file's offsets are still into the file."""
        unified = re.sub("\r\n?", "\n", text)
        if self._size:
            self.add(unified)
        else:
            self._returns = [found.start() - rank for rank, found in enumerate(re.finditer("\r\n", text))]
            self._append(unified)

    def add_page(self, number: int, words: Iterable[Word], size: tuple[float, float]) -> None:
        self._append(PAGE_BREAK * bool(self._size))
        for piece in lay_out(words):
            if isinstance(piece, str):
                self._append(piece)
            else:
                left, top, right, bottom = piece.box
                box = (left / size[0], top / size[1], right / size[0], bottom / size[1])
                self._words.append(_Placed(self._size, self._size + len(piece.text), number, box))
                self._append(piece.text)

    def add_scan(self, place: str, url: Callable[[], str]) -> None:
        self.scans.append(Scan(self._prefix + place, url))

    def fail(self, message: str) -> None:
        self.errors.append(self._prefix + message)

    def pass_over(self, message: str) -> None:
        self.unread.append(self._prefix + message)

    @contextmanager
    def attachment(self, name: str) -> Iterator[None]:
        """An attachment that cannot be read costs only itself."""
        start, outer = self._size, self._prefix
        self._prefix += f"its attachment {name} "
        try:
            yield
        except RowError as error:
            self.fail(str(error))
        finally:
            self._prefix = outer
            self._attachments.append((start, self._size, name))

    def locate(self, start: int, end: int) -> dict[str, Any]:
        """Say where a span of the text is. One that runs over pages has its box on the first."""
        source: dict[str, Any] = {
            "start": start + bisect_left(self._returns, start),
            "end": end + bisect_left(self._returns, end),
        }
        first = bisect_right(self._words, start, key=lambda word: word.end)
        if words := self._words[first : bisect_left(self._words, end, key=lambda word: word.start)]:
            box = enclosing(word.box for word in words if word.page == words[0].page)
            source |= {"page": words[0].page, "box": [round(min(max(edge, 0), 1), 4) for edge in box]}
        if name := next((name for low, high, name in self._attachments if low <= start < high), None):
            source["attachment"] = name
        return source

    def _append(self, text: str) -> None:
        self._pieces.append(text)
        self._size += len(text)


def table_row(cells: Iterable[str]) -> str:
    """One line, in which an empty cell keeps its place."""
    return " | ".join(" ".join(cell.split()) for cell in cells)
