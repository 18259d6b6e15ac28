"""How right an answer is, against a row's labels."""

import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from socore_bench.common.scoring import comparable, compare

_CURRENCY = re.compile(r"\A(?:\$|RM)\s*(?=\d)")


class Tally(NamedTuple):
    """Counts of fields, or of calls. Summed over the rows, they give the F1."""

    right: int = 0
    given: int = 0
    expected: int = 0


def exactly(value: Any) -> Hashable:
    return isinstance(value, bool), value


def loosely(value: Any) -> Hashable:
    """A text counts by its letters and digits, less a currency before an amount."""
    return comparable(_CURRENCY.sub("", value) if isinstance(value, str) else value, ignore_punctuation=True)


def tally_fields(record: Any, expected: Any, key: Callable[[Any], Hashable]) -> Tally:
    fields = [] if expected is None else list(compare(record, expected, key))
    return Tally(
        sum(field.right for field in fields),
        sum(field.given is not None for field in fields),
        sum(field.expected is not None for field in fields),
    )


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
    return loosely(value) == loosely(accepted)
