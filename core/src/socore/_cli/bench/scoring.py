"""How right an answer is, against a row's labels."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

Fields = dict[tuple[Any, ...], Any]
"""Each leaf of a record, by its path."""

_CURRENCY = re.compile(r"\A(?:\$|RM)\s*(?=\d)")


class Tally(NamedTuple):
    """Counts of fields, or of calls. Summed over the rows, they give the F1."""

    right: int = 0
    given: int = 0
    expected: int = 0


def fields(record: Any) -> Fields:
    return dict(_leaves(record, ()))


def count_equal(found: Fields, expected: Fields) -> int:
    return sum(path in found and _equal(found[path], value) for path, value in expected.items())


def tally_fields(found: Fields, expected: Fields) -> Tally:
    """Compare the fields that are not empty, and texts by their letters and digits."""
    given, wanted = (
        {path: _normalise(value) for path, value in each.items() if value not in (None, "", [], {})}
        for each in (found, expected)
    )
    return Tally(count_equal(given, wanted), len(given), len(wanted))


def is_accepted(value: Any, accepted: Any) -> bool:
    """Match a value to labels in the Berkeley Function Calling Leaderboard's form.

    There an object lists the acceptable values of each key, with "" if the key may be left out.
    """
    match value, accepted:
        case dict(), dict():
            for key in value.keys() | accepted.keys():
                options = accepted.get(key, [])
                options = options if isinstance(options, list) else [options]
                if not any(is_accepted(value.get(key, ""), option) for option in options):
                    return False
            return True
        case list(), list():
            return len(value) == len(accepted) and all(map(is_accepted, value, accepted))
    return _equal(_normalise(value), _normalise(accepted))


def _leaves(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if value and isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(member, (*path, key))
    else:
        yield path, value


def _equal(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _normalise(value: Any) -> Any:
    if isinstance(value, str):
        return "".join(filter(str.isalnum, _CURRENCY.sub("", value).casefold()))
    return value
