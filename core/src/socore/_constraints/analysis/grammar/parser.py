"""A parser for any grammar, which shares nothing with the backends' libraries. It gives the second check.

It is Earley's algorithm over a flat program: each rule is entered once at each place, in a frame that lists
its callers. A call in last position needs no frame, so recursion on the right takes linear time.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from attrs import define, field, frozen

from socore._constraints.analysis.grammar.expression import (
    AnyToken,
    Characters,
    Either,
    Expression,
    Rule,
    Series,
    Times,
)
from socore._plugins.constraint import SpecialToken
from socore._plugins.vocabulary import Vocabulary
from socore._regex.tree import LAST_CHARACTER, Expr

_READ, _BRANCH, _CALL, _COUNT, _RETURN = range(5)
_END = 0
"""The one `_RETURN` that all rules without a condition share."""
_ANY_TEXT = Times(Characters(((0, LAST_CHARACTER),)), 0, None)


class _Instruction(NamedTuple):
    kind: int
    operands: tuple[int, ...]
    """Range borders to read, places to branch to, a rule to call, a rule with its least and most rounds
    (-1 for no limit), or the number of the condition on which to return."""
    then: int = _END


@define(eq=False)
class _Frame:
    start: int
    callers: list[_Item] = field(factory=list)
    empty: bool = False
    """Whether the rule has matched the empty text."""


_Item: TypeAlias = tuple[int, _Frame, int]
"""An instruction, the frame that it runs in, and the rounds that it has counted."""
_ROOT = _Frame(0)

Holds: TypeAlias = Callable[[Expr, int, int], bool]
"""Whether a terminal matches between two positions."""


class Column(NamedTuple):
    """The parser after some text. It never changes, so that a reply can go back to it."""

    waiting: tuple[_Item, ...]
    complete: bool
    position: int


class OutOfStepsError(Exception):
    pass


@define
class Budget:
    steps: int

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfStepsError


@frozen(eq=False)
class Parser:
    """It pickles. Without `holds`, its methods take every condition to be met."""

    program: tuple[_Instruction, ...] = field(repr=False)
    entry: int
    conditions: tuple[Expr, ...]
    special_ids: frozenset[int]

    def start(self, budget: Budget, holds: Holds | None = None) -> Column:
        return self._column([(self.entry, _ROOT, 0)], 0, budget, holds)

    def after(self, column: Column, character: str, budget: Budget, holds: Holds | None = None) -> Column:
        program, code = self.program, ord(character)
        items = [
            (program[at].then, frame, 0)
            for at, frame, _ in column.waiting
            if bisect_right(program[at].operands, code) % 2
        ]
        return self._column(items, column.position + 1, budget, holds)

    def _column(self, pending: list[_Item], position: int, budget: Budget, holds: Holds | None) -> Column:
        seen: set[_Item] = set()
        frames: dict[int, _Frame] = {}
        waiting = []

        def call(rule: int, caller: _Item) -> None:
            if rule not in frames:
                frames[rule] = _Frame(position)
                pending.append((rule, frames[rule], 0))
            frames[rule].callers.append(caller)
            if frames[rule].empty:
                pending.append(caller)

        while pending:
            budget.spend(1)
            if (item := pending.pop()) in seen:
                continue
            seen.add(item)
            at, frame, rounds = item
            kind, operands, then = self.program[at]
            if kind == _READ:
                waiting.append(item)
            elif kind == _BRANCH:
                pending += [(onward, frame, 0) for onward in operands]
            elif kind == _CALL:
                call(operands[0], (then, frame, 0))
            elif kind == _COUNT:
                rule, least, most = operands
                if rounds >= least:
                    pending.append((then, frame, 0))
                if rounds != most:
                    call(rule, (at, frame, rounds + 1 if most >= 0 else min(rounds + 1, least)))
            elif not (operands and holds) or holds(self.conditions[operands[0]], frame.start, position):
                if frame.start == position and frame is not _ROOT:
                    frame.empty = True
                pending += frame.callers
        return Column(tuple(waiting), (_END, _ROOT, 0) in seen, position)


def make_parser(root: Expression, vocabulary: Vocabulary) -> Parser:
    """The text does not show where its tokens end, so an `AnyToken` matches any of it."""
    program = [_Instruction(_RETURN, ())]
    entries: dict[Rule, int] = {}
    pending: list[tuple[Expression, int, int]] = []
    conditions: list[Expr] = []
    special_ids = set()

    def add(instruction: _Instruction) -> int:
        program.append(instruction)
        return len(program) - 1

    def later(expression: Expression, then: int) -> int:
        """Reserve the first instruction of `expression`."""
        pending.append((expression, len(program), then))
        return add(program[_END])

    def entry(rule: Rule) -> int:
        if rule not in entries:
            end = _END
            if rule.regex is not None:
                end = add(_Instruction(_RETURN, (len(conditions),)))
                conditions.append(rule.regex)
            entries[rule] = later(rule.body, end)
        return entries[rule]

    def first(expression: Expression, at: int, then: int) -> _Instruction:
        match expression:
            case str() if len(expression) == 1:
                return _Instruction(_READ, (ord(expression), ord(expression) + 1), then)
            case str():
                for character in reversed(expression):
                    then = add(first(character, at, then))
                return program[then] if expression else _Instruction(_BRANCH, (then,))
            case Characters(ranges):
                return _Instruction(_READ, tuple(e for low, high in ranges for e in (low, high + 1)), then)
            case Series(parts):
                for part in reversed(parts):
                    then = later(part, then)
                return _Instruction(_BRANCH, (then,))
            case Either(options):
                return _Instruction(_BRANCH, tuple(later(option, then) for option in options))
            case Times(part, 0, 1 | None as most):
                return _Instruction(_BRANCH, (later(part, then if most else at), then))
            case Times(part, 1, None):
                return _Instruction(_BRANCH, (later(part, add(_Instruction(_BRANCH, (at, then)))),))
            case Times(part, least, most):
                return _Instruction(_COUNT, (later(part, _END), least, -1 if most is None else most), then)
            case Rule() if then == _END and expression.regex is None:
                return _Instruction(_BRANCH, (entry(expression),))
            case Rule():
                return _Instruction(_CALL, (entry(expression),), then)
            case SpecialToken(token):
                special_ids.add(token)
                return first(vocabulary.tokens[token].decode(errors="surrogateescape"), at, then)
            case AnyToken():
                return first(_ANY_TEXT, at, then)
        raise TypeError(expression)

    start = later(root, _END)
    while pending:
        expression, at, then = pending.pop()
        program[at] = first(expression, at, then)
    return Parser(tuple(program), start, tuple(conditions), frozenset(special_ids))
