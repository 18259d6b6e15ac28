"""JSON on the wire: read strictly into attrs classes, with errors that name the field.

Neither msgspec nor pydantic reads a null as a field left out, or takes 64.0 for an integer while refusing
"64". msgspec's errors also omit a map's key and an enum's values. Adapting either takes as much code as this.
"""

import json
import math
import re
import sys
from collections.abc import Callable, Collection
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, TypeAlias, TypeVar, Union, cast, get_args, get_origin

import attrs
from attrs import frozen

from socore._config.suggest import nearest
from socore._errors import RequestError

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")
_KINDS = {
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    str: "a string",
    list: "an array",
    dict: "an object",
    NoneType: "null",
}

# ASCII only, because some clients split a stream into lines at U+2028 and U+0085 too.
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


@frozen
class Within:
    """In `Annotated`, the bounds of a number."""

    low: float
    high: float = math.inf

    def check(self, number: float) -> None:
        if not self.low <= number <= self.high:
            bounds = f"at least {self.low}" if self.high == math.inf else f"from {self.low} to {self.high}"
            raise _BadValue(f"must be {bounds}")


class Closed:
    """The base of wire types in which an unknown key is an error. Other types pass over it."""


def write_json(value: object) -> bytes:
    return _ENCODER.encode(value).encode()


def read_json(text: str | bytes, max_nesting: int, param: str = "") -> Any:
    """Parse the request's body, or the JSON that the field `param` holds in a string."""
    try:
        value = json.loads(
            text.decode("utf-8-sig") if isinstance(text, bytes) else text, object_hook=_let_other_threads_run
        )
        _inspect(value, max_nesting)
    except RecursionError:
        refuse(param, f"is nested deeper than the limit of {max_nesting} (--max-nesting)", "limit_exceeded")
    except ValueError as error:
        refuse(param, f"is not valid JSON: {error}", "invalid_json")
    except _BadValue as bad:
        refuse(bad.place(param), bad.problem, "invalid_json")
    return value


def structure(data: object, cls: type[T], param: str = "") -> T:
    """Read the body, or its field `param`, into a wire type. A null stands for a field left out."""
    try:
        return cast(T, _read(data, cls))
    except _BadValue as bad:
        refuse(bad.place(param), bad.problem)


def refuse(param: str, problem: str, code: str | None = None) -> NoReturn:
    """Raise the error for a field, or for the whole body if `param` is empty."""
    subject = f"`{param}`" if param else "The request body"
    ending = "" if problem.endswith((".", "?")) else "."
    raise RequestError(f"{subject} {problem}{ending}", param=param or None, code=code)


class _BadValue(Exception):
    """A bad value. It gathers the steps to that value, innermost first, as it travels up."""

    def __init__(self, problem: str, *steps: str | int) -> None:
        self.problem = problem
        self.steps = list(steps)

    def place(self, root: str) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in reversed(self.steps))
        return (root + "".join(steps)).removeprefix(".")


def _at(step: str | int, read: Callable[[Any, Any], Any], value: Any, argument: Any) -> Any:
    try:
        return read(value, argument)
    except _BadValue as bad:
        bad.steps.append(step)
        raise


def _let_other_threads_run(value: Json) -> Json:
    """The parser holds the GIL, and lets other threads run only while it calls Python."""
    return value


def _inspect(value: Any, depth: int) -> None:
    """Refuse what Python's parser lets through although no JSON text in UTF-8 can hold it."""
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            raise _BadValue("holds half of a surrogate pair, which is not a character")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise _BadValue("is not a finite number")
    elif isinstance(value, dict | list):
        if depth == 0:
            raise RecursionError
        if isinstance(value, dict):
            _inspect("".join(value), depth)
        elif _only_integers(value):
            return
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            _at(step, _inspect, item, depth - 1)


def _only_integers(items: list[Any]) -> bool:
    """Token ids come by the million, too many to look at one by one in Python."""
    return set(map(type, items)) == {int}


def _read(value: Any, annotation: Any) -> Any:
    if annotation is Any:
        return value
    options = options_by_kind(annotation)
    kind = type(value)
    if kind not in options:
        kind = _convertible_kind(value, options)
    origin, arguments = options[kind]
    if origin is Literal:
        if value not in arguments:
            raise _BadValue(f"must be one of {', '.join(arguments)}, not {value[:80]!r}")
    elif origin is Annotated:
        arguments[1].check(value)
    elif origin is list:
        if _only_integers(value) and options_by_kind(arguments[0]).get(int) == (int, ()):
            return value
        return [_at(index, _read, item, arguments[0]) for index, item in enumerate(value)]
    elif origin is dict:
        return {key: _at(key, _read, item, arguments[1]) for key, item in value.items()}
    elif kind is dict:
        return _read_record(value, origin)
    elif kind is float and abs(value) > sys.float_info.max:  # written as an integer
        raise _BadValue("is too large a number")
    return kind(value)


@cache
def options_by_kind(annotation: Any) -> dict[type, tuple[Any, tuple[Any, ...]]]:
    """The origin and the arguments of each member of a union, by the Python type of its JSON values."""
    options = {}
    for member in get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]:
        origin, arguments = get_origin(member) or member, get_args(member)
        kind = arguments[0] if origin is Annotated else str if origin is Literal else origin
        if kind is not NoneType:
            options[dict if attrs.has(kind) else kind] = origin, arguments
    return options


def _convertible_kind(value: Any, kinds: Collection[type]) -> type:
    if type(value) is int and float in kinds:
        return float
    if type(value) is float and int in kinds and value.is_integer():
        return int  # Clients with one type of number write 64.0.
    found = _KINDS.get(type(value), f"a {type(value).__name__}")
    raise _BadValue(f"must be {' or '.join(_KINDS[kind] for kind in kinds)}, not {found}")


@cache
def _fields(cls: Any) -> dict[str, Any]:
    return dict(sorted(attrs.fields_dict(cls).items(), key=lambda item: item[1].default is attrs.NOTHING))


def _read_record(value: Json, cls: Any) -> Any:
    fields = _fields(cls)
    given = {key: item for key, item in value.items() if item is not None}
    for key in given if issubclass(cls, Closed) else ():
        if key not in fields:
            raise _BadValue(f"is not a known field. {nearest(key[:80], fields)}".strip(), key)
    for name, field in fields.items():
        if field.default is attrs.NOTHING and name not in given:
            raise _BadValue("is required", name)
    return cls(**{name: _at(name, _read, given[name], fields[name].type) for name in fields if name in given})
