"""The one walk over a JSON Schema. A property named `pattern` is no keyword, and a `const` is only data."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from socore._plugins.pointer import joined

DEFINITIONS = frozenset({"$defs", "definitions"})
_BY_NAME = DEFINITIONS | {"dependencies", "dependentSchemas", "patternProperties", "properties"}
_DIRECT = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
    | {"items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"}
    | {"additionalProperties", "propertyNames", "unevaluatedProperties"}
)
"""Keywords whose value is a schema or a list of them."""
_DATA = frozenset({"const", "enum", "default", "examples"})


def subschemas(schema: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the JSON pointer and the mapping of a schema and of each one inside it, parents first.

    `true` and `false` have no keywords and are left out. References are not followed. The caller may edit
    a mapping when it is yielded: its children are looked up afterwards.
    """
    return walk(schema, unknown=False)


def walk(schema: Any, *, unknown: bool = True) -> Iterator[tuple[str, Any]]:
    """Like `subschemas`, and by default under unknown keywords too, since a reference may lead into one."""
    pending: list[tuple[str, str, Any]] = [("", "", schema)] if isinstance(schema, Mapping) else []
    while pending:
        _, pointer, current = pending.pop()
        yield pointer, current
        pending += reversed(list(children(current, pointer, unknown=unknown)))


def children(
    schema: Mapping[str, Any], pointer: str = "", *, unknown: bool = False
) -> Iterator[tuple[str, str, Any]]:
    """Yield the keyword, the pointer and the mapping of each direct subschema, in any dialect."""
    for keyword, value in schema.items():
        if not (keyword in _BY_NAME or keyword in _DIRECT or (unknown and keyword not in _DATA)):
            continue
        if isinstance(value, Mapping) and keyword not in _BY_NAME:
            yield keyword, joined(pointer, keyword), value
        elif isinstance(value, Mapping | list | tuple):
            holder = joined(pointer, keyword)
            for step, child in value.items() if isinstance(value, Mapping) else enumerate(value):
                if isinstance(child, Mapping):
                    yield keyword, joined(holder, step), child


def copied(schema: Any) -> Any:
    """Return a copy to edit during a walk. Unlike `deepcopy`, it leaves no subschema in two places."""
    return json.loads(json.dumps(schema, default=dict))
