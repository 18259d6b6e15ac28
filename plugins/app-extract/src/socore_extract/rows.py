"""The rows of the tables in a text, so that no cut runs through one and each part can carry its header."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from socore_extract.readers.pages import CELL_GAP
from socore_extract.splitting import Span, between

ROWS_PER_PART = 8
"""Given more, a small model skips rows or stops early."""
_LONG_TABLE = 12
_WRAPPED_LINES = 4
_LONGEST_TITLE = 60
_LONGEST_GAP = 1000
"""In characters: a page's footer and the next one's letterhead."""
_LINE = re.compile(r"[^\n\f]+")
_SEPARATOR = re.compile(rf"[|\t{CELL_GAP}]|(?<=[^\s.!?]) {{2,}}(?=[^\s|])")
_RULE = re.compile(r"[ |+:]*[-=]{3}[-=|+: ]*")
_YEAR = re.compile(r"(19|20)\d\d")


class TableRow(NamedTuple):
    span: Span
    """With the lines that its cells wrap onto."""
    header: Span | None
    table: str
    """The same for the rows of one table, though its header is repeated on each page."""
    is_full: bool
    """Whether it has most of its cells, as a subtotal does not."""


class _Line(NamedTuple):
    span: Span
    cells: list[str]

    @property
    def is_titles(self) -> bool:
        is_labelled_value = len(self.cells) == 2 and self.cells[0].endswith(":")
        return not (
            is_labelled_value or any(len(cell) > _LONGEST_TITLE or _is_figure(cell) for cell in self.cells)
        )


class Tables:
    def __init__(self, text: str) -> None:
        self._text = text
        self.rows = _find_rows(text)
        sizes = Counter(row.table for row in self.rows)
        self._long = {table for table, size in sizes.items() if size > _LONG_TABLE}

    @property
    def has_long(self) -> bool:
        return bool(self._long)

    def rows_in(self, span: Span) -> list[TableRow]:
        first = bisect_right(self.rows, span.start, key=lambda row: row.span.end)
        return self.rows[first : bisect_left(self.rows, span.end, key=lambda row: row.span.start)]

    def with_header(self, span: Span) -> list[Span]:
        """Put before `span` the header of its first rows, if it lacks that."""
        headers = (row.header for row in self.rows_in(span) if row.header)
        header = next(headers, None)
        return [header, span] if header and header.end <= span.start else [span]

    def whole_rows(self, spans: list[Span]) -> list[Span]:
        """Move each cut back to the start of the row that it is in, and keep a header with its first row."""
        cuts = [spans[0].start]
        for span in spans[1:]:
            index = bisect_right(self.rows, span.start, key=lambda row: row.span.end)
            cut = min(span.start, self._start(index)) if index < len(self.rows) else span.start
            cuts.append(cut if cut > cuts[-1] else span.start)
        return list(between(self._text, [*cuts, spans[-1].end]))

    def batches(self, span: Span) -> list[Span]:
        """Cut long tables every few rows. The text around a table stays with its first and last rows."""
        rows = [row for row in self.rows_in(span) if row.table in self._long]
        count = -(-len(rows) // ROWS_PER_PART)
        cuts = [rows[len(rows) * number // count].span.start for number in range(1, count)]
        return self.whole_rows(list(between(self._text, [span.start, *cuts, span.end])))

    def _start(self, index: int) -> int:
        row = self.rows[index]
        if row.header and (not index or self.rows[index - 1].header != row.header):
            return row.header.start if row.span.start - row.header.end <= 2 else row.span.start
        return row.span.start


def _is_figure(cell: str) -> bool:
    return sum(map(str.isdigit, cell)) >= max(sum(map(str.isalpha, cell)), 1)


def _lines(text: str) -> Iterator[tuple[_Line, bool]]:
    """Yield each line, and whether a rule lies under it. Its span then has the rule too."""
    lines = [found for found in _LINE.finditer(text) if found[0].strip()]
    for found, below in pairwise([*lines, None]):
        if found is None or _RULE.fullmatch(found[0]):
            continue
        written = found[0].strip(" ")
        if written.startswith("|") and written.endswith("|"):
            written = written[1:-1]
        cells = [cell.strip() for cell in _SEPARATOR.split(written)]
        end = below.end() if below and _RULE.fullmatch(below[0]) else found.end()
        yield _Line(Span(found.start(), end), cells if sum(map(bool, cells)) > 1 else []), end > found.end()


def _find_rows(text: str) -> list[TableRow]:
    headers: dict[int, _Line] = {}  # By width, since a page's footer may come between a header and its rows.
    rows: list[TableRow] = []
    header = last = None
    end = wrapped = 0
    for line, is_ruled in _lines(text):
        cells, known = line.cells, headers.get(len(line.cells))
        gap = text[max(end, line.span.start - _LONGEST_GAP) : line.span.start]
        follows_row = gap == "\n" and bool(rows) and rows[-1].span.end == end
        if cells and _is_header(line, known, last, is_ruled and not follows_row, gap):
            header = headers[len(cells)] = line
            end = line.span.end
            continue
        is_near = gap == "\n" or (not known and len(cells) > 2 and line.span.start - end < _LONGEST_GAP)
        above = header if is_near else known
        is_full = sum(map(bool, cells)) > (len(above.cells) * 2 / 3 if above else 2)
        has_bars = bool(cells) and "|" in text[slice(*line.span)]
        if follows_row and wrapped < _WRAPPED_LINES and not (is_full or has_bars):
            rows[-1] = rows[-1]._replace(span=Span(rows[-1].span.start, line.span.end))
            end, wrapped = line.span.end, wrapped + 1
        elif is_full or (cells and above and (has_bars or is_near)):
            table = "|".join(above.cells) if above else ""
            rows.append(TableRow(line.span, above.span if above else None, table, is_full))
            header, last, end, wrapped = above, line, line.span.end, 0
    return rows


def _is_header(line: _Line, known: _Line | None, last: _Line | None, is_ruled: bool, gap: str) -> bool:
    """`known` is the latest header of its width, and `gap` lies between it and `last`, the latest row."""
    if known is None:
        is_wider = last is None or gap != "\n" or len(line.cells) > len(last.cells)
        titles = line._replace(cells=[cell for cell in line.cells if not _YEAR.fullmatch(cell)])
        return is_ruled or (is_wider and titles.is_titles)
    if line.cells == known.cells or is_ruled:
        return True
    # Where rows are all words, one at the top of a page goes on with its table.
    goes_on = gap == "\n" or ("\f" in gap and last is not None and last.is_titles)
    return line.is_titles and not goes_on
