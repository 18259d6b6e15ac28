"""Other ways to write what a model meant: a date in ISO form, a number without its separators, and so on."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from dateutil import parser

from socore._constraints.analysis.schema import Expectation
from socore._engine.reply.coercion.free_value import FreeValue

_WORDS = {"null": "null", "None": "null", "true": "true", "True": "true", "false": "false", "False": "false"}
_PLAIN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?:([,.' _\u00a0\u202f])[0-9]{3})(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?"
)
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+")
_FULL_YEAR = re.compile(r"(?<![0-9:])[0-9]{4}")
_CLOCK = re.compile(r"[0-9]:[0-9]{2}|[0-9]\s*[ap]\.?m\b", re.IGNORECASE)
_ZONE_NAME = re.compile(r"(?:UTC|GMT)(?=[-+])")
_MOMENTS = ("2020-10-10", "2020-10-10T10:10:00", "2020-10-10T10:10:00Z", "10:10", "10:10:00", "10:10:00Z")
_DEFAULTS = (datetime(2004, 1, 1), datetime(2008, 3, 2))
"""A part that the text lacks comes out differently with each."""


class Conversion(NamedTuple):
    json: str
    """A scalar, as JSON."""
    exact: bool = True
    """False if it guesses at something that the model left open, or leaves something out."""


def conversions(value: FreeValue, options: Sequence[Any]) -> Iterator[Conversion]:
    """Yield scalars that say what `value` says, the nearest first. `options` are those of an enum."""
    text = value.text
    if value.quoted:
        yield _string(text)
    elif text in _WORDS:
        yield Conversion(_WORDS[text])
        return
    matching = [option for option in options if isinstance(option, str) and _folded(option) == _folded(text)]
    if len(matching) == 1:
        yield _string(matching[0])
    if text.lower() in ("true", "false"):
        yield Conversion(text.lower())
    if numbers := _numbers(text):
        yield from map(Conversion, numbers)
        yield from map(_string, (text, *numbers))
    else:
        yield from _moments(text)


def may_convert(begun: str, expectation: Expectation) -> bool:
    """Whether a value that begins so may have a conversion that the schema accepts."""
    if not expectation.kinds - {"object", "array"}:
        return False
    words = (option for option in (*expectation.options, *_WORDS) if isinstance(option, str))
    return (
        any(_folded(word).startswith(_folded(begun)) for word in words)
        or not any(char.isalpha() and char not in "eE" for char in begun)
        or (any(map(expectation.accepts, _MOMENTS)) and not expectation.accepts("some words"))
    )


def _folded(text: str) -> str:
    """Options that differ only in case, or in what joins their words, are one option."""
    return re.sub(r"(?<=[^\W\d_])[ _-]", " ", text.casefold())


def _string(text: str, exact: bool = True) -> Conversion:
    return Conversion(json.dumps(text, ensure_ascii=False), exact)


def _numbers(text: str) -> list[str]:
    """The number that `text` is, as JSON: with the model's own digits, and then in its shortest form."""
    bare = "".join(char for char in text if unicodedata.category(char) != "Sc").strip().replace("\u2212", "-")
    if _PLAIN.fullmatch(bare):
        plain = bare
    elif grouped := _GROUPED.fullmatch(bare):
        plain = bare.replace(grouped[1], "").replace(",", ".")
    elif _DECIMAL_COMMA.fullmatch(bare):
        plain = bare.replace(",", ".")
    else:
        return []
    own = format(Decimal(plain), "f")
    return list(dict.fromkeys([own, own.rstrip("0").removesuffix(".") if "." in own else own]))


def _moments(text: str) -> Iterator[Conversion]:
    """Yield the date, the time or both in ISO form. Day and month are certain only if they cannot swap."""
    has_time = bool(_CLOCK.search(text))
    year_first = bool(_FULL_YEAR.match(text))
    try:
        moment, other = (_parsed(text, default, dayfirst=not year_first) for default in _DEFAULTS)
        swapped = _parsed(text, _DEFAULTS[0], dayfirst=False)
    except (ValueError, OverflowError):
        return
    day, clock = moment.date().isoformat(), moment.timetz().isoformat().replace("+00:00", "Z")
    has_date = moment.date() == other.date()
    certain = moment == swapped and bool(_FULL_YEAR.search(text))
    zoned = clock if moment.tzinfo else f"{clock}Z"
    if has_date and has_time:
        yield _string(f"{day}T{clock}", certain)
    if has_date:
        yield _string(day, certain and not has_time)
        yield _string(f"{day}T{zoned}", False)
    if has_time:
        yield _string(clock, not has_date)
        yield _string(clock[:5], not has_date and len(clock) == 8 and not moment.second)
        yield _string(zoned, False)


def _parsed(text: str, default: datetime, *, dayfirst: bool) -> datetime:
    # dateutil reads "UTC+2" as POSIX does, two hours behind.
    return parser.parse(_ZONE_NAME.sub("", text), default=default, dayfirst=dayfirst, tzinfos=_zone)


def _zone(name: str | None, offset: int | None) -> Any:
    """Take only an offset that is written out: a name such as CST means several."""
    if name and offset is None:
        raise ValueError(name)
    return offset
