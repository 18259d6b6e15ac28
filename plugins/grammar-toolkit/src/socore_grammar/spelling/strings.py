"""JSON strings. Where the characters matter, each has one encoding, so no escape evades a rule."""

import json
import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from socore.backend.rules import (
    UNICODE,
    Characters,
    Either,
    Expression,
    Ranges,
    Rule,
    Times,
    either,
    one_of,
    plain_character,
    read_pattern,
    series,
    shared,
    times,
    without,
)

_ESCAPED = ((0, 0x1F), (0x22, 0x22), (0x5C, 0x5C))
_MAX_LISTED = 1024

STRING_CHARACTER = Rule(
    read_pattern(
        r'[^\x00-\x1f"\\]|\\(["\\/bfnrt]|u([0-9a-cefA-CEF][0-9a-fA-F]{3}'
        r"|[dD]([0-7][0-9a-fA-F]{2}|[89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})))"
    )
)
"""Any one character of a JSON string. Most masks are filled inside a `Times` of it, so optimise for it."""

_REST = Rule(series(times(STRING_CHARACTER), '"'))
ANY_STRING = series('"', _REST)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def of_length(least: int, most: int | None) -> Expression:
    if not least and most is None:
        return ANY_STRING
    return series('"', times(STRING_CHARACTER, least, most), '"')


def matching(pattern: str) -> Expression:
    """A string that matches a portable pattern of the form `^(...)$`."""
    return series('"', read_pattern(pattern[1:-1], escaped), '"')


def is_anchored(pattern: str) -> bool:
    return re.fullmatch(r"\^\(.*\)\$", pattern, re.DOTALL) is not None


def listed_by(patterns: Iterable[str]) -> list[str] | None:
    """Return the strings that some anchored patterns match, if each is a plain list of them."""
    names: list[str] = []
    pending = [read_pattern(pattern[1:-1]) for pattern in patterns]
    for expression in pending:
        match expression:
            case str():
                names.append(expression)
            case Either(options):
                pending += options
            case Times(part, 0, 1):
                pending += ("", part)
            case Characters(ranges) if sum(high - low + 1 for low, high in ranges) <= _MAX_LISTED:
                names += (chr(code) for low, high in ranges for code in range(low, high + 1))
            case _:
                return None
    return names


def other_than(names: Collection[str]) -> Expression:
    """Any string but these: it differs from each at some character, or is a proper prefix of one."""
    if not names:
        return ANY_STRING
    departs, stops = _ways_past(names)
    return series('"', either(series(departs, _REST), series(stops, '"')))


def _ways_past(names: Collection[str]) -> tuple[Expression, Expression]:
    """The texts whose last character is the first that no name has there, and the names' other prefixes."""
    rests: dict[str, list[str]] = {}
    for name in filter(None, names):
        rests.setdefault(name[0], []).append(name[1:])
    departs = [escaped(without(UNICODE, ((ord(first), ord(first)) for first in rests)))]
    stops: list[Expression] = [] if "" in names else [""]
    for first, rest in rests.items():
        for ways, onward in zip((departs, stops), _ways_past(rest), strict=True):
            ways.append(series(quoted(first)[1:-1], onward))
    return either(*departs), either(*stops)


@lru_cache(maxsize=1024)
def escaped(ranges: Ranges) -> Expression:
    """One character from the ranges, as it stands in a string."""
    lasts: dict[str, list[str]] = {}
    for low, high in without(ranges, without(UNICODE, _ESCAPED)):
        for code in range(low, high + 1):
            escape = quoted(chr(code))[2:-1]
            lasts.setdefault(escape[:-1], []).append(escape[-1])
    escapes = either(*(series(first, one_of(last)) for first, last in lasts.items()))
    return shared(either(plain_character(without(ranges, _ESCAPED)), series("\\", escapes)))
