"""Walks a schema as a schema: a property named `pattern` is no keyword, and a `const` holds only data."""

from collections.abc import Iterator, Mapping
from typing import Any

from socore._plugins.pointer import joined

_ONE = frozenset(
    {"additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_MAP = frozenset({"$defs", "dependentSchemas", "patternProperties", "properties"})


def subschemas(schema: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the JSON pointer and the mapping of a 2020-12 schema and of each one inside it, parents first.

    `true` and `false` have no keywords and are left out. References are not followed.
    """
    pending: list[tuple[str, Any]] = [("", schema)]
    while pending:
        pointer, current = pending.pop()
        if isinstance(current, Mapping):
            yield pointer, current
            pending += reversed(list(_children(pointer, current)))


def _children(pointer: str, schema: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for keyword, value in schema.items():
        if keyword in _ONE:
            yield f"{pointer}/{keyword}", value
        elif keyword in _LIST:
            for index, child in enumerate(value):
                yield f"{pointer}/{keyword}/{index}", child
        elif keyword in _MAP:
            for name, child in value.items():
                yield joined(f"{pointer}/{keyword}", name), child
