"""Regular expressions as trees, with constructors that keep them simple.

`Both` and `Not` make the trees closed under intersection and complement. No backend takes those two:
`automaton.plain` rewrites a tree without them.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

from attrs import frozen

LAST_CHARACTER = 0x10FFFF
_SURROGATES = range(0xD800, 0xE000)


@frozen(cache_hash=True)
class Chars:
    """One character out of sorted, disjoint, inclusive ranges. No range begins or ends on a surrogate."""

    ranges: tuple[tuple[int, int], ...]

    def __contains__(self, code: int) -> bool:
        index = bisect_right(self.ranges, (code, LAST_CHARACTER))
        return index > 0 and code <= self.ranges[index - 1][1]

    def inverse(self) -> Chars:
        starts = [0, *(high + 1 for _, high in self.ranges)]
        ends = [*(low - 1 for low, _ in self.ranges), LAST_CHARACTER]
        return chars(zip(starts, ends, strict=True))


@frozen(cache_hash=True)
class Seq:
    parts: tuple[Expr, ...]


@frozen(cache_hash=True)
class Alt:
    options: tuple[Expr, ...]


@frozen(cache_hash=True)
class Repeat:
    body: Expr
    min: int
    max: int | None


@frozen(cache_hash=True)
class Lazy:
    """A repeat that stops as soon as it can. Only a Lark terminal has one, since a lexer keeps to it."""

    body: Expr
    min: int
    max: int | None


@frozen(cache_hash=True)
class Both:
    parts: tuple[Expr, ...]


@frozen(cache_hash=True)
class Not:
    body: Expr


@frozen(cache_hash=True)
class Anchor:
    """The start or the end of the text."""

    end: bool


@frozen(cache_hash=True)
class Look:
    body: Expr
    behind: bool
    negative: bool


@frozen(cache_hash=True)
class Group:
    """A group that a back-reference names. Other groups leave no trace in the tree."""

    body: Expr
    number: int


@frozen(cache_hash=True)
class Backreference:
    number: int
    any_case: bool


Expr: TypeAlias = Chars | Seq | Alt | Repeat | Lazy | Both | Not | Anchor | Look | Group | Backreference


def chars(ranges: Iterable[tuple[int, int]]) -> Chars:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        low = _SURROGATES.stop if low in _SURROGATES else low
        high = _SURROGATES.start - 1 if high in _SURROGATES else high
        if low > high:
            continue
        if merged and (low <= merged[-1][1] + 1 or (merged[-1][1], low) == (0xD7FF, 0xE000)):
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return Chars(tuple(merged))


NOTHING = Chars(())
EMPTY = Seq(())
ANY = Chars(((0, LAST_CHARACTER),))
ANYTHING = Repeat(ANY, 0, None)


def literal(text: str) -> Expr:
    parts = tuple(chars([(ord(character),) * 2]) for character in text)
    return parts[0] if len(parts) == 1 else Seq(parts)


def seq(*parts: Expr) -> Expr:
    flat: list[Expr] = []
    for part in parts:
        if part == NOTHING:
            return NOTHING
        items = part.parts if isinstance(part, Seq) else (part,)
        if flat and items and (joined := _joined(flat[-1], items[0])):
            flat[-1], items = joined, items[1:]
        flat += items
    return flat[0] if len(flat) == 1 else Seq(tuple(flat))


def _joined(left: Expr, right: Expr) -> Expr | None:
    """Make one repeat of two neighbours over the same characters, as in `a` and `a*`."""
    if not (isinstance(left, Repeat) or isinstance(right, Repeat)):
        return None
    first, second = as_repeat(left), as_repeat(right)
    if first.body != second.body or not isinstance(first.body, Chars):
        return None
    most = None if first.max is None or second.max is None else first.max + second.max
    return repeat(first.body, first.min + second.min, most)


def as_repeat(expr: Expr) -> Repeat:
    return expr if isinstance(expr, Repeat) else Repeat(expr, 1, 1)


def alt(*options: Expr) -> Expr:
    flat = dict.fromkeys(
        item for option in options for item in (option.options if isinstance(option, Alt) else (option,))
    )
    if ANYTHING in flat:
        return ANYTHING
    single = chars(span for item in flat if isinstance(item, Chars) for span in item.ranges)
    rest: list[Expr] = [item for item in flat if not isinstance(item, Chars) and item != EMPTY]
    if single.ranges or not rest:
        rest.insert(0, single)
    either = rest[0] if len(rest) == 1 else Alt(tuple(rest))
    return repeat(either, 0, 1) if EMPTY in flat else either


def repeat(body: Expr, least: int, most: int | None) -> Expr:
    if most is not None and least > most:
        return NOTHING
    if most == 0 or body == EMPTY:
        return EMPTY
    if body == NOTHING:
        return NOTHING if least else EMPTY
    if (least, most) == (1, 1):
        return body
    if isinstance(body, Repeat) and body.min <= 1:  # No count in between is left out.
        product = None if most is None or body.max is None else most * body.max
        return repeat(body.body, least * body.min, product)
    return Repeat(body, least, most)


def both(*parts: Expr) -> Expr:
    flat = dict.fromkeys(
        item for part in parts for item in (part.parts if isinstance(part, Both) else (part,))
    )
    flat.pop(ANYTHING, None)
    if NOTHING in flat:
        return NOTHING
    if len(flat) <= 1:
        return next(iter(flat), ANYTHING)
    runs = [as_repeat(item) for item in flat]
    sets = [run.body for run in runs if isinstance(run.body, Chars)]
    if len(sets) == len(runs):
        common = chars(span for each in sets for span in each.inverse().ranges).inverse()
        most = min((run.max for run in runs if run.max is not None), default=None)
        return repeat(common, max(run.min for run in runs), most)
    return Both(tuple(flat))


def complement(body: Expr) -> Expr:
    if isinstance(body, Not):
        return body.body
    return ANYTHING if body == NOTHING else NOTHING if body == ANYTHING else Not(body)


def children(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Seq(items) | Alt(items) | Both(items):
            return items
        case Repeat(body) | Lazy(body) | Not(body) | Look(body) | Group(body):
            return (body,)
    return ()


def descendants(expr: Expr) -> set[Expr]:
    """Return the distinct subtrees of `expr`, itself among them."""
    found, pending = {expr}, [expr]
    while pending:
        fresh = set(children(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found


def nullable(expr: Expr) -> bool:
    """Whether a tree without assertions matches the empty text."""
    match expr:
        case Seq(parts) | Both(parts):
            return all(map(nullable, parts))
        case Alt(options):
            return any(map(nullable, options))
        case Repeat(body, least):
            return least == 0 or nullable(body)
        case Not(body):
            return not nullable(body)
    return False


def example(expr: Expr, limit: int) -> str:
    """Return the first `limit` characters of a short text that matches, unless an assertion forbids it."""
    match expr:
        case Chars(ranges) if ranges:
            return next((usual for usual in "0aA " if ord(usual) in expr), chr(ranges[0][0]))
        case Seq(parts):
            return "".join(example(part, limit) for part in parts)[:limit]
        case Alt(options):
            return min((example(option, limit) for option in options), key=len, default="")
        case Repeat(body, least):
            return (example(body, limit) * min(least, limit))[:limit]
        case Group(body):
            return example(body, limit)
    return ""


@lru_cache(maxsize=1024)
def length_range(expr: Expr) -> tuple[float, float]:
    """Return bounds on the length of the texts that a tree without assertions matches."""
    shortest, longest = zip(*map(length_range, children(expr)), strict=True) if children(expr) else ((), ())
    match expr:
        case Chars():
            return 1, 1
        case Seq():
            return sum(shortest), sum(longest)
        case Alt():
            return min(shortest), max(longest)
        case Both():
            return max(shortest), min(longest)
        case Repeat(_, least, most):
            return least * shortest[0], math.inf if most is None else most * longest[0]
    return 0, math.inf
