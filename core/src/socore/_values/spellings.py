"""What digits and separators can mean under each convention."""

import re
import unicodedata
from contextlib import suppress
from datetime import date

_VARIANTS = {
    variant: plain
    for plain, variants in [
        ("-", "\u2010\u2011\u2012\u2013\u2212"), ("\xa0", "\u2007\u2009\u202f"), (" ", "\u3000"),
        ("\u200e", "\u200f\u061c"), ("'", "\u2019\u066c"), ("%", "\u066a"), (".", "\u066b"), (",", "\u060c"),
    ]
    for variant in variants
}  # fmt: skip
# A full-width comma separates thousands only between full-width digits.
_VARIANT = re.compile(rf"[{''.join(_VARIANTS)}\d\uff01-\uff5e](?<![0-9])(?<![^\uff10-\uff19]\uff0c)")
_NUMBERS = {
    ".": re.compile(
        r"(?:\d*|[1-9]\d{0,2}([,' \xa0_])\d{3}(?:\1\d{3})*|[1-9]\d{0,2}(?:,\d\d)+,\d{3})(?:\.\d+)?"
    ),
    ",": re.compile(r"(?:\d+|[1-9]\d{0,2}([.' \xa0_])\d{3}(?:\1\d{3})*)(?:,\d+)?"),
}
_FIRST_YEAR = 1969
"""Where a year of two digits is placed, as in POSIX."""


def normalized(text: str) -> str:
    """Replace other scripts' digits and variant punctuation. Every character keeps its offset."""
    return text if text.isascii() else _VARIANT.sub(_plain, text)


def _plain(found: re.Match[str]) -> str:
    character = found[0]
    if character.isdecimal():
        return str(int(character))
    return (
        unicodedata.normalize("NFKC", character)
        if character > "\uff00"
        else _VARIANTS.get(character, character)
    )


def numbers_by_mark(numeral: str) -> dict[str, str]:
    """For each decimal mark that the numeral allows, give its digits with a point and no grouping."""
    return {
        mark: re.sub(rf"[^\d{mark}]", "", numeral).replace(",", ".")
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(numeral)
    }


def dates_by_order(*parts: str) -> dict[str, date]:
    """For each order in which three numbers are a date, give that date."""
    dates = {}
    for order in ("DMY", "MDY", "YMD"):
        year, month, day = (parts[order.index(letter)] for letter in "YMD")
        if len(year) in (2, 4) and len(month) <= 2 and len(day) <= 2:
            full = int(year) if len(year) == 4 else _FIRST_YEAR + (int(year) - _FIRST_YEAR) % 100
            with suppress(ValueError):
                dates[order] = date(full, int(month), int(day))
    return dates
