"""Find what a reference names. Only the document itself is searched: nothing is fetched or read."""

from functools import cached_property
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote, urljoin

from attrs import define, field

from socore._constraints.analysis.schema.dialects import UNDECLARED, dialect_of
from socore._constraints.analysis.schema.node import schema_error
from socore._plugins.pointer import joined, steps
from socore._plugins.subschemas import children

_DEFAULT_BASE = "https://schema.invalid/root"
_RECURSIVE = "$recursiveAnchor"
"""The 2019-09 dialect's one dynamic anchor, under a name that no other anchor can have."""

Scope: TypeAlias = frozenset[tuple[str, str]]
"""For each dynamic anchor, its pointer in the outermost resource entered so far that has it."""


@define(eq=False)
class Resource:
    """A schema with an address of its own."""

    uri: str
    pointer: str
    dialect: int
    anchors: dict[str, str] = field(factory=dict)
    dynamic_anchors: dict[str, str] = field(factory=dict)


class Target(NamedTuple):
    pointer: str
    schema: Any
    resource: Resource


class Document:
    def __init__(self, root: Any) -> None:
        self.root = Target("", root, Resource(_DEFAULT_BASE, "", dialect_of(root, "")))
        self._by_pointer = {"": self.root.resource}
        self._index()

    @cached_property
    def _by_uri(self) -> dict[str, Resource]:
        return {resource.uri: resource for resource in reversed(self._by_pointer.values())}

    def step(self, outer: Target, step: str | int, schema: Any) -> Target:
        pointer = joined(outer.pointer, step)
        return Target(pointer, schema, self._by_pointer.get(pointer, outer.resource))

    def resolve(self, holder: Target, keyword: str, scope: Scope) -> Target:
        reference = holder.schema[keyword]
        where = joined(holder.pointer, keyword)
        address, _, fragment = reference.partition("#")
        fragment = unquote(fragment)
        resource = self._by_uri.get(_absolute(holder.resource.uri, address, where))
        if resource is None:
            raise schema_error(
                where, f"{reference!r} is outside this schema, and nothing is fetched. Put it under $defs."
            )
        anchor = _RECURSIVE if keyword == "$recursiveRef" else fragment
        if keyword != "$ref" and anchor in resource.dynamic_anchors:
            found = self._at(dict(scope).get(anchor, resource.dynamic_anchors[anchor]))
        elif fragment[:1] not in ("", "/"):
            found = self._at(resource.anchors[fragment]) if fragment in resource.anchors else None
        else:
            # Generators scatter ids over a schema and still count their pointers from its root.
            found = self._at(resource.pointer + fragment) or (None if address else self._at(fragment))
        if found is None:
            raise schema_error(where, f"{reference!r} does not point to anything in this schema.")
        return found

    def _at(self, pointer: str) -> Target | None:
        target = self.root
        for step in steps(pointer):
            parent = target.schema
            if isinstance(parent, dict) and step in parent:
                target = self.step(target, step, parent[step])
            elif isinstance(parent, list) and step.isdecimal() and len(step) < 10 and int(step) < len(parent):
                target = self.step(target, int(step), parent[int(step)])
            else:
                return None
        return target

    def _index(self) -> None:
        pending = [self.root]
        while pending:
            pointer, schema, resource = pending.pop()
            if isinstance(schema, dict):
                resource = self._identify(pointer, schema, resource)
                pending += (Target(place, child, resource) for _, place, child in children(schema, pointer))

    def _identify(self, pointer: str, schema: dict[str, Any], resource: Resource) -> Resource:
        """Record the names that a schema gives itself, and return the resource that it lies in."""
        name = schema.get("id" if resource.dialect == 4 else "$id")
        if name is None and resource.dialect == UNDECLARED and str(schema.get("id")).startswith("#"):
            name = schema["id"]
        fragment = None
        if isinstance(name, str) and not (resource.dialect <= 7 and "$ref" in schema and pointer):
            address, _, fragment = name.partition("#")
            uri = _absolute(resource.uri, address, pointer)
            if not pointer:
                resource.uri = uri
            elif uri != resource.uri:
                resource = Resource(uri, pointer, dialect_of(schema, pointer, resource.dialect))
                self._by_pointer[pointer] = resource
        for anchor in (fragment, schema.get("$anchor"), schema.get("$dynamicAnchor")):
            if isinstance(anchor, str):
                resource.anchors.setdefault(anchor, pointer)
        if isinstance(anchor, str):
            resource.dynamic_anchors.setdefault(anchor, pointer)
        if schema.get(_RECURSIVE) is True and pointer == resource.pointer:
            resource.dynamic_anchors[_RECURSIVE] = pointer
        return resource


def entering(resource: Resource, scope: Scope) -> Scope:
    return frozenset((resource.dynamic_anchors | dict(scope)).items()) if resource.dynamic_anchors else scope


def _absolute(base: str, address: str, pointer: str) -> str:
    try:
        return urljoin(base, address) if address else base
    except ValueError:
        raise schema_error(pointer, f"{address[:80]!r} is not a URI.") from None
