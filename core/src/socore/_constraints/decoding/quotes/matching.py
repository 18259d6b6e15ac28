"""Where the source has a value that the model wrote."""

import re
from collections.abc import Iterator
from decimal import Decimal

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.quotes.numbers import readings
from socore._constraints.decoding.quotes.source import Source, Span

_NUMERAL = re.compile(r"(?:[$£€¥₹]|[A-Z]{2,3}(?=[ \d]|$))? ?(-?[\d.,]*)")
"""A number or its beginning, perhaps after a currency."""


def match(value: str | Decimal, source: Source, expectation: Expectation) -> list[Span]:
    """Find the value, or else the same letters or the same number, in words that the schema accepts."""
    if isinstance(value, Decimal):
        return sorted(source.numbers.get(value, ()))
    numeral = _NUMERAL.fullmatch(value)
    for spans in (
        source.words.find(value),
        () if numeral and numeral[1] == value else source.near(value),  # "1.5" is not near "15"
        _same_number(numeral[1], source) if numeral else (),
    ):
        if accepted := {span for span in spans if expectation.free_text or expectation.accepts(source[span])}:
            return sorted(accepted)
    return []


def may_match(begun: str, source: Source) -> bool:
    """Whether a string that begins so may yet be found."""
    return (
        bool(_NUMERAL.fullmatch(begun))
        or source.words.has_beginning(begun)
        or source.letters.has_beginning(begun)
    )


def _same_number(value: str, source: Source) -> Iterator[Span]:
    """Find "5" as "five". An amount such as "27.10" is found in "RM27.10" too, where "1" in "B1" is not."""
    whole = [number for number, start, end in readings(value) if end - start == len(value)]
    for start, end in source.numbers.get(whole[-1], ()) if whole else ():
        while not source.boundaries[start] and not value.isdecimal():
            start -= 1
        while not source.boundaries[end] and not value.isdecimal():
            end += 1
        if source.boundaries[start] and source.boundaries[end]:
            yield Span(start, end)
