"""What the reader returns."""

from datetime import date, datetime, time
from decimal import Decimal
from typing import NamedTuple


class Reading(NamedTuple):
    value: Decimal | date | time | datetime
    guess: str | None = None
    """A sentence that says what was supplied where the text leaves it open, such as a century."""


class Found(NamedTuple):
    """A value in running text. A number's span has its sign, brackets and scale word, but not its unit."""

    start: int
    end: int
    readings: tuple[Reading, ...]


class Parsed(NamedTuple):
    """A value with its whole extent, unit included. It has no readings if it only looks like a value."""

    start: int
    end: int
    found: Found
