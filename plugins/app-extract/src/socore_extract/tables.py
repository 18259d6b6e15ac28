"""The rows of CSV, Excel and JSON Lines files, one at a time. A row that cannot be read says why."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice, repeat
from pathlib import Path
from typing import Any

from attrs import field, frozen

from socore import ConfigError
from socore.app import parse_json_lines
from socore_extract.files import UNDECODED, RowError, is_text, open_text
from socore_extract.sheets import Cell, Formula, read_sheets

CSV_SUFFIXES = (".csv", ".tsv")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
MAX_CELL = 2**24
_HEADER_LINES = 50
_DELIMITERS = ",;\t|"


@frozen
class Row:
    line: int
    cells: dict[str, Any] = field(factory=dict)
    problem: str | None = None
    sheet: str | None = None


def same_name(one: str, other: str) -> bool:
    return one.casefold().split() == other.casefold().split()


def find_name(sought: str, names: Iterable[str]) -> str | None:
    """Return the name that is `sought`, or else the first that is so but for case and spaces."""
    return min((name for name in names if same_name(name, sought)), key=sought.__ne__, default=None)


def read_json_lines(path: Path, encoding: str | None) -> Iterator[Row]:
    with open_text(path, encoding) as file:
        for line in parse_json_lines(file, path, parse_constant=lambda _: None):
            cells = {
                key: _unpadded(cell) if isinstance(cell, str) else cell for key, cell in line.value.items()
            }
            yield Row(line.number, cells, line.problem if is_text(line.text) else UNDECODED)


def _unpadded(text: str) -> str:
    """Fixed-width exports fill a field up with NULs."""
    return text.rstrip("\0")


def read_csv(path: Path, encoding: str | None, column: str) -> Iterator[Row]:
    """The header is the first line that names `column`, which also settles the delimiter."""
    csv.field_size_limit(MAX_CELL)
    with open_text(path, encoding) as file:
        head = list(islice(file, _HEADER_LINES))
        skipped, dialect = _find_header(path, head, column)
        records = _records(enumerate(chain(head[skipped:], file), skipped + 1), dialect)
        _, header, _ = next(records)
        names = _column_names(header)
        for number, written, problem in records:
            cells = list(map(_unpadded, written))
            if not problem and (cells == header or not any(map(str.strip, cells))):
                continue
            if any(map(str.strip, cells[len(names) :])):
                problem = f"has {len(cells)} cells for {len(names)} columns. Put its text in quotes"
            elif not all(map(is_text, cells)):
                problem = UNDECODED
            yield Row(number, dict(zip(names, chain(cells, [""] * len(names)), strict=False)), problem)


def read_workbook(path: Path, column: str) -> Iterator[Row]:
    """Read each sheet that has `column`, from the first row that names it."""
    found, first = False, ""
    try:
        for title, rows in read_sheets(path):
            for _, header in islice(rows, _HEADER_LINES):
                first = first or ", ".join(map(str, header))
                if find_name(column, map(str, header)) is not None:
                    found = True
                    yield from _sheet_rows(title, header, rows, column)
                    break
    except RowError as error:
        raise ConfigError(f"{path} {error}.") from None
    if not found:
        raise ConfigError(f"{path} has no column {column!r}. It begins: {first[:200]!r}")


def _sheet_rows(
    title: str, header: list[Cell], rows: Iterator[tuple[int, list[Cell]]], column: str
) -> Iterator[Row]:
    names = _column_names(list(map(str, header)))
    start = next(at for at, cell in enumerate(header) if str(cell).strip())
    text_column = find_name(column, names) or column
    for number, cells in rows:
        if cells == header:
            continue
        named = dict(zip(names[start:], chain(cells[start:], repeat("")), strict=False))
        # A cell beside the header is no sign of a misread here, as it is in CSV, so it gets a column.
        beside = (at for at, cell in enumerate(cells) if cell != "" and not start <= at < len(names))
        named |= {f"column_{at + 1}": cells[at] for at in beside}
        text = named[text_column]
        problem = text.problem if isinstance(text, Formula) else None
        yield Row(number, named | {text_column: str(text)}, problem, title)


def _find_header(path: Path, head: list[str], column: str) -> tuple[int, dict[str, Any]]:
    for index in range(len(head)):
        splits = {each: next(csv.reader(head[index:], delimiter=each), []) for each in _DELIMITERS}
        for delimiter, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            if find_name(column, (cell.strip(' "') for cell in cells)) is not None:
                spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
                return index, {"delimiter": delimiter, "skipinitialspace": spaced}
    first = next((line.strip() for line in head if line.strip()), "")
    raise ConfigError(f"{path} has no column {column!r}. It begins: {first[:200]!r}")


def _records(
    lines: Iterator[tuple[int, str]], dialect: dict[str, Any]
) -> Iterator[tuple[int, list[str], str | None]]:
    """An unclosed quote swallows the lines after it, so after an error those are read again."""
    taken: list[tuple[int, str]] = []
    again: deque[tuple[int, str]] = deque()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1]

    width = 0
    while True:
        taken.clear()
        problem = None
        try:
            cells = next(csv.reader(feed(), strict=True, **dialect))
        except StopIteration:
            return
        except csv.Error as error:
            cells = next(csv.reader([taken[0][1][:MAX_CELL].rstrip("\n")], **dialect))
            problem = f"is not CSV: {error}"
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
        # Most programs write TSV with no quoting, so lines that each have every cell are rows as they stand.
        misread = problem or (width > 1 and (len(taken) > 1 or len(cells) != width))
        widths = {line.count("\t") + 1 for _, line in taken if line != "\n"}
        if dialect["delimiter"] == "\t" and misread and widths == {width}:
            again.extendleft(reversed(taken[1:]))
            cells, problem = taken[0][1].rstrip("\n").split("\t"), None
        width = width or len(cells)
        yield taken[0][0], cells, problem


def _column_names(header: list[str]) -> list[str]:
    """Give a name of its own to each column, up to the last that has any."""
    given = [name.strip() for name in header]
    while not given[-1]:
        given.pop()
    names: list[str] = []
    for position, written in enumerate(given, 1):
        name = written or f"column_{position}"
        candidates = chain([name], (f"{name}_{number}" for number in count(2)))
        names.append(next(each for each in candidates if each not in names))
    return names
