"""Whole numbers in English words."""

import re

_NAMES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"
)
_VALUES = dict(zip(_NAMES.split(), [*range(20), *range(20, 100, 10)], strict=True))
_SMALL, _TENS = [*_VALUES][:20], [*_VALUES][20:]
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_BELOW_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_SMALL[1:10])}))?|{'|'.join(_SMALL)})\b"
_SCALED = rf"(?:{_BELOW_100}|a)(?: (?:{'|'.join(_SCALES)})\b){{1,2}}"
IN_WORDS = rf"(?ai:{_SCALED}(?:,? (?:and )?{_SCALED}){{0,8}}(?: (?:and )?{_BELOW_100})?|{_BELOW_100})"


def value_of(words: str) -> int | None:
    """Read what `IN_WORDS` matched. None if it is two numbers, as "one hundred and two hundred" is."""
    total = group = 0
    for word in re.split("[-, ]", words.lower()):
        if word not in _SCALES:
            group += 1 if word == "a" else _VALUES.get(word, 0)
        elif not group or (group >= 100 if word == "hundred" else total % (1000 * _SCALES[word])):
            return None
        elif word == "hundred":
            group *= 100
        else:
            total, group = total + group * _SCALES[word], 0
    return total + group
