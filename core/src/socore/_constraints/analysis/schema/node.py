"""A schema as a graph: references are resolved, and every keyword has its 2020-12 name and meaning."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

from attrs import define, field

from socore._errors import ConstraintError

KINDS = ("object", "array", "string", "number", "boolean", "null")

IN_PLACE = frozenset({"$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"})
"""Keywords whose subschemas apply to the value itself."""
INSIDE = {
    **dict.fromkeys(("prefixItems", "items", "contains", "unevaluatedItems"), "array"),
    **dict.fromkeys(("properties", "patternProperties", "additionalProperties"), "object"),
    **dict.fromkeys(("propertyNames", "unevaluatedProperties"), "object"),
}
"""Keywords whose subschemas apply to the parts of a value, and the kind of that value."""


@define(eq=False, repr=False)
class Node:
    pointer: str
    keywords: dict[str, Any] = field(factory=dict)
    """Nodes stand where subschemas stood. `false` is an empty list of types."""
    aliases: dict[str, str] = field(factory=dict)
    """The name that the caller used for a keyword, where that is from an older dialect."""
    made_for: Clause | None = None
    """For a node that the caller did not write, the keyword that it helps to enforce."""
    quote: bool | str = False
    """The value of `x-quote`."""

    def origin(self, keyword: str, kind: str) -> Clause:
        return self.made_for or Clause(self, keyword, kind)

    def place(self, keyword: str) -> tuple[str, str]:
        """Return a keyword's name and pointer in the caller's schema."""
        name = self.aliases.get(keyword, keyword)
        return name, f"{self.pointer}/{name}"

    def under(self, keyword: str) -> list[Node]:
        value = self.keywords.get(keyword, [])
        return [value] if isinstance(value, Node) else [*value.values()] if isinstance(value, dict) else value

    def edges(self) -> Iterator[tuple[str, Node]]:
        for keyword in self.keywords:
            if keyword in IN_PLACE or keyword in INSIDE:
                yield from ((keyword, child) for child in self.under(keyword))


class Clause(NamedTuple):
    """One of the caller's keywords, applied to values of one JSON type."""

    node: Node
    keyword: str
    kind: str


Term: TypeAlias = tuple[Node, ...]
"""Nodes that a value must satisfy all at once."""

TRUE = Node("")
FALSE = Node("", {"type": []})


def simplified(term: Term) -> Term:
    """Follow bare references, and leave out repeats and nodes that say nothing."""
    targets: dict[Node, None] = {}
    for node in term:
        while len(node.keywords) == 1 and "$ref" in node.keywords:
            node = node.keywords["$ref"]
        if node.keywords:
            targets[node] = None
    return tuple(targets)


def is_false(term: Term) -> bool:
    return any(node.keywords.get("type") == [] for node in term)


def kind_of(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case int() | float():
            return "number"
        case str():
            return "string"
    return "object" if isinstance(value, dict) else "array"


def identity(value: Any) -> Hashable:
    """Return a key that is equal for equal JSON values: 1 is 1.0, and is not `true`."""
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(identity, value))
    return (bool, value) if isinstance(value, bool) else value


def schema_error(pointer: str, problem: str) -> ConstraintError:
    return ConstraintError(f"In the JSON schema at #{pointer}: {problem}", pointer=pointer)
