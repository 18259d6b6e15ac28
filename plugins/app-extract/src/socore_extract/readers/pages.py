"""Words with positions, from a PDF or from OCR, as lines in reading order with the rows of tables intact."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from statistics import median
from typing import NamedTuple, TypeAlias

Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom, from the top left of the page."""

CELL_GAP = "\x1f"
"""Stands for a wide gap in a line, so that tables can be found. The model sees a space."""
_CELL_GAP = 0.7
_LINE_GAP = 2.2
_ROW_GAP = 3.5
"""These are in heights of a line."""
_PROSE_WORDS = 5
_SPACED_AMOUNT = re.compile(r"-?[\d.,]+( [\d.,]+)* (\D{1,3}|[\d.,]+)|[^\w\s] [\d.,]+")


class Word(NamedTuple):
    """From OCR, a run of words."""

    text: str
    box: Box
    angle: float
    """Of the direction of writing, in degrees clockwise."""
    length: float
    height: float

    def centre(self) -> tuple[float, float]:
        """Along and across the direction of writing."""
        x, y = (self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        return x * cos + y * sin, y * cos - x * sin


class _Cell(NamedTuple):
    left: float
    right: float
    words: list[Word]

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


class _Line(NamedTuple):
    middle: float
    height: float
    cells: list[_Cell]


def enclosing(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def lay_out(words: Iterable[Word]) -> Iterator[Word | str]:
    """Yield the words, and the text between them. A watermark or a note up the margin comes last."""
    directions = defaultdict(list)
    for word in words:
        directions[round(word.angle / 30) % 12].append(word)
    previous = None
    for group in sorted(directions.values(), key=lambda group: -sum(len(word.text) for word in group)):
        for line, separator in _with_separators(list(_columns_in_turn(_lines(group)))):
            if previous:
                is_row = len(line.cells) == len(previous.cells) > 2
                is_near = (
                    0 < line.middle - previous.middle < (_ROW_GAP if is_row else _LINE_GAP) * line.height
                )
                yield "\n" if is_near else "\n\n"
            previous = line
            for rank, cell in enumerate(line.cells):
                yield separator * bool(rank)
                for position, word in enumerate(cell.words):
                    yield " " * bool(position)
                    yield word


def _lines(words: list[Word]) -> list[_Line]:
    rows: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.centre()[1]):
        first = rows[-1][0] if rows else word
        if rows and word.centre()[1] - first.centre()[1] < min(word.height, first.height) * 0.55:
            rows[-1].append(word)
        else:
            rows.append([word])
    return [_Line(row[0].centre()[1], median(word.height for word in row), _cells(row)) for row in rows]


def _cells(row: list[Word]) -> list[_Cell]:
    cells: list[_Cell] = []
    for word in sorted(row, key=lambda word: word.centre()[0]):
        left = word.centre()[0] - word.length / 2
        if cells and left - cells[-1].right < _CELL_GAP * word.height:
            cells[-1].words.append(word)
            cells[-1] = cells[-1]._replace(right=left + word.length)
        else:
            cells.append(_Cell(left, left + word.length, [word]))
    for cell in cells:
        directions = [unicodedata.bidirectional(word.text[0]) for word in cell.words]
        if directions.count("R") + directions.count("AL") > directions.count("L"):
            cell.words.reverse()
    return cells


def _columns_in_turn(lines: list[_Line]) -> Iterator[_Line]:
    """Two columns of prose are read one after the other, and not across as a table is."""
    pairs = [
        line.cells
        for line in lines
        if len(line.cells) == 2 and all(len(cell.text.split()) >= _PROSE_WORDS for cell in line.cells)
    ]
    gutter = median(right.left for _, right in pairs) - 1 if pairs else 0

    def keeps_to_columns(line: _Line) -> bool:
        return len(line.cells) <= 2 and not any(cell.left < gutter - 1 < cell.right for cell in line.cells)

    paired = set(map(id, pairs))
    for is_clear, group in groupby(lines, keeps_to_columns):
        run = list(group)
        prose = sum(id(line.cells) in paired for line in run)
        if not is_clear or prose < max(3, sum(len(line.cells) == 2 for line in run) / 2):
            yield from run
            continue
        for side in (True, False):
            for line in run:
                if cells := [cell for cell in line.cells if (cell.right <= gutter) == side]:
                    yield line._replace(cells=cells)


def _with_separators(lines: list[_Line]) -> Iterator[tuple[_Line, str]]:
    """Yield each line with what goes between its cells: bars, in a table that spaces would leave unclear."""
    start = 0
    while start < len(lines):
        header, end = lines[start], start + 1
        rows = [header]
        if len(header.cells) > 2 and not any(map(str.isdigit, "".join(cell.text for cell in header.cells))):
            while end < len(lines) and (row := _under(header, lines[end])):
                rows.append(row)
                end += 1
        has_bars = any(_is_unclear(line, header) for line in lines[start:end])
        for line, row in zip(lines[start:end], rows, strict=True):
            yield (row, " | ") if has_bars and len(line.cells) > 1 else (line, CELL_GAP)
        start = end


def _is_unclear(line: _Line, header: _Line) -> bool:
    """Whether it skips a column, as debits and credits do, or has an amount such as "350,00 €"."""
    has_spaced_amount = any(_SPACED_AMOUNT.fullmatch(cell.text) for cell in line.cells)
    return len(line.cells) > 2 and (len(line.cells) < len(header.cells) or has_spaced_amount)


def _under(header: _Line, line: _Line) -> _Line | None:
    """Give `line` a cell under each of the header's, if its own lie each under a different one."""
    cells = [_Cell(title.left, title.right, []) for title in header.cells]
    for cell in line.cells:
        overlaps = [min(cell.right, title.right) - max(cell.left, title.left) for title in header.cells]
        column = overlaps.index(max(overlaps))
        if cells[column].words or sum(overlap > 0 for overlap in overlaps) > 1:
            return None
        cells[column] = cell
    return line._replace(cells=cells)
