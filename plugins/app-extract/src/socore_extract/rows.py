"""The rows of the tables in a text, so that no cut runs through one and each part can carry its header."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from socore_extract.readers.pages import CELL_GAP
from socore_extract.splitting import LINE, Span, between, running_margins

_ROWS_PER_PART = 8
"""Given more, a small model skips rows or stops early."""
_LONG_TABLE = 12
_WRAPPED_LINES = 4
_LONGEST_TITLE = 60
_LONGEST_CAPTION = 600
_LONGEST_GAP = 1000
"""In characters: a page's footer and the next one's letterhead."""
_SEPARATOR = re.compile(rf"[|\t{CELL_GAP}]|(?<=[^\s.!?]) {{2,}}(?=[^\s|])")
_RULE = re.compile(r"[ |+:]*[-=]{3}[-=|+: ]*")
_TOTAL = re.compile(r"(?i)(grand |sub-?|zwischen|gesamt)?(total[es]?|totaal|sum|summe|gesamt)\W*")
_YEAR = re.compile(r"(19|20)\d\d")


class TableRow(NamedTuple):
    span: Span
    """With the lines that its cells wrap onto."""
    header: Span | None
    table: str
    """The same for the rows of one table, though its header is repeated on each page."""
    is_full: bool
    """Whether it has most of its cells, and is no total."""
    figures: tuple[bool, ...]
    """Which cells are figures. That tells a row from a page's footer that has as many cells."""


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
        self._margins = running_margins(text)
        self.rows = _find_rows(text, set(self._margins))

    def rows_in(self, span: Span) -> list[TableRow]:
        first = bisect_right(self.rows, span.start, key=lambda row: row.span.end)
        return self.rows[first : bisect_left(self.rows, span.end, key=lambda row: row.span.start)]

    def samples(self) -> dict[str, Span]:
        """The first few rows of each long table, with what leads up to them."""
        tables = defaultdict(list)
        for row in self.rows:
            tables[row.table].append(row)
        return {
            table: Span(self.caption(rows[0]).start, rows[_ROWS_PER_PART - 1].span.end)
            for table, rows in tables.items()
            if len(rows) > _LONG_TABLE
        }

    def caption(self, row: TableRow) -> Span:
        """The last lines before a row's header, which may hold what all its rows share."""
        end = (row.header or row.span).start
        index = bisect_right(self.rows, end, key=lambda each: each.span.end)
        start = self.rows[index - 1].span.end if index else 0
        if end - start > _LONGEST_CAPTION:
            start = self._text.find("\n", end - _LONGEST_CAPTION, end) + 1 or end
        start = max(start, self._text.rfind("\f", start, end))
        return next(between(self._text, [start, end]), Span(end, end))

    def shown(self, span: Span, *, caption: bool = False, margins: bool = True) -> list[Span]:
        """The spans that a part is made of: its first row's caption and header, and then its own text."""
        spans = [span] if margins else self._without_margins(span)
        if row := next((row for row in self.rows_in(span) if row.header), None):
            above = [self.caption(row)] * caption + [row.header or span]
            return [each for each in above if each.size and each.end <= span.start] + spans
        return spans

    def whole_rows(self, spans: list[Span]) -> list[Span]:
        """Move each cut back to the start of the row that it is in, and keep a header with its first row."""
        cuts = [spans[0].start]
        for span in spans[1:]:
            index = bisect_right(self.rows, span.start, key=lambda row: row.span.end)
            cut = min(span.start, self._start(index)) if index < len(self.rows) else span.start
            cuts.append(cut if cut > cuts[-1] else span.start)
        return list(between(self._text, [*cuts, spans[-1].end]))

    def batches(self, span: Span, tables: Collection[str]) -> list[Span]:
        """Cut these tables every few rows. The text around a table stays with its first and last rows."""
        rows = [row for row in self.rows_in(span) if row.table in tables]
        count = -(-len(rows) // _ROWS_PER_PART)
        cuts = [rows[len(rows) * number // count].span.start for number in range(1, count)]
        return self.whole_rows(list(between(self._text, [span.start, *cuts, span.end])))

    def _without_margins(self, span: Span) -> list[Span]:
        inside = self._margins[
            bisect_left(self._margins, (span.start,)) : bisect_left(self._margins, (span.end,))
        ]
        edges = [span.start, *chain.from_iterable(inside), span.end]
        pieces = (between(self._text, edges[at : at + 2]) for at in range(0, len(edges), 2))
        return list(chain.from_iterable(pieces)) or [span]

    def _start(self, index: int) -> int:
        row = self.rows[index]
        if row.header and (not index or self.rows[index - 1].header != row.header):
            return row.header.start if row.span.start - row.header.end <= 2 else row.span.start
        return row.span.start


def _is_figure(cell: str) -> bool:
    return sum(map(str.isdigit, cell)) >= max(sum(map(str.isalpha, cell)), 1)


def _lines(text: str, margins: set[Span]) -> Iterator[tuple[_Line, bool]]:
    """Yield each line, and whether a rule lies under it. Its span then has the rule too."""
    lines = [found for found in LINE.finditer(text) if found[0].strip() and found.span() not in margins]
    for found, below in pairwise([*lines, None]):
        if found is None or _RULE.fullmatch(found[0]):
            continue
        written = found[0].strip(" ")
        if written.startswith("|") and written.endswith("|"):
            written = written[1:-1]
        cells = [cell.strip() for cell in _SEPARATOR.split(written)]
        end = below.end() if below and _RULE.fullmatch(below[0]) else found.end()
        yield _Line(Span(found.start(), end), cells if sum(map(bool, cells)) > 1 else []), end > found.end()


def _find_rows(text: str, margins: set[Span]) -> list[TableRow]:
    headers: dict[int, _Line] = {}  # By width, since a page's footer may come between a header and its rows.
    rows: list[TableRow] = []
    header = last = None
    end = wrapped = 0
    for line, is_ruled in _lines(text, margins):
        cells, known = line.cells, headers.get(len(line.cells))
        gap = text[max(end, line.span.start - _LONGEST_GAP) : line.span.start]
        follows_row = gap == "\n" and bool(rows) and rows[-1].span.end == end
        if cells and _is_header(line, known, last, is_ruled and not follows_row, gap):
            header = last = headers[len(cells)] = line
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
            is_full &= not _TOTAL.fullmatch(next(filter(None, cells)))
            figures = tuple(map(_is_figure, cells))
            rows.append(TableRow(line.span, above.span if above else None, table, is_full, figures))
            header, last, end, wrapped = above, line, line.span.end, 0
    return rows


def _is_header(line: _Line, known: _Line | None, last: _Line | None, is_ruled: bool, gap: str) -> bool:
    """`known` is the latest header of its width. `gap` lies between it and `last`, a table's latest line."""
    if known is None:
        is_wider = last is None or gap != "\n" or len(line.cells) > len(last.cells)
        titles = line._replace(cells=[cell for cell in line.cells if not _YEAR.fullmatch(cell)])
        return is_ruled or (is_wider and titles.is_titles)
    if line.cells == known.cells or is_ruled:
        return True
    # Where the rows are all words, so that any could be a header, only a text between them ends the table.
    goes_on = last is not None and last.is_titles and ("\f" in gap or gap.isspace())
    return line.is_titles and not (gap == "\n" or goes_on)
