"""Turns a whole constraint into one grammar expression."""

from collections.abc import Collection

from socore.backend import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    JsonSchema,
    Literal,
    Regex,
    Repeat,
)
from socore.backend.rules import (
    NOTHING,
    UNICODE,
    Expression,
    characters,
    either,
    read_pattern,
    series,
    shared,
    times,
    without,
)

from ..markers import forbidden_endings
from .values import Values


def spell(
    constraint: Constraint, *, max_whitespace: int | None = None, max_items: int | None = None
) -> Expression:
    """Return the expression for a constraint in which `unspellable` finds nothing.

    `max_whitespace` lowers each schema's own limit. `max_items` is for arrays that have none.
    """
    endings = forbidden_endings(constraint)

    def expression(node: Constraint) -> Expression:
        match node:
            case JsonSchema(schema):
                return shared(Values(node, max_whitespace, max_items).of(schema))
            case Regex(pattern):
                return read_pattern(pattern)
            case Literal(text):
                return text
            case FreeText(markers):
                return _free_text(markers, endings[node])
            case Concat(parts):
                return series(*map(expression, parts))
            case Choice(options):
                return either(*map(expression, options))
            case Repeat(part, least, most):
                return times(expression(part), least, most)
        return node

    try:
        whole = expression(constraint)
    except RecursionError:
        raise ValueError("the constraint is nested too deeply") from None
    if whole is NOTHING:
        raise ValueError("nothing satisfies the constraint")
    return whole


def _free_text(markers: Collection[str], endings: Collection[str]) -> Expression:
    """Build the automaton whose state is how much of a marker was just seen, and fold it into one state."""
    states = sorted({""} | {marker[:cut] for marker in markers for cut in range(len(marker))}, key=len)
    edges: dict[str, dict[str | None, Expression]] = {}  # a target of None is the end of the text
    for state in states:
        ways = edges[state] = {} if state.endswith(tuple(endings)) else {None: ""}
        onward = sorted({m[cut] for m in markers for cut in range(len(m)) if state.endswith(m[:cut])})
        ways[""] = characters(without(UNICODE, ((ord(char), ord(char)) for char in onward)))
        for char in onward:
            if not (state + char).endswith(tuple(markers)):
                reached = max(filter((state + char).endswith, states), key=len)
                ways[reached] = either(ways.get(reached, NOTHING), char)
    for state in reversed(states[1:]):
        ways = edges.pop(state)
        loop = times(ways.pop(state, NOTHING))
        for source in edges.values():
            if state in source:
                arrival = series(source.pop(state), loop)
                for target, way in ways.items():
                    source[target] = either(source.get(target, NOTHING), series(arrival, way))
    return shared(series(times(edges[""][""]), edges[""][None]))
