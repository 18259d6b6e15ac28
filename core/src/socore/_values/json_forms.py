"""The JSON scalars that can stand for a reading."""

from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import NamedTuple

from socore._values.reading import Reading

_AS_UTC = "No time zone was given, so it was taken as UTC."
_MIDNIGHT = "No time of day was given, so it was taken as midnight."


class Form(NamedTuple):
    json: str
    loss: str | None = None
    """A sentence or more on what this form drops or invents, and on what the reading guessed."""


def forms(reading: Reading) -> Iterator[Form]:
    """Yield the forms of a reading, the nearest first."""
    value = reading.value
    if isinstance(value, Decimal):
        own = f"{value:f}"
        numbers = dict.fromkeys([own, own.rstrip("0").removesuffix(".") if "." in own else own])
        yield from (Form(each, reading.guess) for each in [*numbers, *(f'"{each}"' for each in numbers)])
        return
    for text, *losses in _iso_forms(value):
        yield Form(f'"{text}"', " ".join(filter(None, [reading.guess, *losses])) or None)


def _iso_forms(value: date | time) -> Iterator[tuple[str, ...]]:
    """Yield each spelling, followed by what it loses."""
    if isinstance(value, datetime):
        clocks = list(_clocks(value.time(), value.strftime("%z")))
        yield from ((f"{value.date()}T{text}", *losses) for text, *losses in clocks)
        yield str(value.date()), "The time of day was dropped."
        yield from ((*clock, "The date was dropped.") for clock in clocks)
    elif isinstance(value, date):
        yield (str(value),)
        yield f"{value}T00:00:00", _MIDNIGHT
        yield f"{value}T00:00:00Z", _MIDNIGHT, _AS_UTC
    else:
        offset = value.strftime("%z")
        for text, *losses in _clocks(value.replace(tzinfo=None), offset):
            unplaced = (
                ["The time zone has no fixed offset, and was dropped."] if value.tzinfo and not offset else []
            )
            if not (unplaced and losses):
                yield text, *losses, *unplaced


def _clocks(clock: time, offset: str) -> Iterator[tuple[str, ...]]:
    dropped = ["The time zone was dropped."] if offset else []
    if offset:
        yield (f"{clock}{offset[:3]}:{offset[3:5]}".replace("+00:00", "Z"),)
    yield str(clock), *dropped
    if not (clock.second or clock.microsecond):
        yield f"{clock:%H:%M}", *dropped
    if not offset:
        yield f"{clock}Z", _AS_UTC
    if clock.second or clock.microsecond:
        yield f"{clock:%H:%M}", *dropped, "The seconds were dropped."
