"""How a writer spells values. Conventions only choose among a spelling's readings, and never forbid one."""

import re
from typing import Literal, Self

from attrs import astuple, frozen
from babel import Locale, UnknownLocaleError
from babel.numbers import get_decimal_symbol

from socore._values.spellings import dates_by_order, normalized, numbers_by_mark

# A section, a version and a time of day look like decimals in any language.
_NUMERAL = re.compile(
    r"\d(?<![\d.,:/vV§]\d)(?<!§ \d)(?<![vV]ersion \d)\d*+(?:[.,]\d++)++(?![.,:/]\w| ?(?:Uhr|[ap]\.?m|h)\b)"
)
_DATE = re.compile(
    r"\d(?<![\d./-]\d)(?:\d?([/-])\d\d?\1\d\d(?:\d\d)?|\d?\.\d\d?\.\d{4}|\d\.\d\d\.\d\d)(?!\.?\d)"
)
_SHAPE = str.maketrans("23456789", "11111111")


@frozen
class Conventions:
    """A part that is None is unknown."""

    decimal_mark: Literal[".", ","] | None = None
    date_order: str | None = None
    """"DMY", "MDY" or "YMD"."""
    language: str | None = None
    """For month names and scale words, as in "de"."""

    @classmethod
    def of_locale(cls, tag: str) -> Self:
        try:
            locale = Locale.parse(tag.replace("-", "_"))
        except (ValueError, UnknownLocaleError):
            raise ValueError(f"{tag!r} is not a known locale. Give a tag such as 'de-DE' or 'fr'.") from None
        order = "".join(dict.fromkeys(re.findall("[dMy]", locale.date_formats["short"].pattern))).upper()
        return cls("," if get_decimal_symbol(locale) == "," else ".", order, locale.language)

    @classmethod
    def seen_in(cls, text: str) -> Self:
        """Take what the text's unambiguous values show. A part on which they conflict stays unknown."""
        text = normalized(text)
        marks, orders = {".", ","}, {"DMY", "MDY", "YMD"}
        for shape in set(" ".join(_NUMERAL.findall(text)).translate(_SHAPE).split()):
            marks &= set(numbers_by_mark(shape)) or marks
        for spelling in {found[0] for found in _DATE.finditer(text)}:
            orders &= set(dates_by_order(*re.split(r"\D", spelling))) or orders
        mark: Literal[".", ","] | None = "." if marks == {"."} else "," if marks == {","} else None
        return cls(mark, orders.pop() if len(orders) == 1 else None)

    def __or__(self, other: Self) -> Self:
        pairs = zip(astuple(self), astuple(other), strict=True)
        return type(self)(*(own or fallback for own, fallback in pairs))
