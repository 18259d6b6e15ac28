"""Resolve the negations in a term's shapes, and detect terms that no value satisfies."""

from collections.abc import Iterable
from typing import Any

from attrs import astuple, evolve, filters
from jsonschema_rs import Validator

from socore._constraints.analysis.schema.expansion import MAX_ALTERNATIVES, CircularError, Expander
from socore._constraints.analysis.schema.node import (
    Clause,
    Node,
    Term,
    identity,
    is_false,
    schema_error,
    simplified,
)
from socore._constraints.analysis.schema.shapes import EVERY, Arrays, Numbers, Objects, Shape
from socore._constraints.analysis.schema.validation import validator_of
from socore._constraints.analysis.schema.violations import InexpressibleError, violations

MAX_DEPTH = 5
"""How far into properties and items a proof of emptiness looks."""
EFFORT = 40_000
EFFORT_PER_NODE = 10
"""Operations on shapes, after which logic is left to the checks. At four times that the schema is refused."""


class Solver:
    def __init__(self, node_count: int) -> None:
        self.expander = Expander(self.is_possible, self.afford)
        self._budget = EFFORT + EFFORT_PER_NODE * node_count
        self._spent = 0
        self._shapes: dict[Term, list[Shape]] = {}
        self._empty: dict[Term, bool] = {}
        self._asked: set[Term] = set()
        self._negations: dict[tuple[Node, Clause], Node] = {}
        self._validators: dict[tuple[Term, bool], Validator] = {}

    def afford(self, effort: int) -> bool:
        """Count work that is about to be done, and say whether optional work is still within budget."""
        if self._spent + effort <= self._budget:
            self._spent += effort
            return True
        self._spent += 1
        if self._spent > 4 * self._budget:
            raise schema_error("", "merging its allOf, anyOf, oneOf and $ref keywords gives too many cases.")
        return False

    def shapes(self, term: Term) -> list[Shape]:
        if term not in self._shapes:
            union = self.expander.expand_term(term)
            self._shapes[term] = self.solve(term, (shape for shapes in union.values() for shape in shapes))
        return self._shapes[term]

    def solve(self, term: Term, shapes: Iterable[Shape]) -> list[Shape]:
        """Apply the negations of some of the term's shapes, and drop the listed values that it rejects."""
        solved = []
        for shape in shapes:
            self.afford(1)
            for piece in self._excluded(shape) if shape.values is None else [shape]:
                if sifted := self._sifted(term, _enumerated(piece)):
                    solved.append(sifted)
        return solved

    def accepts(self, term: Term, value: Any) -> bool:
        key = (term, not isinstance(value, dict | list))
        if key not in self._validators:
            self._validators[key] = validator_of(term, scalars_only=key[1])
        return self._validators[key].is_valid(value)

    def negation(self, node: Node, origin: Clause) -> Node:
        if node.keywords.keys() == {"not"}:
            return node.under("not")[0]
        return self._negations.setdefault((node, origin), Node(node.pointer, {"not": node}, made_for=origin))

    def is_empty(self, term: Term) -> bool:
        """Whether it can be shown cheaply that no value satisfies the term."""
        term = simplified(term)
        if term not in self._empty:
            if term in self._asked or len(self._asked) >= MAX_DEPTH or is_false(term):
                return is_false(term)
            self._asked.add(term)
            try:
                self._empty[term] = not any(map(self.is_possible, self.shapes(term)))
            except CircularError:
                return False
            finally:
                self._asked.remove(term)
        return self._empty[term]

    def is_possible(self, shape: Shape) -> bool:
        """False if the shape requires a part that is known to be empty."""
        if isinstance(shape, Objects):
            return not any(self.is_empty(shape.member(key)) for key in shape.required)
        return not (isinstance(shape, Arrays) and any(map(self.is_empty, shape.required_terms())))

    def _sifted(self, term: Term, shape: Shape) -> Shape | None:
        """Keep the listed values that the whole term accepts. Nothing else then needs enforcing."""
        if shape.values is None:
            return shape
        values = shape.values
        if isinstance(shape, Numbers) and shape.step == 1:
            values = {key: int(value) for key, value in values.items() if value == int(value)}
            shape = evolve(shape, step=None)
        if _constraints(shape) != _constraints(EVERY[shape.kind]):
            values = {key: value for key, value in values.items() if self.accepts(term, value)}
        if not values:
            return None
        return evolve(EVERY[shape.kind], values=values, sources=shape.sources, cuts=shape.cuts)

    def _excluded(self, shape: Shape) -> list[Shape]:
        if not shape.exclusions:
            return [shape]
        pieces = [evolve(shape, exclusions=())]
        for exclusion in shape.exclusions:
            origin = exclusion.holder.origin(exclusion.keyword, shape.kind)
            try:
                pieces = self._without(pieces, shape.kind, exclusion.nodes(), origin)
            except InexpressibleError:
                pieces = [piece.loosened(origin) for piece in pieces]
        return pieces

    def _without(self, pieces: list[Shape], kind: str, nodes: list[Node], origin: Clause) -> list[Shape]:
        for node in nodes:
            for other in self.expander.expand(node).get(kind, ()):
                if not self.afford(len(pieces)):
                    raise InexpressibleError
                before = len(pieces)
                pieces = [part for piece in pieces for part in self._minus(piece, other, origin)]
                if len(pieces) > max(before, MAX_ALTERNATIVES):
                    raise InexpressibleError
        return pieces

    def _minus(self, shape: Shape, other: Shape, origin: Clause) -> list[Shape]:
        if self._are_disjoint(shape, other):
            return [shape]
        try:
            ways = list(violations(shape, other, origin, self))
        except InexpressibleError:
            return [shape.loosened(origin)]
        # A value also escapes `other` by satisfying something that `other` excludes.
        for exclusion in other.exclusions:
            ways += (
                way for node in exclusion.nodes() for way in self.expander.expand(node).get(shape.kind, ())
            )
        if not self.afford(len(ways)):
            raise InexpressibleError
        cut = evolve(shape, cuts=shape.cuts | {origin})
        met = [piece for way in ways if (piece := cut.meet(way)) and self.is_possible(piece)]
        return [part for piece in met for part in self._excluded(piece)]

    def _are_disjoint(self, first: Shape, second: Shape) -> bool:
        if isinstance(first, Objects) and isinstance(second, Objects):
            keys = dict.fromkeys(first.required + second.required)
            return any(self.is_empty(first.member(key) + second.member(key)) for key in keys)
        common = first.meet(second)
        return common is None or not self.is_possible(common)


def _constraints(shape: Shape) -> tuple[Any, ...]:
    return astuple(shape, recurse=False, filter=filters.exclude("values", "sources", "cuts"))


def _enumerated(shape: Shape) -> Shape:
    """List the values of an inexact shape if they are few, so that each can be validated."""
    candidates = shape.candidates() if shape.loose else None
    return (
        shape if candidates is None else evolve(shape, values={identity(each): each for each in candidates})
    )
