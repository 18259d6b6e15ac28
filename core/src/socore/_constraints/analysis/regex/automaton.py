"""Finite automata, for deciding emptiness and for working `Both` and `Not` out of a tree.

An automaton can be exponentially larger than its tree, so each function gives up at a fixed effort.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import pairwise
from typing import TypeAlias, TypeVar

from socore._regex.tree import (
    EMPTY,
    LAST_CHARACTER,
    NOTHING,
    Alt,
    Both,
    Chars,
    Expr,
    Not,
    Repeat,
    Seq,
    alt,
    both,
    chars,
    children,
    complement,
    descendants,
    nullable,
    repeat,
    seq,
)

MAX_STEPS = 20_000
"""Derivatives of subtrees that one automaton may take."""
MAX_SIZE = 2_000
"""Character sets in a tree that is read off an automaton."""

_State = TypeVar("_State")
_Moves: TypeAlias = list[list[int]]
"""For each state and each letter, the next state. State 0 is the start."""


class _TooLargeError(Exception):
    pass


@lru_cache(maxsize=512)
def is_empty(expr: Expr) -> bool:
    """Whether `expr` is known to match no text."""
    if is_plain(expr):
        return expr == NOTHING
    try:
        return not any(_explore(_letters(expr), expr, _Derivatives().after, nullable, True)[1])
    except _TooLargeError:
        return False


@lru_cache(maxsize=512)
def plain(expr: Expr) -> Expr | None:
    """Return a tree with the same texts and without `Both` or `Not`, or None if it would be too large."""
    if is_plain(expr):
        return expr
    if isinstance(expr, Both | Not):
        start: Expr = expr
        return explored(expr, start, _Derivatives().after, nullable)
    parts = [part for child in children(expr) if (part := plain(child)) is not None]
    if len(parts) < len(children(expr)):
        return None
    if isinstance(expr, Repeat):
        return repeat(parts[0], expr.min, expr.max)
    return seq(*parts) if isinstance(expr, Seq) else alt(*parts)


def may_begin(expr: Expr, text: str) -> bool:
    """Whether some text of a plain tree may begin with `text`."""
    try:
        return reduce(_Derivatives().after, map(ord, text), expr) != NOTHING
    except _TooLargeError:
        return True


def explored(
    expr: Expr, start: _State, after: Callable[[_State, int], _State], accepts: Callable[[_State], bool]
) -> Expr | None:
    """Return a plain tree for an automaton over the character sets of `expr`, or None if it is too large."""
    try:
        letters = _letters(expr)
        return _read_off(*_minimised(*_explore(letters, start, after, accepts, False)), letters)
    except _TooLargeError:
        return None


def is_plain(expr: Expr) -> bool:
    return not any(isinstance(each, Both | Not) for each in descendants(expr))


class _Derivatives:
    """The moves of an automaton whose states are Brzozowski derivatives."""

    def __init__(self) -> None:
        self.known: dict[tuple[Expr, int], Expr] = {}

    def after(self, expr: Expr, code: int) -> Expr:
        if isinstance(expr, Chars):
            return EMPTY if code in expr else NOTHING
        if (expr, code) not in self.known:
            if len(self.known) >= MAX_STEPS:
                raise _TooLargeError
            self.known[expr, code] = self.derive(expr, code)
        return self.known[expr, code]

    def derive(self, expr: Expr, code: int) -> Expr:
        match expr:
            case Seq(parts):
                options = []
                for index, part in enumerate(parts):
                    if (head := self.after(part, code)) != NOTHING:
                        options.append(seq(head, Seq(parts[index + 1 :])))
                    if not nullable(part):
                        break
                return alt(*options)
            case Alt(choices):
                return alt(*(self.after(choice, code) for choice in choices))
            case Repeat(body, least, most):
                return seq(self.after(body, code), repeat(body, max(least - 1, 0), most and most - 1))
            case Both(parts):
                return both(*(self.after(part, code) for part in parts))
            case Not(body):
                return complement(self.after(body, code))
        raise ValueError(f"{type(expr).__name__} is not regular")


def _explore(
    letters: list[Chars],
    start: _State,
    after: Callable[[_State, int], _State],
    accepts: Callable[[_State], bool],
    until_accepting: bool,
) -> tuple[_Moves, list[bool]]:
    states, numbers = [start], {start: 0}
    moves: _Moves = []
    accepting = []
    for state in states:
        accepting.append(accepts(state))
        if until_accepting and accepting[-1]:
            break
        if len(moves) * len(letters) > MAX_STEPS:
            raise _TooLargeError
        targets = [after(state, letter.ranges[0][0]) for letter in letters]
        for target in targets:
            if numbers.setdefault(target, len(states)) == len(states):
                states.append(target)
        moves.append([numbers[target] for target in targets])
    return moves, accepting


def _letters(expr: Expr) -> list[Chars]:
    """Split all characters into the fewest classes that no set in `expr` tells apart."""
    sets = [each for each in descendants(expr) if isinstance(each, Chars)]
    edges = {edge for each in sets for low, high in each.ranges for edge in (low, high + 1)}
    if len(edges) * len(sets) > 10 * MAX_STEPS:
        raise _TooLargeError
    spans = defaultdict(list)
    for low, following in pairwise(sorted(edges | {0, LAST_CHARACTER + 1})):
        for span in chars([(low, following - 1)]).ranges:
            spans[tuple(span[0] in each for each in sets)].append(span)
    return [chars(each) for each in spans.values()]


def _minimised(moves: _Moves, accepting: list[bool]) -> tuple[_Moves, list[bool]]:
    blocks, count = [int(accepts) for accepts in accepting], 0
    for _ in range(max(100 * MAX_STEPS // (len(moves) * len(moves[0])), 1)):
        numbers: dict[tuple[int, ...], int] = {}
        blocks = [
            numbers.setdefault((blocks[state], *map(blocks.__getitem__, row)), len(numbers))
            for state, row in enumerate(moves)
        ]
        if len(numbers) == count:
            members = {block: state for state, block in enumerate(blocks)}.values()
            return [[blocks[to] for to in moves[state]] for state in members], [accepting[s] for s in members]
        count = len(numbers)
    raise _TooLargeError


def _read_off(moves: _Moves, accepting: list[bool], letters: list[Chars]) -> Expr:
    """Remove states one by one, cheapest first, until one edge from start to end is left."""
    start, end = -1, -2
    out: dict[int, dict[int, tuple[Expr, int]]] = defaultdict(dict)  # Each edge has a tree and its size.
    into: dict[int, dict[int, None]] = defaultdict(dict)

    def add(source: int, target: int, expr: Expr, size: int) -> None:
        before, size_before = out[source].get(target, (NOTHING, 0))
        joined = alt(before, expr)
        out[source][target] = (joined, 1 if isinstance(joined, Chars) else size_before + size)
        into[target][source] = None
        if size_before + size > MAX_SIZE:
            raise _TooLargeError

    live = {state for state, row in enumerate(moves) if accepting[state] or set(row) != {state}}
    add(start, 0, EMPTY, 0)
    for state in sorted(live):
        if accepting[state]:
            add(state, end, EMPTY, 0)
        for letter, target in zip(letters, moves[state], strict=True):
            if target in live:
                add(state, target, letter, 1)
    while live:
        state = min(live, key=lambda each: (len(into[each]) * len(out[each]), -each))
        live.remove(state)
        loop, loop_size = out[state].pop(state, (NOTHING, 0))
        into[state].pop(state, None)
        for source in into.pop(state):
            head, head_size = out[source].pop(state)
            for target, (tail, tail_size) in out[state].items():
                add(source, target, seq(head, repeat(loop, 0, None), tail), head_size + loop_size + tail_size)
        for target in out.pop(state):
            del into[target][state]
    return out[start].get(end, (NOTHING, 0))[0]
