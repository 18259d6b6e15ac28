"""A copy of the caller's schema whose patterns jsonschema-rs reads as the grammar does."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from socore._constraints.analysis import regex
from socore._constraints.analysis.schema.dialects import dialect_of
from socore._constraints.analysis.schema.references import MAPS
from socore._errors import ConstraintError

_DATA = frozenset({"const", "enum", "default", "examples"})


def rewritten(root: Any) -> Any:
    """Raise ValueError for a schema that the library would misread all the same."""

    def copy(node: Any) -> Any:
        if isinstance(node, list):
            return [*map(copy, node)]
        if not isinstance(node, dict):
            return node
        if "$schema" in node and node["$schema"] != root.get("$schema"):
            raise ValueError("the library changes dialect where no resource begins")
        if "$recursiveRef" in node and dialect_of(root, "") != 2019:
            raise ValueError("the library knows $recursiveRef in one dialect only")
        return dict(zip(node, map(value_of, node, node.values()), strict=True))

    def value_of(keyword: str, value: Any) -> Any:
        if keyword == "pattern" and isinstance(value, str):
            return _standard(value)
        if keyword not in MAPS or not isinstance(value, dict):
            # Unknown keywords are copied too, since a reference may lead into one.
            return value if keyword in _DATA else copy(value)
        keys = map(_standard, value) if keyword == "patternProperties" else value
        children = dict(zip(keys, map(copy, value.values()), strict=True))
        if len(children) < len(value):
            raise ValueError("two patterns mean the same")
        return children

    return copy(root)


def path_in(schema: Any, path: Iterable[str | int]) -> list[str | int]:
    """Translate a path from the copy to the original, or the reverse, so that it leads into `schema`."""
    found = list(path)
    with suppress(LookupError, TypeError, ValueError, StopIteration):
        for index, step in enumerate(found):
            if index and found[index - 1] == "patternProperties" and step not in schema:
                text = str(step)
                step = found[index] = next(k for k in schema if text == _standard(k) or k == _standard(text))
            schema = schema[int(step) if isinstance(schema, list) else step]
    return found


def _standard(pattern: str) -> str:
    try:
        return regex.standard(pattern)
    except ConstraintError:  # The reader has refused it, unless nothing leads to it.
        return pattern
