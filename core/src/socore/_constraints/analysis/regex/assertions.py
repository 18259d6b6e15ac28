"""Turn anchors, look-arounds and back-references into plain regular expressions.

An assertion about what follows is an intersection with the rest of the pattern, so a tree is resolved
from right to left, each part together with its continuation. What cannot be resolved is left out, which
only ever admits more texts.
"""

from collections.abc import Mapping
from typing import NamedTuple

from socore._constraints.analysis.regex import automaton
from socore._regex.tree import (
    ANY,
    ANYTHING,
    EMPTY,
    NOTHING,
    Alt,
    Anchor,
    Backreference,
    Both,
    Expr,
    Group,
    Lazy,
    Look,
    Repeat,
    Seq,
    alt,
    both,
    children,
    complement,
    descendants,
    nullable,
    repeat,
    seq,
)

MAX_COPIES = 64
"""Branches with assertions each get a copy of their continuation. This bounds the product of their counts."""


class Language(NamedTuple):
    """The texts that a pattern matches, or more than those when not `exact`."""

    expr: Expr
    exact: bool
    factors: tuple[Expr, ...] = ()
    """If one exact tree would be too large: several trees whose intersection is exact."""


class _Rest(NamedTuple):
    """What the rest of the text may be, when nothing has been read yet and when something has."""

    at_start: Expr
    later: Expr


def resolve(expr: Expr, *, search: bool) -> Language:
    """Return the whole texts that `expr` matches, or with `search` those in which it finds a match."""
    margin = ANYTHING if search else EMPTY
    if search and not _asserts(expr) and nullable(expr):
        return Language(ANYTHING, exact=True)
    factors: tuple[Expr, ...] = ()
    for look_ahead in (True, False):
        resolver = _Resolver(descendants(expr), look_ahead=look_ahead)
        whole = resolver.before(margin, resolver.before(expr, _Rest(margin, margin))).at_start
        if (result := automaton.plain(whole)) is not None:
            return Language(result, resolver.exact, factors)
        if resolver.exact and isinstance(whole, Both):
            parts = tuple(part for part in map(automaton.plain, whole.parts) if part is not None)
            factors = parts if len(parts) == len(whole.parts) else ()
    return Language(seq(margin, loosened(expr, resolver.groups), margin), exact=False)


class _Resolver:
    def __init__(self, subtrees: set[Expr], *, look_ahead: bool) -> None:
        self.groups = {each.number: each.body for each in subtrees if isinstance(each, Group)}
        self.look_ahead = look_ahead
        self.exact = True
        self.copies = 1

    def before(self, expr: Expr, rest: _Rest) -> _Rest:
        if not _asserts(expr):
            return _prefixed(expr, rest)
        match expr:
            case Anchor(end=False):
                return _Rest(rest.at_start, NOTHING)
            case Anchor(end=True):
                return _Rest(*(EMPTY if nullable(each) else NOTHING for each in rest))
            case Look(behind=False) if self.look_ahead:
                return self.looking(expr, rest)
            case Group(body):
                return self.before(body, rest)
            case Seq(parts):
                for part in reversed(_runs(parts)):
                    rest = self.before(part, rest)
                return rest
            case Alt(options) if self.may_copy(rest, len(options)):
                return _either([self.before(option, rest) for option in options])
            case Repeat(body, 0, 1) if self.may_copy(rest, 2):
                return _either([rest, self.before(body, rest)])
        self.exact = False
        return _prefixed(loosened(expr, self.groups), rest)

    def may_copy(self, rest: _Rest, count: int) -> bool:
        if set(rest) <= {ANYTHING, EMPTY, NOTHING}:
            return True
        self.copies *= count
        return self.copies <= MAX_COPIES

    def looking(self, look: Look, rest: _Rest) -> _Rest:
        exact_so_far, self.exact = self.exact, True
        ahead = self.before(look.body, _Rest(ANYTHING, ANYTHING))
        usable = self.exact or not look.negative  # The complement of too much is too little.
        self.exact &= exact_so_far
        if not usable:
            return rest
        at_start, later = map(complement, ahead) if look.negative else ahead
        return _Rest(both(rest.at_start, at_start), both(rest.later, later))


def loosened(expr: Expr, groups: Mapping[int, Expr]) -> Expr:
    """Leave the assertions out, and let a back-reference be any text of its group."""
    parts = [loosened(child, groups) for child in children(expr)]
    match expr:
        case Anchor() | Look():
            return EMPTY
        case Backreference(number):
            return repeat(loosened(groups[number], {}), 0, 1) if number in groups else ANYTHING
        case Seq() | Group():
            return seq(*parts)
        case Alt():
            return alt(*parts)
        case Repeat(_, least, most) | Lazy(_, least, most):
            return repeat(parts[0], least, most)
    return expr


def _asserts(expr: Expr) -> bool:
    return isinstance(expr, Anchor | Look | Group | Backreference) or any(map(_asserts, children(expr)))


def _runs(parts: tuple[Expr, ...]) -> list[Expr]:
    """Gather neighbours without assertions, so that a long pattern takes linear time."""
    runs: list[Expr] = []
    start = 0
    for index, part in enumerate(parts):
        if _asserts(part):
            runs += [seq(*parts[start:index]), part]
            start = index + 1
    return [*runs, seq(*parts[start:])]


def _either(options: list[_Rest]) -> _Rest:
    return _Rest(alt(*(each.at_start for each in options)), alt(*(each.later for each in options)))


def _prefixed(head: Expr, rest: _Rest) -> _Rest:
    later = seq(head, rest.later)
    if rest.at_start == rest.later or not nullable(head):
        return _Rest(later, later)
    not_empty = NOTHING if head == EMPTY else both(head, repeat(ANY, 1, None))
    return _Rest(alt(rest.at_start, seq(not_empty, rest.later)), later)
