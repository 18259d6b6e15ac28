"""Whether a text has a value. A model that is asked for what a text lacks makes something up."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from attrs import frozen

from socore_extract.schema import Schema
from socore_extract.values import Value

_WORD = re.compile(r"[^\W\d_]+|\d+")
_NUMBER = re.compile(r"\d+(?:[.,'\u2019]\d+)*")
_SPACED_NUMBER = re.compile(r"(?<![\d.,])(?=(\d{1,3}(?:[ \xa0\u202f]\d{3})+(?:[.,]\d+)?))")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}(\.\d{3})+,\d+")
_ISO_DATE = re.compile(r"(\d\d)(\d\d)-(\d\d)-(\d\d)")
_COUNTS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
_SPELT = dict(enumerate(_COUNTS.split())) | dict(zip(range(20, 101, 10), _TENS.split(), strict=True))


class Evidence:
    """It is lenient: a value counts as found under any reading of the text's numbers and dates."""

    def __init__(self, text: str) -> None:
        self._text = text.casefold()

    def has(self, value: Value) -> bool:
        if value.source:
            return not value.overridden  # Or the model was made to quote something.
        if not isinstance(value.content, str):
            size = float(min(abs(value.content), sys.float_info.max))
            return size in self._numbers or _SPELT.get(value.content) in self._words
        if date := _ISO_DATE.match(value.content):
            century, year, month, day = date.groups()
            has_day = not self._words.isdisjoint((day, day.lstrip("0")))
            has_year = not self._words.isdisjoint((century + year, year))
            return (has_day and has_year) or year + month + day in self._squeezed
        words = _WORD.findall(value.content.casefold())
        return 2 * sum(word in self._words for word in words) > len(words) or "".join(words) in self._squeezed

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(self._text))

    @cached_property
    def _squeezed(self) -> str:
        return "".join(_WORD.findall(self._text))

    @cached_property
    def _numbers(self) -> set[float]:
        numbers = set()
        for written in {*_NUMBER.findall(self._text), *_SPACED_NUMBER.findall(self._text)}:
            bare = re.sub(r"[^\d.,]", "", written)
            readings = [bare.replace(",", ""), bare.replace(".", "").replace(",", "."), f".{bare}"]
            if "," in bare and "." in bare:  # The later of the two is the decimal sign.
                readings = [readings[bare.rfind(",") > bare.rfind(".")]]
            if not _THOUSANDS.fullmatch(bare):
                readings += bare.split(",")  # A list with no spaces, or CSV.
            for reading in readings if not re.match(r"0\d$", bare) else ():  # Not a date's "01".
                with suppress(ValueError):
                    numbers.add(float(reading))
        return numbers


def has_figures(value: Value) -> bool:
    """A model may rightly reword a text or count a thing, but it seldom derives a date or a longer number."""
    written = f"{value.content:g}" if isinstance(value.content, float) else str(value.content)
    return value.overridden or sum(map(str.isdigit, written)) > 1


@frozen
class Copies:
    """Finds the values that should have been copied from the text, and not chosen or judged."""

    schema: Schema
    words_too: bool
    """Whether the model was told to copy, which the user's own instructions may not do."""

    def within(self, value: Value, written: Any) -> Iterator[Value]:
        subschema = self.schema.resolve(written)
        if isinstance(value.content, dict | list):
            for key, member in value.members():
                yield from self.within(member, self.member(subschema, key))
        elif not (value.is_empty or isinstance(value.content, bool) or _is_judged(subschema)):
            is_words = isinstance(value.content, str) and not value.source and not _is_code(value.content)
            if self.words_too or not is_words:
                yield value

    def member(self, written: Any, key: str | int) -> Any:
        subschema = self.schema.resolve(written)
        return subschema.get("items") if isinstance(key, int) else subschema.get("properties", {}).get(key)

    def share_found(self, value: Value, written: Any, evidence: Evidence) -> float | None:
        """None if nothing in `value` can be checked."""
        found = [evidence.has(each) for each in self.within(value, written)]
        return sum(found) / len(found) if found else None


def _is_code(text: str) -> bool:
    return 2 * sum(map(str.isdigit, text)) >= len(text)


def _is_judged(subschema: dict[str, Any]) -> bool:
    """Options, ratings on a scale, and formats that texts spell in many ways."""
    is_scale = isinstance(top := subschema.get("maximum"), int | float) and top <= 100
    has_options = bool(subschema.keys() & {"enum", "const", "anyOf", "oneOf"})
    return is_scale or has_options or subschema.get("format") in ("time", "duration")
