"""Reads a request into its types, with errors that name the field."""

import re
from typing import Any, NoReturn, TypeVar

import msgspec

from socore import RequestError

T = TypeVar("T")


class Closed(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Typed(Closed, tag_field="type"):
    pass


def refuse(param: str, problem: str, code: str | None = None) -> NoReturn:
    raise RequestError(f"`{param}` {problem}.", param=param, code=code)


def read(value: Any, kind: type[T], param: str = "") -> T:
    """`param` is the place of `value` in the request."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, path = re.split(r" - at `\$|$", str(error), maxsplit=1)
    path = param + path.removesuffix("`")
    if found := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem, re.DOTALL):
        path = f"{path}.{found[2][:80]}".removeprefix(".")
        if found[1] == "missing required":
            refuse(path, "is required")
        refuse(path, "is not a field that this server supports", "unsupported_parameter")
    refuse(path.removeprefix("."), f"is not valid: {problem[0].lower()}{problem[1:200]}")
