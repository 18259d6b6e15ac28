"""The kinds of value that a setting takes.

Each reads a Python value or the text of a flag, a variable or a YAML scalar, so that every source gives
the same result. `read` raises ValueError with what was expected.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from os import PathLike
from typing import Any, Protocol

from attrs import field, frozen

from socore._errors import ConfigError

TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmg])|([KMG])(?:iB)?)")


class ValueType(Protocol):
    @property
    def metavar(self) -> str: ...

    def read(self, value: Any) -> Any: ...


def read_as(kind: ValueType, value: Any, place: str, *, secret: bool = False) -> Any:
    """Return the checked value. `place` is how the user wrote the setting, for the error."""
    try:
        return kind.read(value)
    except ValueError as error:
        raise ConfigError(f"{place} must be {error}{'' if secret else f', not {value!r}'}.") from None


@frozen
class Boolean:
    metavar = "BOOL"

    def read(self, value: Any) -> bool:
        truth = TRUTH.get(str(value).strip().lower())
        if truth is None:
            raise ValueError("true or false")
        return truth


@frozen
class Integer:
    """A whole number, which may be written 8k (8000) or 8K (8192)."""

    low: int | None = 1
    high: int | None = None
    metavar: str = "N"

    def read(self, value: Any) -> int:
        try:
            number = _whole_number(str(value).strip())
        except ValueError:
            raise ValueError("a whole number") from None
        if self.low is not None and number < self.low:
            raise ValueError(f"at least {self.low}")
        if self.high is not None and number > self.high:
            raise ValueError(f"at most {self.high}")
        return number


def _whole_number(text: str) -> int:
    if not (size := _SIZE.fullmatch(text)):
        return int(text)
    digits, decimal, binary = size.groups()
    unit = 1000 ** ("kmg".index(decimal) + 1) if decimal else 1024 ** ("KMG".index(binary) + 1)
    return int(Decimal(digits) * unit)


@frozen
class Number:
    metavar: str
    high: float = math.inf
    zero_allowed: bool = False

    def read(self, value: Any) -> float:
        try:
            number = float(str(value))
        except ValueError:
            raise ValueError("a number") from None
        if not (math.isfinite(number) and 0 <= number <= self.high and (number or self.zero_allowed)):
            low = "of at least 0" if self.zero_allowed else "above 0"
            raise ValueError(
                f"a number {low}" + (f" and at most {self.high}" if self.high < math.inf else "")
            )
        return number


@frozen
class Text:
    metavar: str

    def read(self, value: Any) -> str:
        if not isinstance(value, str | PathLike) or not str(value).strip():
            raise ValueError("text that is not empty")
        return str(value)


@frozen
class Texts:
    """Several strings: a list, a JSON array in one string, or one string."""

    metavar: str

    def read(self, value: Any) -> tuple[str, ...]:
        if isinstance(value, list | tuple):
            return tuple(text for item in value for text in self.read(item))
        text = Text(self.metavar).read(value)
        if not text.startswith("["):
            return (text,)
        try:
            return self.read(json.loads(text))
        except json.JSONDecodeError:
            raise ValueError("a string or a JSON array of strings") from None


@frozen
class OneOf:
    names: tuple[str, ...]
    synonyms: Mapping[str, str] = field(factory=dict)

    @property
    def metavar(self) -> str:
        return "{" + ",".join(self.names) + "}"

    def read(self, value: Any) -> str:
        name = str(value).lower()
        name = self.synonyms.get(name, name)
        if name not in self.names:
            raise ValueError("one of " + ", ".join(self.names))
        return name


def read_object(value: Any) -> Mapping[Any, Any]:
    """Return a mapping that was given as one or as JSON text."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except json.JSONDecodeError as error:
            raise ValueError(f"a JSON object ({error.msg} at character {error.pos + 1})") from None
    if not isinstance(value, Mapping):
        raise ValueError("a JSON object")
    return value


def from_text(value: Any, *, yes_and_no: bool = False) -> Any:
    """Read each string as JSON if it is that. With `yes_and_no`, every word for a boolean is one."""
    if isinstance(value, list):
        return [from_text(item, yes_and_no=yes_and_no) for item in value]
    if isinstance(value, dict):
        return {key: from_text(item, yes_and_no=yes_and_no) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if value in ("True", "False") or (yes_and_no and value.isalpha() and value.lower() in TRUTH):
        return TRUTH[value.lower()]
    try:
        return json.loads(value)
    except ValueError:
        return value


class JsonObject(Mapping[str, Any]):
    """A mapping that cannot change, so that settings stay hashable."""

    def __init__(self, members: Mapping[str, Any]) -> None:
        self._members = dict(members)

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __hash__(self) -> int:
        return hash(frozenset(self._members))

    def __repr__(self) -> str:
        return repr(self._members)


@frozen
class Object:
    """Any JSON object, for something other than the server to read."""

    metavar = "JSON"

    def read(self, value: Any) -> JsonObject:
        return JsonObject(read_object(value))


class OptionsByPlugin(JsonObject):
    """Each plugin's options, unread until the plugins are known. In names, `-` and `_` are the same."""

    def __init__(self, options: Mapping[str, Mapping[str, Any]]) -> None:
        self._members = {
            plugin.replace("_", "-"): {str(name).replace("-", "_"): value for name, value in given.items()}
            for plugin, given in options.items()
        }

    def __getitem__(self, plugin: str) -> Mapping[str, Any]:
        return dict(self._members[plugin.replace("_", "-")])


@frozen
class PluginOptions:
    metavar = "JSON"

    def read(self, value: Any) -> OptionsByPlugin:
        by_plugin = read_object(value)
        if not all(isinstance(options, Mapping) for options in by_plugin.values()):
            raise ValueError('options by plugin, such as {"NAME": {"OPTION": 1}}')
        return OptionsByPlugin({str(plugin): options for plugin, options in by_plugin.items()})


@frozen
class Section:
    """A class of settings inside another."""

    cls: Any
    metavar = "JSON"

    def read(self, value: Any) -> Any:
        return value if isinstance(value, self.cls) else self.cls.from_dict(read_object(value))
