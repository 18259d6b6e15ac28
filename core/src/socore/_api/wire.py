"""JSON on the wire: read strictly into attrs classes, with errors that name the field."""

import json
import math
import re
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, TypeAlias, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
from attrs import frozen
from cattrs.gen import make_dict_structure_fn, override

from socore._config.suggest import nearest
from socore._errors import RequestError

Json: TypeAlias = dict[str, Any]
_Hook: TypeAlias = Callable[[Any, Any], Any]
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


class Closed:
    """The base of wire types in which an unknown key is an error. Other types pass over it."""


def write_json(value: object) -> bytes:
    return _ENCODER.encode(value).encode()


def read_json(text: str | bytes, max_nesting: int, param: str = "") -> Any:
    """Parse the request's body, or the JSON that the field `param` holds in a string."""
    try:
        value = json.loads(
            text.decode("utf-8-sig") if isinstance(text, bytes) else text, object_hook=_yielding
        )
        _inspect(value, max_nesting)
    except RecursionError:
        refuse(param, f"is nested deeper than the limit of {max_nesting} (--max-nesting)", "limit_exceeded")
    except ValueError as error:
        refuse(param, f"is not valid JSON: {error}", "invalid_json")
    except _Flaw as flaw:
        refuse(flaw.place(param), flaw.problem, "invalid_json")
    return value


def structure(data: object, cls: type[T], param: str = "") -> T:
    """Read the body, or its field `param`, into a wire type. A null stands for a field left out."""
    try:
        return _converter.structure(data, cls)
    except _Flaw as flaw:
        refuse(flaw.place(param), flaw.problem)


def refuse(param: str, problem: str, code: str | None = None) -> NoReturn:
    """Raise the error for a field, or for the whole body if `param` is empty."""
    subject = f"`{param}`" if param else "The request body"
    ending = "" if problem.endswith((".", "?")) else "."
    raise RequestError(f"{subject} {problem}{ending}", param=param or None, code=code)


class _Flaw(Exception):
    """A bad value. It gathers the steps to that value, innermost first, as it travels up."""

    def __init__(self, problem: str, *steps: str | int) -> None:
        self.problem = problem
        self.steps = list(steps)

    def place(self, root: str) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in reversed(self.steps))
        return (root + "".join(steps)).removeprefix(".")


def _at(step: str | int, hook: _Hook, value: Any, argument: Any) -> Any:
    try:
        return hook(value, argument)
    except _Flaw as flaw:
        flaw.steps.append(step)
        raise


def _yielding(value: Json) -> Json:
    """The parser holds the GIL, and lets other threads run only while it calls Python."""
    return value


def _inspect(value: Any, depth: int) -> None:
    """Refuse what Python's parser lets through although no JSON text in UTF-8 can hold it."""
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            raise _Flaw("holds half of a surrogate pair, which is not a character")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise _Flaw("is not a finite number")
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


def _kind(annotation: Any) -> type:
    """The Python type of the JSON values that `annotation` describes."""
    origin = get_origin(annotation) or annotation
    if origin is Annotated:
        return _kind(get_args(annotation)[0])
    return str if origin is Literal else dict if attrs.has(origin) else origin


def _fits(value: Any, kind: type) -> bool:
    if type(value) is float and kind is int:
        return value.is_integer()  # Clients with one type of number write 64.0.
    return type(value) is kind or (type(value) is int and kind is float)


def _mismatch(value: Any, *kinds: type) -> _Flaw:
    found = _KINDS.get(type(value), f"a {type(value).__name__}")
    return _Flaw(f"must be {' or '.join(_KINDS[kind] for kind in kinds)}, not {found}")


def _require(value: Any, kind: type) -> Any:
    if not _fits(value, kind):
        raise _mismatch(value, kind)
    return int(value) if kind is int else value


def _literal(value: Any, annotation: Any) -> Any:
    if _require(value, str) not in get_args(annotation):
        raise _Flaw(f"must be one of {', '.join(get_args(annotation))}, not {value[:80]!r}")
    return value


def _bounded(value: Any, annotation: Any) -> Any:
    kind, bounds = get_args(annotation)
    if bounds.low <= _require(value, kind) <= bounds.high:
        return kind(value)
    if bounds.high == math.inf:
        raise _Flaw(f"must be at least {bounds.low}")
    raise _Flaw(f"must be from {bounds.low} to {bounds.high}")


def _array(annotation: Any) -> _Hook:
    (item,) = get_args(annotation)
    item_hook = _converter.get_structure_hook(item)
    takes_integers = item is int or (get_origin(item) is UnionType and int in get_args(item))

    def hook(value: Any, _: Any) -> Any:
        if _only_integers(_require(value, list)) and takes_integers:
            return value
        return [_at(index, item_hook, each, item) for index, each in enumerate(value)]

    return hook


def _mapping(annotation: Any) -> _Hook:
    _, item = get_args(annotation)
    hook = _converter.get_structure_hook(item)
    return lambda value, _: {key: _at(key, hook, each, item) for key, each in _require(value, dict).items()}


def _union(annotation: Any) -> _Hook:
    members = {_kind(member): member for member in get_args(annotation) if member is not NoneType}

    def hook(value: Any, _: Any) -> Any:
        for kind, member in members.items():
            if _fits(value, kind):
                return _converter.structure(value, member)
        raise _mismatch(value, *members)

    return hook


def _record(cls: type[Any]) -> _Hook:
    fields = attrs.fields_dict(cls)
    required = [name for name, field in fields.items() if field.default is attrs.NOTHING]

    def located(name: str) -> Any:
        hook = _converter.get_structure_hook(fields[name].type)
        return override(struct_hook=lambda value, annotation: _at(name, hook, value, annotation))

    build = make_dict_structure_fn(cls, _converter, **{name: located(name) for name in fields})

    def hook(value: Any, _: Any) -> Any:
        given = {key: each for key, each in _require(value, dict).items() if each is not None}
        for key in given if issubclass(cls, Closed) else ():
            if key not in fields:
                raise _Flaw(f"is not a known field. {nearest(key[:80], fields)}".strip(), key)
        for name in required:
            if name not in given:
                raise _Flaw("is required", name)
        return build(given, cls)

    return hook


def _made_by(*origins: object) -> Callable[[Any], bool]:
    return lambda annotation: get_origin(annotation) in origins


# Detailed validation would gather an exception for each of a million bad items, where one will do.
_converter: cattrs.Converter = cattrs.Converter(detailed_validation=False)
for _scalar in (bool, int, float, str):
    _converter.register_structure_hook(_scalar, _require)
_converter.register_structure_hook_func(_made_by(Literal), _literal)
_converter.register_structure_hook_func(_made_by(Annotated), _bounded)
_converter.register_structure_hook_factory(_made_by(list), _array)
_converter.register_structure_hook_factory(_made_by(dict), _mapping)
_converter.register_structure_hook_factory(_made_by(Union, UnionType), _union)
_converter.register_structure_hook_factory(attrs.has, _record)
