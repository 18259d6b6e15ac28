"""The library compiles each copy of a subschema anew, and refuses a schema with too many of them."""

import json
from collections.abc import Mapping
from typing import Any

from socore.backend import subschemas

_LARGE = 50_000
"""Bytes of JSON. A smaller schema compiles in less time than the search for copies would save."""


def with_copies_shared(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """In a large schema in normal form, replace repeated objects and arrays with references."""
    text = json.dumps(schema, default=dict)
    if len(text) < _LARGE:
        return schema
    root: dict[str, Any] = json.loads(text)
    firsts: dict[str, dict[str, Any]] = {}
    shared: dict[str, Any] = {}
    for _, node in subschemas(root):
        if node.get("type") not in ("object", "array"):
            continue
        first = firsts.setdefault(json.dumps(node), node)
        if first is node:
            continue
        if "$ref" not in first:
            name = f"shared-{len(shared)}"
            shared[name] = dict(first)
            first.clear()
            first["$ref"] = f"#/$defs/{name}"
        node.clear()
        node.update(first)
    return root | {"$defs": root.get("$defs", {}) | shared}
