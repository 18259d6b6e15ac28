"""The second check of a GBNF or Lark leaf.

The text is parsed as it is written, so that no step takes long. The bounds count the parser's steps and not
seconds, so that load cannot change a reply.
"""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from socore._constraints.analysis.grammar.lookarounds import terminal_ends
from socore._constraints.analysis.grammar.parser import Budget, Column, OutOfStepsError, Parser
from socore._constraints.decoding.checks.fault import FailedCheck, Fault, History, bad_byte
from socore._constraints.decoding.checks.leaves import Reader
from socore._constraints.decoding.checks.spans import Value
from socore._constraints.decoding.repair.search import Search
from socore._errors import GenerationError
from socore._regex.tree import Expr

_MAX_STEPS = 100_000
"""The most that can be saved up, and so the most that one token takes."""
_STEPS_PER_BYTE = 1000
_MAX_FINAL_STEPS = 500_000
"""For parsing a finished text again, with the look-arounds that see past their terminals."""

_NO_MATCH = Fault("grammar", "", "the text does not match it")


class _Parsing(NamedTuple):
    start: int
    position: int
    column: Column
    steps: int


class Unchecked(NamedTuple):
    """The state of a text that is taken on the backend's word."""

    start: int
    position: int


class GrammarReader(Reader):
    """With no parser, as for a library's own syntax, every text is unchecked.

    `required` makes running out of steps an error. An unchecked leaf may end anywhere, so it would hide the
    leaves after it from checks that the backend's grammar does not make.
    """

    def __init__(self, parser: Parser | None, *, required: bool = False) -> None:
        self._parser, self._required = parser, required
        self._conditional = bool(parser and parser.conditions)
        try:
            self._first = parser.start(Budget(_MAX_STEPS)) if parser else None
        except OutOfStepsError:
            self._first = None
        self.opaque = self._first is None and not self._conditional
        self.nullable = self._first is None or self._first.complete
        if self.nullable and self._conditional:
            self.nullable = self._mismatch("", 0, 0) is None

    def begin(self, position: int, previous: object) -> _Parsing | Unchecked:
        if self._first is None:
            return Unchecked(position, position)
        return _Parsing(position, position, self._first, _MAX_STEPS)

    def identity(self, state: _Parsing | Unchecked) -> object:
        if self._conditional:
            return state.start
        return None if isinstance(state, Unchecked) else frozenset(state.column.waiting)

    def read(
        self, state: _Parsing | Unchecked, text: bytearray, final: bool
    ) -> tuple[_Parsing | Unchecked | None, Sequence[int]]:
        if self._parser and isinstance(state, _Parsing):
            try:
                return self._parse(self._parser, state, text, final)
            except OutOfStepsError:
                pass
        if self._required and not self._conditional:
            raise GenerationError(
                "The grammar is too ambiguous to be checked on this reply, and the backend alone does not "
                "enforce the rest of the constraint."
            )
        return Unchecked(state.start, len(text)), range(state.position + 1, len(text) + 1)

    def ends(self, state: _Parsing | Unchecked, text: bytearray, position: int) -> bool:
        if not self._conditional:
            return True
        before, written, after = map(
            _decoded, (text[: state.start], text[state.start : position], text[position:])
        )
        good = self._mismatch(before + written + after, len(before), len(written))
        if good is not None:
            doomed = written[: good + 1] if good < len(written) else ""
            raise FailedCheck(
                partial(self._diagnose, Value(state.start, position), _encoded(doomed)), state.start
            )
        return True

    def held(self, state: _Parsing | Unchecked, text: bytearray) -> int:
        return state.start if self._conditional else len(text)

    def is_unchecked(self, state: _Parsing | Unchecked) -> bool:
        """A grammar with look-arounds never is: `ends` parses its text again, or raises."""
        return isinstance(state, Unchecked) and not self._conditional

    def _parse(
        self, parser: Parser, state: _Parsing, text: bytearray, final: bool
    ) -> tuple[_Parsing | None, list[int]]:
        _, position, column, steps = state
        budget = Budget(min(steps + (len(text) - position) * _STEPS_PER_BYTE, _MAX_STEPS))
        ends = []
        for character in codecs.utf_8_decode(text[position:], "surrogateescape", final)[0]:
            column = parser.after(column, character, budget)
            position += len(_encoded(character))
            if column.complete:
                ends.append(position)
            elif not column.waiting:
                if ends:
                    return None, ends
                raise bad_byte(position - 1, b"", _NO_MATCH)
        return _Parsing(state.start, position, column, budget.steps), ends

    def _mismatch(self, text: str, start: int, length: int) -> int | None:
        """Parse a part of `text` with the conditions. If it fails, count the characters that were good."""
        assert self._parser
        budget = Budget(_MAX_FINAL_STEPS)

        @cache
        def ends(terminal: Expr, begin: int) -> set[int]:
            return set(terminal_ends(terminal, text, start + begin, budget.spend))

        def holds(terminal: Expr, begin: int, end: int) -> bool:
            return start + end in ends(terminal, begin)

        try:
            column = self._parser.start(budget, holds)
            for count, character in enumerate(text[start : start + length]):
                column = self._parser.after(column, character, budget, holds)
                if not (column.waiting or column.complete):
                    return count
        except OutOfStepsError:
            raise GenerationError(
                "The reply is too long or too ambiguous to be checked against the grammar's look-arounds."
            ) from None
        return None if column.complete else length

    def _diagnose(self, span: Value, doomed: bytes, text: bytes, history: History) -> Fault:
        before, after = _decoded(text[: span.start]), _decoded(text[span.end :])

        def accepts(other: str) -> bool:
            return self._mismatch(before + other + after, len(before), len(other)) is None

        gentle = history.gentle(history.count_fault(span.start))
        if not (doomed and gentle):
            search, written = Search(text, history), _decoded(text[span.start : span.end])
            if edits := search.strings(span, written, (), _encoded, accepts):
                return search.replace(edits, _NO_MATCH, then_end=not after)
        if doomed or after:
            return _NO_MATCH.at(span.start, excluded=(doomed or text[span.start : span.end + 1],))
        return _NO_MATCH.at(len(text))


def _decoded(data: bytes | bytearray) -> str:
    return data.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
