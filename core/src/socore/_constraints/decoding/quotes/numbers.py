"""The numbers that a text has, in the ways that people write them."""

import re
from collections.abc import Iterator
from decimal import Decimal

Reading = tuple[Decimal, int, int]
"""A number, and where it starts and ends. A spelling such as "1,944" has more than one."""

_RUN = re.compile(r"(?:(?<![\w.])\.)?\d+(?:[.,'\u2019]\d+)*(?:[eE][-+]?\d{1,3}(?!\w))?")
_SPACED = re.compile(r"(?<![\d.,])\d{1,3}(?:[ \xa0\u2009\u202f]\d{3})+(?:[.,]\d+)?(?!\d)")
_WITH_POINT = re.compile(r"(?:\d*|\d{1,3}(?:[,'\u2019]\d\d\d?)*[,'\u2019]\d{3})(?:\.\d+)?(?:[eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"(?:\d+|[1-9]\d{0,2}(?:[.'\u2019]\d{3})+)(?:,\d+)?")
_MINUS = re.compile(r"(?<![\w-])[-\u2212][$£€¥₹]?\Z")
_POINT_DIGITS = str.maketrans("", "", ",'\u2019")
_COMMA_DIGITS = str.maketrans(",", ".", ".'\u2019")

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NAMES = {name: value for value, name in enumerate(_SMALL.split())}
_NAMES |= {name: 10 * value for value, name in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}


def _either(names: list[str]) -> str:
    return rf"(?:{'|'.join(names)})\b"


_BELOW_100 = (
    rf"(?:{_either(_TENS.split())}(?:[- ]{_either(_SMALL.split()[1:10])})?|{_either(_SMALL.split())})"
)
_SCALED = rf"(?:{_BELOW_100}|a)(?: {_either([*_SCALES])}){{1,2}}"
_IN_WORDS = re.compile(
    rf"\b(?:{_SCALED}(?: (?:and )?{_SCALED}){{0,8}}(?: (?:and )?{_BELOW_100})?|{_BELOW_100})", re.IGNORECASE
)


def readings(text: str) -> Iterator[Reading]:
    """Yield each way to read each number. One with a minus sign is also there without it."""
    for value, start, end in _unsigned(text):
        yield value, start, end
        if sign := _MINUS.search(text, max(0, start - 2), start):
            yield value.copy_negate(), sign.start(), end
    for words in _IN_WORDS.finditer(text):
        yield Decimal(_from_words(words[0])), *words.span()


def _unsigned(text: str) -> Iterator[Reading]:
    for run in _RUN.finditer(text):
        yield from _read(run[0], run.start())
    for run in _SPACED.finditer(text):
        yield Decimal("".join(run[0].split()).replace(",", ".")), *run.span()


def _read(run: str, start: int) -> Iterator[Reading]:
    end = start + len(run)
    if not run.isdecimal() and _WITH_COMMA.fullmatch(run):
        yield Decimal(run.translate(_COMMA_DIGITS)), start, end
    if _WITH_POINT.fullmatch(run):
        yield Decimal(run.translate(_POINT_DIGITS)), start, end
    elif not ("." in run and _WITH_COMMA.fullmatch(run)):  # a list such as 1.5,2.5, or a date
        for part in re.finditer(r"[^,]+" if "," in run else r"\d+", run):
            yield from _read(part[0], start + part.start())


def _from_words(words: str) -> int:
    total = group = 0
    for word in re.split("[- ]", words.lower()):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
        else:
            group += _NAMES.get(word, 0)
    return total + group
