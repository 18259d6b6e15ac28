"""JSON numbers between bounds, with a limited count of digits so that none runs on for ever."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from socore.backend.rules import NOTHING, Expression, either, one_of, optional, read_pattern, series, times

BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
WHOLE_DIGITS = 20
_PLACES = 18
_DIGIT = one_of("0123456789")
_WHOLE = rf"-?(0|[1-9][0-9]{{0,{WHOLE_DIGITS - 1}}})"
_ANY_INTEGER = read_pattern(_WHOLE)
_EXPONENT = r"[eE][+\-]?([0-9]{1,2}|1[0-9]{2}|2[0-7][0-9])"
_ANY_NUMBER = read_pattern(rf"{_WHOLE}(\.[0-9]{{1,{_PLACES}}})?({_EXPONENT})?")


def number(schema: Mapping[str, Any], *, integer: bool) -> Expression:
    if not any(bound in schema for bound in BOUNDS):
        return _ANY_INTEGER if integer else _ANY_NUMBER
    places = 0 if integer else _PLACES
    # From here on, numbers are counted in units of the last place.
    high = 10 ** (WHOLE_DIGITS + places) - 1
    low = -high
    for keyword in schema.keys() & BOUNDS:
        bound = Fraction(str(schema[keyword])) * 10**places
        match keyword:
            case "minimum":
                low = max(low, math.ceil(bound))
            case "exclusiveMinimum":
                low = max(low, math.floor(bound) + 1)
            case "maximum":
                high = min(high, math.floor(bound))
            case "exclusiveMaximum":
                high = min(high, math.ceil(bound) - 1)
    return either(_between(max(low, 0), high, places), series("-", _between(max(-high, 1), -low, places)))


def _between(low: int, high: int, places: int) -> Expression:
    if low > high:
        return NOTHING
    first, last = (str(end).zfill(places + 1) for end in (low, high))
    if len(first) == len(last):
        return _digits(first, last, places)
    middle = times(_DIGIT, len(first) - places, len(last) - places - 2)
    return either(
        _digits(first, "9" * len(first), places),
        series(one_of("123456789"), middle, _digits("0" * places, "9" * places, places)),
        _digits("1".ljust(len(last), "0"), last, places),
    )


def _digits(low: str, high: str, places: int) -> Expression:
    """Digits from `low` to `high`. The last `places` follow a point, where zeros may be left off."""
    if not low:
        return ""
    from_zero = not low.strip("0")
    if from_zero and not high.strip("9"):
        if len(low) > places:
            whole = len(low) - places
            return series(times(_DIGIT, whole, whole), _digits("0" * places, "9" * places, places))
        digits = times(_DIGIT, 1, len(low))
    elif low[0] == high[0]:
        digits = series(low[0], _digits(low[1:], high[1:], places))
    else:
        zeros, nines = "0" * (len(low) - 1), "9" * (len(low) - 1)
        digits = either(
            series(low[0], _digits(low[1:], nines, places)),
            series(one_of(map(str, range(int(low[0]) + 1, int(high[0])))), _digits(zeros, nines, places)),
            series(high[0], _digits(zeros, high[1:], places)),
        )
    digits = series("." if len(low) == places else "", digits)
    return optional(digits) if from_zero and len(low) <= places else digits
