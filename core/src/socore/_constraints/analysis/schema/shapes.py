"""Shapes: sets of values of one kind, described without any logic. A schema is a union of shapes.

A shape may hold more values than it should, never fewer. It then names, in `loose`, the keywords that
have to be checked on the text.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

from attrs import evolve, field, frozen

from socore._constraints.analysis import regex
from socore._constraints.analysis.regex import automaton
from socore._constraints.analysis.schema import formats
from socore._constraints.analysis.schema.node import Clause, Node, Term, is_false
from socore._regex.tree import ANY, Expr, both, length_range, repeat

MAX_CANDIDATES = 256
"""The longest range of integers that is ever listed."""


@frozen(eq=False)
class Exclusion:
    """Nodes that a value must not satisfy. They are applied last, when the rest of a shape is known."""

    holder: Node
    keyword: str
    spared: Node | None = None
    """The branch of a `oneOf` that the shape came from."""

    def nodes(self) -> list[Node]:
        return [node for node in self.holder.under(self.keyword) if node is not self.spared]


@frozen(eq=False, kw_only=True)
class Shape:
    """The base of all shapes. Nulls and booleans need no subclass."""

    kind: str
    values: Mapping[Hashable, Any] | None = None
    """The only candidates, by their identity. The other fields may rule some out."""
    least: int = 0
    most: float = math.inf
    """With `least`, how many characters, items or keys a value has."""
    exclusions: tuple[Exclusion, ...] = ()
    sources: frozenset[Node] = frozenset()
    """The nodes whose own keywords went into it."""
    cuts: frozenset[Clause] = frozenset()
    """The keywords that were rewritten into it."""
    loose: frozenset[Clause] = frozenset()

    def meet(self, other: Self) -> Self | None:
        """Return the intersection, or None if it is plainly empty."""
        values = self.values if other.values is None else other.values
        if self.values is not None and other.values is not None:
            values = {key: value for key, value in self.values.items() if key in other.values}
            if not values:
                return None
        shape = type(self)(
            kind=self.kind,
            values=values,
            least=max(self.least, other.least),
            most=min(self.most, other.most),
            exclusions=_union(self.exclusions, other.exclusions),
            sources=self.sources | other.sources,
            cuts=self.cuts | other.cuts,
            loose=self.loose | other.loose,
            **self._merged(other),
        )
        return None if shape.is_contradictory() else shape

    def _merged(self, other: Self) -> dict[str, Any]:
        return {}

    def is_contradictory(self) -> bool:
        return self.least > self.most

    def candidates(self) -> list[Any] | None:
        """Return a short list that includes all of the shape's values, if there is one."""
        if self.values is not None:
            return list(self.values.values())
        return [True, False] if self.kind == "boolean" else [None] if self.kind == "null" else None

    def loosened(self, *origins: Clause) -> Self:
        return evolve(self, loose=self.loose.union(origins))

    def origins(self, *keywords: str) -> list[Clause]:
        return [node.origin(k, self.kind) for node in self.sources for k in keywords if k in node.keywords]


class Bound(NamedTuple):
    value: float
    exclusive: bool = False


_NO_LOW, _NO_HIGH = Bound(-math.inf), Bound(math.inf)


@frozen(eq=False, kw_only=True)
class Numbers(Shape):
    kind: str = "number"
    low: Bound = _NO_LOW
    high: Bound = _NO_HIGH
    step: Fraction | None = None
    """Every value is a multiple of it. Integers have a step of 1."""

    def _merged(self, other: Self) -> dict[str, Any]:
        return {
            "low": max(self.low, other.low),
            "high": min(self.high, other.high, key=lambda bound: (bound.value, not bound.exclusive)),
            "step": common_multiple(self.step, other.step),
        }

    def multiples(self) -> tuple[float, float]:
        """Return the first and the last multiplier of `step` that lie within the bounds."""
        step = self.step or Fraction(1)
        return _first_multiple(self.low, step), -_first_multiple(Bound(-self.high[0], self.high[1]), step)

    def candidates(self) -> list[Any] | None:
        if self.values is not None:
            return list(self.values.values())
        first, last = self.multiples()
        if not (self.step and self.step.denominator == 1 and last < first + MAX_CANDIDATES):
            return None
        return [multiplier * int(self.step) for multiplier in range(int(first), int(last) + 1)]

    def is_contradictory(self) -> bool:
        if self.step:
            first, last = self.multiples()
            return first > last
        open_ended = self.low.exclusive or self.high.exclusive
        return self.low.value > self.high.value or (self.low.value == self.high.value and open_ended)


def decimal(number: float) -> Fraction:
    """Read a number as its author wrote it: 0.1 is a tenth."""
    return Fraction(repr(number) if isinstance(number, float) else number)


def common_multiple(first: Fraction | None, second: Fraction | None) -> Fraction | None:
    if not first or not second:
        return first or second
    return Fraction(
        math.lcm(first.numerator, second.numerator), math.gcd(first.denominator, second.denominator)
    )


