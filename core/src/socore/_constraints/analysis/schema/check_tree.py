"""Where in a reply the checks on the text are due, so that a value is checked as soon as it closes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from attrs import define, field, frozen

from socore._constraints.analysis.schema.members import MEMBER_KEYWORDS, Members
from socore._constraints.analysis.schema.node import IN_PLACE, INSIDE, KINDS, TRUE, Clause, Node
from socore._constraints.analysis.schema.reader import Graph
from socore._constraints.analysis.schema.solver import Solver


class Check(NamedTuple):
    keyword: str
    pointer: str
    """The keyword's place in the caller's schema."""
    subschema: str
    """The place of the subschema that the value must satisfy."""
    kind: str
    """The check applies to values of this kind only. Integers are of the kind `number`."""


@define
class _Place:
    """A subschema with something to check in it or below it. Numbers stand for others."""

    members: Members
    checks: list[Check] = field(factory=list)
    also: list[tuple[str, int]] = field(factory=list)
    """Subschemas that a value of the given kind must satisfy as well."""


@frozen(eq=False, slots=False)
class CheckTree:
    """The subschemas that surely apply at one place in a reply, as far as they matter to the checks."""

    _places: list[_Place] = field(repr=False)
    _here: frozenset[int]
    _known: dict[frozenset[int], CheckTree] = field(factory=dict, repr=False)

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """What to check when the value here is complete."""
        applying = self._applying.items()
        return tuple(
            c for kind, places in applying for place in places for c in place.checks if c.kind == kind
        )

    def child(self, step: str | int) -> CheckTree | None:
        """Go to the value under a key or an index. None means that nothing there is checked."""
        places = self._applying["array" if isinstance(step, int) else "object"]
        there = frozenset(number for place in places for number in place.members.below(step))
        if there and there not in self._known:
            self._known[there] = CheckTree(self._places, there, self._known)
        return self._known.get(there)

    @cached_property
    def _applying(self) -> Mapping[str, list[_Place]]:
        return {kind: self._closure(kind) for kind in KINDS}

    def _closure(self, kind: str) -> list[_Place]:
        numbers, seen = sorted(self._here), set(self._here)
        for number in numbers:
            fresh = {other for applies, other in self._places[number].also if applies == kind} - seen
            seen |= fresh
            numbers += sorted(fresh)
        return [self._places[number] for number in numbers]


def build_check_tree(graph: Graph, loose: Iterable[Clause], solver: Solver) -> CheckTree | None:
    """Return the tree for the whole reply, or None if nothing is loose."""
    origins = sorted(loose, key=lambda origin: (origin.node.pointer, origin.keyword, origin.kind))
    if not origins:
        return None
    if graph.dynamic:  # A subschema cannot be checked apart from the way that led to it.
        keyword, pointer = origins[0].node.place(origins[0].keyword)
        checks = [Check(keyword, pointer, "", kind) for kind in KINDS]
        return CheckTree([_Place(Members(TRUE, {}), checks)], frozenset((0,)))
    kinds = _affected(graph, origins)
    numbers = {node: number for number, node in enumerate(kinds)}
    places = [_place(node, kinds, numbers, solver) for node in kinds]
    for node, keyword, kind in origins:
        if node in numbers:
            _add_check(places[numbers[node]], node, keyword, kind)
    return CheckTree(places, frozenset((numbers[graph.nodes[0]],)))


def _affected(graph: Graph, origins: list[Clause]) -> dict[Node, set[str]]:
    """For each node, the kinds of value for which its verdict rests on something loose."""
    parents = defaultdict(list)
    for node in graph.nodes:
        for keyword, child in node.edges():
            parents[child].append((node, keyword))
    root = graph.nodes[0]
    kinds: dict[Node, set[str]] = {root: set()}
    pending = [(node, kind) for node, _, kind in origins if node is root or node in parents]
    while pending:
        node, kind = pending.pop()
        if kind not in kinds.setdefault(node, set()):
            kinds[node].add(kind)
            pending += ((parent, INSIDE.get(keyword, kind)) for parent, keyword in parents[node])
    return kinds


def _place(node: Node, kinds: dict[Node, set[str]], numbers: dict[Node, int], solver: Solver) -> _Place:
    place = _Place(Members(node, numbers))
    for keyword in node.keywords:
        if keyword in MEMBER_KEYWORDS or not (keyword in IN_PLACE or keyword in INSIDE):
            continue
        children = node.under(keyword)
        for kind in sorted(
            {INSIDE.get(keyword, kind) for child in children for kind in kinds.get(child, ())}
        ):
            sure = children if keyword in ("$ref", "allOf") else _only_option(node, keyword, kind, solver)
            place.also += ((kind, numbers[child]) for child in sure if child in numbers)
            if not sure:
                _add_check(place, node, keyword, kind)
    return place


def _only_option(node: Node, keyword: str, kind: str, solver: Solver) -> list[Node]:
    """Return the branch of an `anyOf` or a `oneOf` that a value of this kind must be in, if there is one."""
    branches = node.under(keyword) if keyword in ("anyOf", "oneOf") else []
    options = [branch for branch in branches if kind in solver.expander.expand(branch)]
    return options if len(options) == 1 else []


def _add_check(place: _Place, node: Node, keyword: str, kind: str) -> None:
    check = Check(*node.place(keyword), node.pointer, kind)
    if check not in place.checks:
        place.checks.append(check)
