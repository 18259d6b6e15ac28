"""Read a schema of any dialect from 4 to 2020-12 into nodes, refusing one that is malformed.

Only what the root can reach is read. Annotations and unknown keywords, a library's private options
among them, are dropped here.
"""

from collections.abc import Container, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from attrs import frozen

from socore._constraints.analysis import regex
from socore._constraints.analysis.schema import dialects
from socore._constraints.analysis.schema.dialects import KEYWORDS, SCHEMA, SCHEMA_MAP, SCHEMAS, UNDECLARED
from socore._constraints.analysis.schema.formats import FORMATS
from socore._constraints.analysis.schema.leniency import standardised
from socore._constraints.analysis.schema.node import IN_PLACE, Node, schema_error
from socore._constraints.analysis.schema.references import Document, Scope, Target, entering
from socore._errors import ConstraintError
from socore._plugins.pointer import joined

MAX_NODES = 100_000
MAX_NESTING = 240
"""Steps in a subschema's pointer. jsonschema-rs reads no deeper."""
MAX_CHAIN = 128
"""References and applicators that follow one another without going into a property or an item."""

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BOUND_OF_FLAG = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_ASSERTING: dict[str, Container[Any]] = {
    "format": FORMATS,
    "uniqueItems": (True,),
    "contentEncoding": ("base64",),
    "contentMediaType": ("application/json",),
}
"""Keywords that are mere annotations with any other value."""


@frozen
class Graph:
    nodes: list[Node]
    """The root comes first."""
    dynamic: bool
    """Whether what a subschema means may depend on the way that led to it."""
    sources: Mapping[Node, Target]
    """The subschema that each node's keywords were read from."""


def read(raw: bool | Mapping[str, Any]) -> Graph:
    graph = _Reader(dict(raw) if isinstance(raw, Mapping) else raw).read()
    _check_chains(graph.nodes)
    return graph


class _Reader:
    def __init__(self, raw: Any) -> None:
        self.document = Document(raw)
        self.nodes: dict[tuple[str, Scope], Node] = {}
        self.pending: list[tuple[Node, Target, Scope]] = []
        self.sources: dict[Node, Target] = {}

    def read(self) -> Graph:
        self.node(self.document.root, frozenset())
        for node, target, scope in self.pending:
            if isinstance(target.schema, dict):
                written = target
                if target.resource.dialect == UNDECLARED:
                    target = target._replace(schema=standardised(target.schema))
                    if target.schema.get("nullable") is True:
                        node = self.or_null(node, scope)
                self.fill(node, target, scope)
                self.sources[node] = written
            elif target.schema == []:
                self.sources[node] = target
            elif not target.schema:
                node.keywords["type"] = []
        return Graph(list(self.nodes.values()), any(scope for _, scope in self.nodes), self.sources)

    def node(self, target: Target, scope: Scope) -> Node:
        key = (target.pointer, entering(target.resource, scope))
        if key not in self.nodes:
            # PHP writes {} as []. At the root it is more likely a mistake.
            if not (target.schema == [] and target.pointer and target.resource.dialect == UNDECLARED):
                dialects.check(target.schema, SCHEMA, target.pointer)
            if target.pointer.count("/") > MAX_NESTING:
                raise schema_error(
                    target.pointer, f"the schema is nested more than {MAX_NESTING} levels deep."
                )
            if len(self.nodes) == MAX_NODES:
                raise schema_error("", f"there are more than {MAX_NODES:,} subschemas.")
            self.nodes[key] = Node(target.pointer)
            self.pending.append((self.nodes[key], target, key[1]))
        return self.nodes[key]

    def or_null(self, node: Node, scope: Scope) -> Node:
        """Make `node` the union of null and a new node, and return that one to take the keywords."""
        inner, null = Node(node.pointer), Node(node.pointer, {"type": ["null"]}, {"type": "nullable"})
        node.keywords["anyOf"], node.aliases["anyOf"] = [inner, null], "nullable"
        for index, option in enumerate((inner, null)):
            self.nodes[f"{node.pointer}/nullable/{index}", scope] = option
        return inner

    def fill(self, node: Node, target: Target, scope: Scope) -> None:
        for keyword, (name, value) in _modernised(target).items():
            place = self.document.step(target, name, value)
            expected = KEYWORDS[keyword].value
            if expected is not SCHEMA:  # `node` checks those.
                dialects.check(value, expected, place.pointer)
            if keyword in _REFERENCES:
                value = self.node(self.document.resolve(target, keyword, scope), scope)
                if "$ref" in node.keywords:  # A static and a dynamic reference side by side.
                    value = Node(node.pointer, {"allOf": [node.keywords["$ref"], value]}, {"allOf": name})
                    self.nodes[place.pointer, scope] = value
                keyword = "$ref"
            elif expected is SCHEMA:
                value = self.node(place, scope)
            elif expected is SCHEMAS:
                value = [self.node(self.document.step(place, *item), scope) for item in enumerate(value)]
            elif expected is SCHEMA_MAP:
                value = {key: self.node(self.document.step(place, key, value[key]), scope) for key in value}
            node.keywords[keyword] = value
            if name != keyword:
                node.aliases[keyword] = name
        node.quote = target.schema.get("x-quote", False)
        if not (isinstance(node.quote, bool) or node.quote == "shared"):
            pointer = f"{target.pointer}/x-quote"
            raise ConstraintError(
                f'`x-quote` at #{pointer} must be true, false or "shared".', pointer=pointer
            )
        _tidy(node)