def _first_multiple(low: Bound, step: Fraction) -> float:
    if low.value == -math.inf:
        return low.value
    ratio = decimal(low.value) / step
    return math.floor(ratio) + 1 if low.exclusive else math.ceil(ratio)


@frozen(eq=False, kw_only=True)
class Strings(Shape):
    kind: str = "string"
    patterns: tuple[Expr, ...] = ()
    formats: tuple[str, ...] = ()

    def _merged(self, other: Self) -> dict[str, Any]:
        return {
            "patterns": _union(self.patterns, other.patterns),
            "formats": _union(self.formats, other.formats),
        }

    def is_contradictory(self) -> bool:
        if self.least > self.most:
            return True
        if self.values is not None or not (self.patterns or self.formats):
            return False
        texts = both(*self.patterns, *(formats.tree(formats.FORMATS[name].outline) for name in self.formats))
        shortest, longest = length_range(texts)
        if shortest < self.least and self.most < longest:  # The lengths may fall in a gap, as 3 in (aa)+.
            texts = both(texts, repeat(ANY, self.least, int(self.most)))
        return shortest > self.most or longest < self.least or automaton.is_empty(texts)


class Contains(NamedTuple):
    node: Node
    least: int
    most: float
    origin: Clause


@frozen(eq=False, kw_only=True)
class Arrays(Shape):
    kind: str = "array"
    prefix: tuple[Term, ...] = ()
    items: Term = ()
    unique: bool = False
    contains: tuple[Contains, ...] = ()

    def item(self, index: int) -> Term:
        return self.prefix[index] if index < len(self.prefix) else self.items

    def required_terms(self) -> list[Term]:
        return [self.item(index) for index in range(min(self.least, len(self.prefix) + 1))]

    def _merged(self, other: Self) -> dict[str, Any]:
        length = max(len(self.prefix), len(other.prefix))
        return {
            "prefix": tuple(_union(self.item(index), other.item(index)) for index in range(length)),
            "items": _union(self.items, other.items),
            "unique": self.unique or other.unique,
            "contains": _union(self.contains, other.contains),
        }

    def is_contradictory(self) -> bool:
        return self.least > self.most or any(each.least > min(each.most, self.most) for each in self.contains)


@frozen(eq=False)
class KeyRule:
    """One schema's `patternProperties` and `additionalProperties`."""

    named: frozenset[str]
    patterns: Mapping[str, Node]
    other: Node | None

    def term(self, key: str) -> Term:
        matched = [node for text, node in self.patterns.items() if regex.matches(text, key, search=True)]
        return tuple(matched) if matched or key in self.named or not self.other else (self.other,)

    @cached_property
    def any_unlisted(self) -> Term:
        """The union of what unlisted keys may hold. It is built once, so that recursive schemas end."""
        if not self.other:
            return ()
        return (Node(self.other.pointer, {"anyOf": [*self.patterns.values(), self.other]}),)

    @property
    def forbids_others(self) -> bool:
        return self.other is not None and is_false((self.other,))


@frozen(eq=False, kw_only=True)
class Objects(Shape):
    kind: str = "object"
    properties: Mapping[str, Term] = field(factory=dict)
    required: tuple[str, ...] = ()
    declared: tuple[str, ...] | None = None
    """The keys that `properties` keywords list, in their order. None if there is no such keyword."""
    rules: tuple[KeyRule, ...] = ()
    names: Term = ()

    def listed(self) -> list[str]:
        """Return the keys that the shape names, in the order in which they are written."""
        return list(dict.fromkeys((*(self.declared or ()), *self.required, *self.properties)))

    def member(self, key: str) -> Term:
        term = self.properties.get(key, ())
        for rule in self.rules:
            term += rule.term(key)
        return term

    @property
    def is_finite(self) -> bool:
        """Whether it can have no keys but the listed ones."""
        return any(rule.forbids_others and not rule.patterns for rule in self.rules)

    def _merged(self, other: Self) -> dict[str, Any]:
        properties = dict(self.properties)
        for key, term in other.properties.items():
            properties[key] = _union(properties.get(key, ()), term)
        declared = self.declared if other.declared is None else _union(self.declared or (), other.declared)
        return {
            "properties": properties,
            "required": _union(self.required, other.required),
            "declared": declared,
            "rules": _union(self.rules, other.rules),
            "names": _union(self.names, other.names),
        }

    def is_contradictory(self) -> bool:
        if max(self.least, len(self.required)) > self.most:
            return True
        if (
            self.least
            and self.is_finite
            and self.least > sum(not is_false(self.member(k)) for k in self.listed())
        ):
            return True
        return any(is_false(self.member(key)) for key in self.required)


def _union(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(first + second)) if first and second else first or second


EVERY: dict[str, Shape] = {
    shape.kind: shape
    for shape in (Objects(), Arrays(), Strings(), Numbers(), Shape(kind="boolean"), Shape(kind="null"))
}
"""For each kind, the shape of all its values."""
