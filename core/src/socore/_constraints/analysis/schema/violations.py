"""The ways in which a value can fall outside a shape: De Morgan's law, one constraint at a time."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Protocol, cast

from socore._constraints.analysis.schema import formats
from socore._constraints.analysis.schema.node import FALSE, Clause, Node, Term, identity, is_false, simplified
from socore._constraints.analysis.schema.shapes import (
    Arrays,
    Bound,
    Contains,
    Numbers,
    Objects,
    Shape,
    Strings,
)
from socore._regex.tree import alt, complement, literal


class InexpressibleError(Exception):
    """No shape describes the values that break some constraint."""


class Reasoner(Protocol):
    def is_empty(self, term: Term) -> bool: ...

    def negation(self, node: Node, origin: Clause) -> Node: ...


def violations(within: Shape, of: Shape, origin: Clause, reasoner: Reasoner) -> Iterator[Shape]:
    """Yield shapes that together hold just those values of `within` that break a constraint of `of`."""
    if not of.loose <= within.loose:
        raise InexpressibleError
    if of.values is not None:
        yield from _other_values(of)
    if of.least > within.least:
        yield type(of)(kind=of.kind, most=of.least - 1)
    if of.most < within.most:
        yield type(of)(kind=of.kind, least=int(of.most) + 1)
    match of:
        case Numbers():
            yield from _numbers(cast(Numbers, within), of)
        case Strings():
            yield from _strings(cast(Strings, within), of)
        case Arrays():
            yield from _arrays(cast(Arrays, within), of, origin, reasoner)
        case Objects():
            yield from _objects(cast(Objects, within), of, origin, reasoner)


def _other_values(shape: Shape) -> Iterator[Shape]:
    values = list((shape.values or {}).values())
    match shape.kind:
        case "boolean":
            others = [truth for truth in (True, False) if truth not in values]
            yield from (Shape(kind="boolean", values={identity(truth): truth}) for truth in others)
        case "number":
            for low, high in pairwise([-math.inf, *sorted(values), math.inf]):
                yield Numbers(low=Bound(low, low != -math.inf), high=Bound(high, high != math.inf))
        case "string":
            yield Strings(patterns=(complement(alt(*map(literal, values))),))
        case "array" | "object" if values in ([[]], [{}]):
            yield type(shape)(kind=shape.kind, least=1)
        case "array" | "object":
            raise InexpressibleError


def _numbers(within: Numbers, of: Numbers) -> Iterator[Shape]:
    if of.step and (not within.step or within.step % of.step):
        raise InexpressibleError
    if of.low.value != -math.inf:
        yield Numbers(high=Bound(of.low.value, not of.low.exclusive))
    if of.high.value != math.inf:
        yield Numbers(low=Bound(of.high.value, not of.high.exclusive))


def _strings(within: Strings, of: Strings) -> Iterator[Shape]:
    extra = [formats.FORMATS[name] for name in of.formats if name not in within.formats]
    if not all(each.exact for each in extra):
        raise InexpressibleError
    for pattern in (*of.patterns, *(formats.tree(each.outline) for each in extra)):
        if pattern not in within.patterns:
            yield Strings(patterns=(complement(pattern),))


def _breaking(own: Term, other: Term, origin: Clause, reasoner: Reasoner) -> list[Term]:
    """Return what to add to `own`, in each of the ways that a value of it can fail `other`."""
    own = simplified(own)
    extra = tuple(node for node in simplified(other) if node not in own)
    if not extra or is_false(own):
        return []
    if reasoner.is_empty(own + extra):
        return [()]
    negations = [(reasoner.negation(node, origin),) for node in extra]
    return [term for term in negations if not reasoner.is_empty(own + term)]


def _arrays(within: Arrays, of: Arrays, origin: Clause, reasoner: Reasoner) -> Iterator[Shape]:
    if of.unique and not within.unique and within.most > 1:
        raise InexpressibleError
    length = max(len(within.prefix), len(of.prefix))
    for index in range(length):
        for term in _breaking(within.item(index), of.item(index), origin, reasoner):
            yield Arrays(least=index + 1, prefix=((),) * index + (term,))
    for term in _breaking(within.items, of.items, origin, reasoner) if within.most > length else ():
        if term and length:
            raise InexpressibleError
        yield Arrays(least=length + 1, contains=tuple(Contains(node, 1, math.inf, origin) for node in term))
    for node, least, most, _ in of.contains:
        if least == 1:
            yield Arrays(items=(reasoner.negation(node, origin),))
        elif least:
            yield Arrays(contains=(Contains(node, 0, least - 1, origin),))
        if most != math.inf:
            yield Arrays(contains=(Contains(node, int(most) + 1, math.inf, origin),))


def _objects(within: Objects, of: Objects, origin: Clause, reasoner: Reasoner) -> Iterator[Shape]:
    rules = [rule for rule in of.rules if rule not in within.rules]
    nodes = [node for rule in rules for node in (*rule.patterns.values(), rule.other) if node]
    if (simplified(tuple(nodes)) and not within.is_finite) or not set(of.names) <= set(within.names):
        raise InexpressibleError
    for key in of.required:
        if key not in within.required:
            yield Objects(properties={key: (FALSE,)})
    for key in dict.fromkeys((*within.listed(), *of.listed())):
        for term in _breaking(within.member(key), of.member(key), origin, reasoner):
            yield Objects(required=(key,), properties={key: term})
