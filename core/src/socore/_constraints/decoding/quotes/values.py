"""The numbers, dates and times of a source. A long source is read only where it has to be, block by block."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import NamedTuple

from socore._values import Conventions, Found, Reading, find

_BLOCK = 1024
_MARGIN = 128
"""How far beyond a block the reader looks. No longer value is found across the end of a block."""
_MAY_BE_VALUE = re.compile(r"(?i)\d|ty[- ]|hundred|thousand|illion|minus|negative")
_JOINED_DIGITS = re.compile(r"(?<=\d)[-/.:](?=\d)")
_VERSION_MARK = re.compile(r"(?<=\d)[.:](?=\d)")
_DATE_TIME_GAP = re.compile(r"[ T]|(?<=[日일])")
_COUNT_AND_PRICE = re.compile(r"\d+ (?=\d{3}\.\d+\Z)")
_UNPLAIN_DIGITS = re.compile(r"[^\D0-9]|\d[^\x00-\u2fff]")
_NO_DIGITS = bytes.maketrans(b"0123456789", b"#" * 10)


class _Block(NamedTuple):
    values: list[Found]
    """Those that start in the block."""
    interior: set[int]
    """The offsets in the block that are inside a value."""


class Values:
    def __init__(self, text: str, conventions: Conventions) -> None:
        self._text = text
        self._conventions = conventions
        self._blocks: dict[int, _Block] = {}
        self._in_words: dict[int, set[object]] = {}  # for each block, the values that need no digits
        self._starts = range(0, len(text), _BLOCK)

    def __iter__(self) -> Iterator[Found]:
        return (found for start in self._starts for found in self._block(start).values)

    def like(self, value: Decimal | date | time) -> Iterator[Found]:
        """Yield the values in those blocks that may have `value`."""
        signs = _signs_of(value)
        for start in self._starts:
            if start in self._blocks or self._may_have(start, value, signs):
                yield from self._block(start).values

    def at(self, start: int, end: int) -> list[Reading]:
        """The readings of the value that has just this span."""
        values = self._block(start).values
        return [reading for found in values if found[:2] == (start, end) for reading in found.readings]

    def splits(self, offset: int) -> bool:
        """Whether the offset is inside a number, or between the numbers of a date or a time."""
        nearby = _MAY_BE_VALUE.search(self._text, max(0, offset - 12), offset + 12)
        return bool(nearby) and offset in self._block(offset).interior

    def interior(self) -> list[int]:
        return [offset for start in self._starts for offset in self._block(start).interior]

    def _may_have(self, start: int, value: Decimal | date | time, signs: re.Pattern[str]) -> bool:
        """A test that is much quicker than reading a block, and passes every block that has the value."""
        text = self._text[max(0, start - _MARGIN) : start + _BLOCK + _MARGIN]
        if signs.search(text) or (not text.isascii() and _UNPLAIN_DIGITS.search(text)):
            return True
        if isinstance(value, Decimal) and start not in self._in_words:
            in_words = find(text.encode(errors="replace").translate(_NO_DIGITS).decode())
            self._in_words[start] = {reading.value for found in in_words for reading in found.readings}
        return value in self._in_words.get(start, ())

    def _block(self, offset: int) -> _Block:
        start = offset - offset % _BLOCK
        if start not in self._blocks:
            self._blocks[start] = self._read(start)
        return self._blocks[start]

    def _read(self, start: int) -> _Block:
        first, last, text = max(0, start - _MARGIN), start + _BLOCK + _MARGIN, self._text
        values = [each for found in self._find(first, last) for each in (found, *self._parts(found))]
        marks = list(_VERSION_MARK.finditer(text, first, last))
        interior = set[int]()
        for found in values:
            if not isinstance(found.readings[0].value, Decimal):
                marks += _JOINED_DIGITS.finditer(text, found.start, found.end)
            elif not self._is_aside(found):
                interior.update(range(found.start + 1, found.end))
        interior.update(offset for mark in marks for offset in mark.span())
        interior -= {offset for found in values for offset in found[:2]}
        block = range(start, start + _BLOCK)
        kept = [found for found in values if found.start in block and found.end != last]
        return _Block(kept, {offset for offset in interior if offset in block})

    def _find(self, start: int, end: int) -> list[Found]:
        # The last character shows the reader that the text is an excerpt, and ends what it cuts short.
        found = find(self._text[start:end] + "\n", self._conventions)
        return [Found(start + each.start, start + each.end, each.readings) for each in found]

    def _is_aside(self, found: Found) -> bool:
        """Whether the brackets around a number need not be a sign."""
        value = found.readings[0].value
        return self._text[found.start] == "(" and isinstance(value, Decimal) and not value.is_signed()

    def _parts(self, found: Found) -> list[Found]:
        """What may be quoted by itself: a date or a time of a pair, a year, and a number in an aside."""
        start, end, value = found.start, found.end, found.readings[0].value
        if isinstance(value, datetime):
            for gap in _DATE_TIME_GAP.finditer(self._text, start, end):
                halves = self._find(start, gap.start()) + self._find(gap.end(), end)
                if {type(half.readings[0].value) for half in halves} == {date, time} and len(halves) == 2:
                    return [each for half in halves for each in (half, *self._parts(half))]
        elif isinstance(value, date) and (at := self._text.find(str(value.year), start, end)) >= 0:
            return [Found(at, at + len(str(value.year)), (Reading(Decimal(value.year)),))]
        elif self._is_aside(found):
            return self._find(start + 1, end - self._text.endswith(")", start, end))
        elif count := _COUNT_AND_PRICE.match(self._text, start, end):  # "2 100.00" may be two columns
            return self._find(start, count.end()) + self._find(count.end(), end)
        return []


def _signs_of(value: Decimal | date | time) -> re.Pattern[str]:
    """What a text must hold if it has the value in plain digits."""
    if isinstance(value, time):
        hours = f"{value.hour}|{value.hour % 12}|{value.hour % 12 or 12}"
        return re.compile("" if value.tzinfo else rf"(?:{hours})\D{{0,3}}0?{value.minute or ''}")
    if not value:
        return re.compile(r"0(?<!\d0)0*+(?!\d)")
    if isinstance(value, date):
        # In another time zone, the same moment may be on another day.
        year, day = f"{value.year % 100:02}", r"\d\d?" if isinstance(value, datetime) else f"0?{value.day}"
        after = rf"{year}(?:\D.{{0,15}}(?<!\d)|\D|\d\d){day}(?!\d)"
        return re.compile(rf"(?s)\A(?=.*{year}).*?(?:{after}|(?<!\d){day}\D.{{0,24}}{year}(?!\d))")
    digits = "".join(map(str, value.as_tuple().digits)).strip("0")
    # Four more digits may be the rest of a date, whose year is the value.
    return re.compile(r"\D?".join([f"{digits[0]}(?<![1-9].)", *digits[1:]]) + r"(?:(?![1-9])|\d{4})")
