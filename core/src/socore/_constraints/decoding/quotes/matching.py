"""Where the source has a value that the model wrote, and what the reply holds for it."""

import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice

import regex

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.quotes.source import LONG, Source, Span
from socore._values import Conventions, Form, Reading, forms, read

_MAX_PLACES, _MAX_PLACES_IF_LONG = 1024, 64
_LONGEST_VALUE = 64
_TYPED_SAMPLES = ("2020-10-10 10:10", "2020-10-10", "10:10", "10", "10.10")
_JSON_NUMBER = regex.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_AMOUNT = regex.compile(r"[-(]?(?:\p{Sc}|\p{Lu}{2,3}(?=[ \d]|$))? ?[-(]?[\d.,']*\)? ?\p{Sc}?")
"""A number or its beginning, perhaps with a currency."""
_SYMBOL = regex.compile(r"\p{Sc}")


def match(value: str | Decimal, source: Source, expectation: Expectation) -> list[Span]:
    """Find the value's words, or else its letters and digits, or else the same number, date or time.

    Of a value that the source has very often, only the first places are given.
    """
    if isinstance(value, Decimal):
        return _first(source.places_of(value), source)

    def accepted(spans: Iterable[Span]) -> list[Span]:
        return _first((s for s in spans if expectation.free_text or expectation.accepts(source[s])), source)

    return (
        accepted(source.exact(value))
        or accepted(source.near(value))
        or _typed_places(value, source, expectation)
        or accepted(_same_amount(value, source))
    )


def may_match(begun: str, source: Source, expectation: Expectation) -> bool:
    """Whether a string that begins so may yet be found."""
    return (
        (len(begun) <= _LONGEST_VALUE and (bool(_AMOUNT.fullmatch(begun)) or is_typed(expectation)))
        or source.words.has_beginning(begun)
        or source.letters.has_beginning(begun)
    )


def value_at(span: Span, written: str, source: Source, expectation: Expectation) -> str:
    """Give the string that the reply holds for a span that `match` gave for `written`."""
    form = _typed_form(span, written, source, expectation)
    return str(json.loads(form.json)) if form else source[span]


def loss_at(span: Span, written: str, source: Source, expectation: Expectation) -> str | None:
    """Say what `value_at` supplied that the source leaves open, such as a century or a time zone."""
    form = _typed_form(span, written, source, expectation)
    return form.loss if form else None


def is_ambiguous(span: Span, source: Source) -> bool:
    """Whether the span is a number or a date that has two readings. That 15% is also 0.15 does not count."""
    kinds = [type(reading.value) for reading in source.values.at(*span)]
    is_percentage = regex.match(r"\s?(?:%|per ?cent)", source.text[span.end : span.end + 9])
    return max(map(kinds.count, kinds), default=0) > (2 if is_percentage else 1)


def typed_forms(reading: Reading, expectation: Expectation) -> Iterator[Form]:
    """Yield the strings for a reading that the schema accepts, unless it would take any words as well."""
    for form in forms(reading):
        text = form.json.strip('"')
        if text != form.json and expectation.accepts(text) and not expectation.accepts("x" * len(text)):
            yield form


def _first(spans: Iterable[Span], source: Source) -> list[Span]:
    return sorted(set(islice(spans, _MAX_PLACES_IF_LONG if len(source.text) > LONG else _MAX_PLACES)))


@lru_cache(maxsize=256)
def is_typed(expectation: Expectation) -> bool:
    """Whether the schema wants a date, a time or a decimal in a string."""
    samples = (reading for sample in _TYPED_SAMPLES for reading in read(sample))
    return not expectation.free_text and any(any(typed_forms(each, expectation)) for each in samples)


def _meant(written: str, source: Source) -> list[Reading]:
    """Read the model's value. It writes JSON's decimal point, unless it copies the source's spelling."""
    own = [Reading(Decimal(written))] if _JSON_NUMBER.fullmatch(written) else []
    return list(dict.fromkeys([*own, *read(written, source.conventions)]))


def _typed_places(written: str, source: Source, expectation: Expectation) -> list[Span]:
    """Find the value itself, or else one that has it as a form, as a date has its midnight."""
    for meant in () if expectation.free_text else _meant(written, source):
        if not any(typed_forms(meant, expectation)):
            continue
        spans = (Span(*found[:2]) for found in source.values.like(meant.value))
        formed = (span for span in spans if _typed_form(span, written, source, expectation))
        if found := _first(source.places_of(meant.value), source) or _first(formed, source):
            return found
    return []


def _typed_form(span: Span, written: str, source: Source, expectation: Expectation) -> Form | None:
    """None if the source's own characters are the value."""
    own, readings = source[span], [] if expectation.free_text else source.values.at(*span)
    misleads = _JSON_NUMBER.fullmatch(own) and all(each.value != Decimal(own) for each in readings)
    if not readings or (expectation.accepts(own) and not misleads):
        return None
    typed = [(each.value, form) for each in readings for form in typed_forms(each, expectation)]
    same = (form for meant in _meant(written, source) for value, form in typed if value == meant.value)
    return next(same, None) or next((form for _, form in typed if form.json == f'"{written}"'), None)


def _same_amount(value: str, source: Source) -> Iterator[Span]:
    """Find "5" as "five". An amount such as "27.10" is found in "RM27.10" too, where "1" in "B1" is not."""
    readings = read(value, source.conventions | Conventions(".")) if _AMOUNT.fullmatch(value) else ()
    if not (readings and isinstance(number := readings[0].value, Decimal)):
        return
    for start, end in source.places_of(number):
        printed = _SYMBOL.findall(source.text, max(0, start - 2), end + 2)
        if printed and not set(_SYMBOL.findall(value)) <= set(printed):
            continue
        if number not in (each.value for each in read(source.text[start:end], source.conventions)):
            continue  # the 0.15 of "15%"
        while not source.boundaries[start] and not value.isdecimal():
            start -= 1
        while not source.boundaries[end] and not value.isdecimal():
            end += 1
        if source.boundaries[start] and source.boundaries[end]:
            yield Span(start, end)
