"""The forms of arrays: `contains` and `uniqueItems` become lists of positions where those are few."""

import math
from collections.abc import Callable, Hashable
from itertools import combinations, permutations
from typing import Any

from attrs import evolve

from socore._constraints.analysis.schema.expansion import MAX_ALTERNATIVES
from socore._constraints.analysis.schema.forms import ANY, Form, Place
from socore._constraints.analysis.schema.node import Node, Term, identity
from socore._constraints.analysis.schema.scalars import counts
from socore._constraints.analysis.schema.shapes import Arrays, Contains
from socore._constraints.analysis.schema.solver import Solver

CONTAINS_WINDOW = 5
"""With objects closed, the items that `contains` counts are written within this many of the first."""
MAX_WINDOW = 20
MAX_UNIQUE_VALUES = 4


def array_forms(shape: Arrays, solver: Solver, place: Callable[[Term], Place], *, narrow: bool) -> list[Form]:
    shapes = [evolve(shape, contains=()) if shape.contains else shape]
    for contains in shape.contains:
        placed = [part for each in shapes for part in _placed(each, contains, solver, narrow)]
        shapes = placed if len(placed) <= MAX_ALTERNATIVES else [e.loosened(contains.origin) for e in shapes]
    return [
        _form(part, place)
        for each in shapes
        for part in _distinct(each, solver)
        if not part.is_contradictory()
    ]


def _form(shape: Arrays, place: Callable[[Term], Place]) -> Form:
    keywords: dict[str, Any] = {"type": "array"}
    if prefix := shape.prefix[: int(min(shape.most, len(shape.prefix)))]:
        keywords["prefixItems"] = [place(term) for term in prefix]
    if shape.most > len(prefix) and place(shape.items) is not ANY:
        keywords["items"] = place(shape.items)
    return Form(keywords | counts(shape, "Items"), shape)


def _placed(shape: Arrays, contains: Contains, solver: Solver, narrow: bool) -> list[Arrays]:
    """Return a shape for each choice of the positions at which the counted items stand."""
    node, least, most, origin = contains
    shape = evolve(shape, least=max(shape.least, least), cuts=shape.cuts | {origin})
    limited = most < shape.most
    failing = solver.negation(node, origin)
    if solver.is_empty((node,)):
        return [] if least else [shape]
    if not limited and (least == 0 or (not shape.prefix and solver.is_empty((*shape.items, failing)))):
        return [shape]
    reach = shape.most if shape.most <= MAX_WINDOW else len(shape.prefix) + max(CONTAINS_WINDOW, least)
    window = 0 if most == 0 else int(min(shape.most, reach))
    sizes = range(least, int(min(most, window)) + 1 if limited else least + 1)
    complete = most == 0 or window == shape.most
    if not (complete or narrow) or window > MAX_WINDOW:
        return [shape.loosened(origin)]
    if sum(math.comb(window, size) for size in sizes) > MAX_ALTERNATIVES:
        return [shape.loosened(origin)]
    other = (failing,) if limited else ()
    choices = (chosen for size in sizes for chosen in combinations(range(window), size))
    placed = (shape.meet(_at(chosen, (node,), other)) for chosen in choices)
    return [each for each in placed if each and solver.is_possible(each)]


def _at(positions: tuple[int, ...], there: Term, elsewhere: Term) -> Arrays:
    length = max(positions, default=-1) + 1
    prefix = tuple(there if index in positions else elsewhere for index in range(length))
    return Arrays(least=length, prefix=prefix, items=elsewhere)


def _distinct(shape: Arrays, solver: Solver) -> list[Arrays]:
    if not shape.unique or shape.most <= 1:
        return [shape]
    values = _few_values(shape, solver)
    if values is not None:
        shape = evolve(shape, most=min(shape.most, len(values)))
    if values is None or len(values) > MAX_UNIQUE_VALUES:
        return [shape.loosened(*shape.origins("uniqueItems"))]
    # A shorter array is the beginning of one of the longest.
    pointer = next(iter(shape.sources)).pointer
    constants = [Node(pointer, {"const": value}) for value in values]
    cuts = shape.cuts.union(shape.origins("uniqueItems"))
    return [
        evolve(shape, cuts=cuts, prefix=tuple((*shape.item(n), each) for n, each in enumerate(order)))
        for order in permutations(constants, int(shape.most))
    ]


def _few_values(shape: Arrays, solver: Solver) -> list[Any] | None:
    """Return every value that an item may have, if they can be listed."""
    values: dict[Hashable, Any] = {}
    for term in (*shape.prefix, shape.items) if shape.most > len(shape.prefix) else shape.prefix:
        for each in solver.shapes(term):
            listed = each.candidates()
            if listed is None:
                return None
            values.update((identity(value), value) for value in listed)
    return list(values.values())
