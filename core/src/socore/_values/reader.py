"""Reads a whole text as one value, or finds the values in running text, by the same grammar."""

import re
from collections.abc import Iterator
from decimal import Decimal

from socore._values.amounts import amount_at
from socore._values.conventions import Conventions
from socore._values.moments import moment_at
from socore._values.number_words import IN_WORDS
from socore._values.reading import Found, Parsed, Reading
from socore._values.spellings import normalized

_UNKNOWN = Conventions()
_ANCHOR = re.compile(rf"\d|(?<![\w.])(?:\.\d|(?=[aefnostzAEFNOSTZ][ ehinolwEHINOLW]){IN_WORDS}(?!\w))")
_MARGIN = " \t\r\n\xa0\u200e"


def read(text: str, conventions: Conventions = _UNKNOWN) -> tuple[Reading, ...]:
    """Return every reading of the whole text that the conventions leave, the likeliest first.

    The readings may differ in type: "20250718" is a number or a date. "15%" is 15 or 0.15.
    """
    text = normalized(text).strip(_MARGIN).removeprefix("the ")
    parsed = next(_parse(text, conventions), None)
    return parsed.found.readings if parsed and parsed.start == 0 and text[parsed.end :] in ("", ".") else ()


def find(text: str, conventions: Conventions = _UNKNOWN) -> Iterator[Found]:
    """Yield the maximal values of a text, in order."""
    return (parsed.found for parsed in _parse(normalized(text), conventions) if parsed.found.readings)


def _parse(text: str, conventions: Conventions) -> Iterator[Parsed]:
    end = 0
    while anchor := _ANCHOR.search(text, end):
        at = anchor.start()
        moment = moment_at(text, at, conventions) if text[at].isdecimal() else None
        if moment is None:
            parsed = amount_at(text, at, conventions)
        elif moment.readings and (digits := text[moment.start : moment.end]).isdecimal():
            amount = amount_at(text, at, conventions)  # eight digits, which may be a date in compact ISO form
            both = moment._replace(readings=(Reading(Decimal(digits)), *moment.readings))
            parsed = Parsed(at, moment.end, both) if amount[:2] == moment[:2] else amount
        else:
            parsed = Parsed(moment.start, moment.end, moment)
        yield parsed
        end = parsed.end