def _modernised(target: Target) -> dict[str, tuple[str, Any]]:
    """Map each 2020-12 keyword that is in force to the caller's name for it and its value."""
    schema, dialect = target.schema, target.resource.dialect
    if dialect <= 7 and "$ref" in schema:
        return {"$ref": ("$ref", schema["$ref"])}
    is_tuple = isinstance(schema.get("items"), list) and "prefixItems" not in schema
    flags = {bound: flag for flag, bound in _BOUND_OF_FLAG.items() if schema.get(flag) is True}
    found: dict[str, tuple[str, Any]] = {}
    for name, value in schema.items():
        known = KEYWORDS.get(name)
        if not (known and known.since <= dialect <= known.until and dialects.NEEDS.get(name, name) in schema):
            continue
        if name == "items" and is_tuple and dialect != 2020:
            found |= {"prefixItems": (name, value)} if value else {}
        elif name == "additionalItems":
            found |= {"items": (name, value)} if is_tuple else {}
        elif name == "dependencies":
            found |= _dependencies(schema, joined(target.pointer, name))
        elif not (name in _BOUND_OF_FLAG and isinstance(value, bool) and dialect in (4, UNDECLARED)):
            found[flags.get(name, name)] = (name, value)
    return found


def _dependencies(schema: dict[str, Any], pointer: str) -> dict[str, tuple[str, Any]]:
    dialects.check(schema["dependencies"], KEYWORDS["dependencies"].value, pointer)
    found: dict[str, tuple[str, Any]] = {}
    for key, value in schema["dependencies"].items():
        keyword = "dependentRequired" if isinstance(value, list) else "dependentSchemas"
        if keyword in schema:
            raise schema_error(pointer, f"use either `dependencies` or `{keyword}` in one schema.")
        found.setdefault(keyword, ("dependencies", {}))[1][key] = value
    return found


def _tidy(node: Node) -> None:
    keywords = node.keywords
    if isinstance(keywords.get("type"), str):
        keywords["type"] = [keywords["type"]]
    dialects.check_types(keywords.get("type", []), f"{node.pointer}/type")
    for keyword, values in _ASSERTING.items():
        if keyword in keywords and keywords[keyword] not in values:
            del keywords[keyword]
    if "pattern" in keywords:
        _check_pattern(keywords["pattern"], f"{node.pointer}/pattern")
    for pattern, child in keywords.get("patternProperties", {}).items():
        _check_pattern(pattern, child.pointer)


def _check_pattern(pattern: str, pointer: str) -> None:
    try:
        regex.language(pattern, search=True)
    except ConstraintError as error:
        raise schema_error(pointer, error.message) from None


def _check_chains(nodes: list[Node]) -> None:
    applied = {
        node: [child for keyword, child in node.edges() if keyword in IN_PLACE]
        for node in nodes
        if not IN_PLACE.isdisjoint(node.keywords)
    }
    try:
        order = list(TopologicalSorter(applied).static_order())
    except CycleError as error:
        holder = next(node for node in error.args[1] if "$ref" in node.keywords)
        raise schema_error(
            holder.place("$ref")[1],
            "no value can satisfy the schema, because this reference leads back to itself without going "
            "into a property or an item.",
        ) from None
    lengths: dict[Node, int] = {}
    for node in order:
        lengths[node] = 1 + max((lengths[child] for child in applied.get(node, ())), default=-1)
        if lengths[node] > MAX_CHAIN:
            raise schema_error(
                node.pointer, f"more than {MAX_CHAIN} references and applicators follow one another."
            )
