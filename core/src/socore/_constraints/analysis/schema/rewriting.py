"""A copy of the caller's schema whose patterns jsonschema-rs reads as the grammar does."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from socore._constraints.analysis import regex
from socore._constraints.analysis.schema.dialects import UNDECLARED, dialect_of
from socore._constraints.analysis.schema.leniency import readings
from socore._errors import ConstraintError
from socore._plugins.subschemas import copied, walk


def rewritten(schema: Any) -> Any:
    """Return the copy, or raise ValueError for a schema that the library would still misread."""
    root = copied(schema)
    lenient = dialect_of(root, "") == UNDECLARED
    for _, node in walk(root):
        if lenient and any(readings(node)):
            raise ValueError("the library does not know what other tools write for a keyword")
        if "$schema" in node and node["$schema"] != root.get("$schema"):
            raise ValueError("the library changes dialect where no resource begins")
        if "$recursiveRef" in node and dialect_of(root, "") != 2019:
            raise ValueError("the library knows $recursiveRef in one dialect only")
        if isinstance(node.get("pattern"), str):
            node["pattern"] = _standard(node["pattern"])
        if isinstance(by_pattern := node.get("patternProperties"), dict):
            node["patternProperties"] = {_standard(pattern): child for pattern, child in by_pattern.items()}
            if len(node["patternProperties"]) < len(by_pattern):
                raise ValueError("two patterns mean the same")
    return root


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
