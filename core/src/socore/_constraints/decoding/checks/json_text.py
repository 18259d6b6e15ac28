"""Follows one JSON value as it is written, and checks each part of it as soon as it closes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from socore._constraints.decoding.checks.fault import FailedCheck, Fault, bad_byte
from socore._constraints.decoding.checks.leaves import Reader
from socore._constraints.decoding.checks.rules import Frame, Rules
from socore._constraints.decoding.checks.spans import Value
from socore._constraints.decoding.repair.rollback import SPARE_DIGITS, end_long_number
from socore._constraints.decoding.scanner import (
    BLANKS,
    NUMBER,
    Cursor,
    Kind,
    Lexeme,
    Problem,
    ScanError,
    State,
    scan,
)

MAX_DEPTH = 200
MAX_EXPONENT_DIGITS = 3

_DIGITS = b"0123456789"
_ALIKE = {Problem.NO_VALUE: BLANKS, Problem.CONTROL: bytes(range(0x20))}
_HALF_PAIRS = tuple(b"\\u%c%c" % (d, digit) for d in b"dD" for digit in b"89abcdefABCDEF")


class JsonState(NamedTuple):
    cursor: Cursor
    frame: Frame | None = None
    """The checks of the innermost open container."""


class JsonReader(Reader):
    first_bytes = b'{["-tfn' + _DIGITS

    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    def begin(self, position: int, previous: object) -> JsonState:
        return JsonState(Cursor(position))

    def read(self, state: JsonState, text: bytearray, final: bool) -> tuple[JsonState | None, Sequence[int]]:
        cursor, frame = state
        try:
            for lexeme in scan(text, cursor, final=final):
                cursor, frame = lexeme.cursor, self._check(lexeme, frame, text)
        except ScanError as error:
            raise _syntax_failure(error) from None
        if cursor.state == State.DONE:
            return None, (cursor.position,)
        if cursor.state < State.IN_VALUE and cursor.position < len(text):
            if text[cursor.position] in BLANKS:
                self._check_blanks(cursor.position, len(text))
            else:
                self._check_number(text, cursor.position)
        return JsonState(cursor, frame), ()

    def held(self, state: JsonState, text: bytearray) -> int:
        cursor, frame = state
        start = cursor.value_start(text)
        if start is not None and self.rules.checks(frame, cursor.location, text[start]):
            own = start
        elif cursor.state >= State.IN_VALUE:
            own = cursor.position  # an escape may turn out to be half a character
        else:
            own = len(text) if start is None else start + self.rules.max_digits - SPARE_DIGITS
        return min(own, self.rules.held(frame, cursor.location))

    def _check(self, lexeme: Lexeme, frame: Frame | None, text: bytearray) -> Frame | None:
        """Return the frame after the lexeme."""
        kind, start, end, location, _ = lexeme
        if kind is Kind.BLANKS:
            self._check_blanks(start, end)
        elif kind is Kind.OPENING:
            if location.container and location.container.depth >= MAX_DEPTH:
                cause = Fault("depth", "", f"the value is nested more than {MAX_DEPTH} deep")
                raise bad_byte(start, b"{[", cause, expected=True)
            return self.rules.open(frame, location, text, start)
        elif kind is Kind.KEY and frame:
            self.rules.key(frame, location, Value(start, end))
        elif kind is Kind.VALUE:
            if frame and text[start] in b"{[":
                frame = frame.outer
            self._check_number(text, start)
            self.rules.value(frame, location, Value(start, end), text)
        return frame

    def _check_blanks(self, start: int, end: int) -> None:
        limit = self.rules.max_blanks
        if end - start > limit:
            cause = Fault("whitespace", "", f"a run of whitespace is longer than {limit}")
            raise bad_byte(start + limit, BLANKS, cause, expected=True)

    def _check_number(self, text: bytearray, start: int) -> None:
        if not (number := NUMBER.match(text, start)):
            return
        limit = self.rules.max_digits
        for digits in (1, 2):
            if number.end(digits) > (last := number.start(digits) + limit):
                cause = Fault("number", "", f"a number runs on for more than {limit} digits")
                raise FailedCheck(partial(end_long_number, last, cause), last - SPARE_DIGITS)
        for end in range(number.start(3) + 1, number.end(3) + 1):
            if end - number.start(3) > MAX_EXPONENT_DIGITS or math.isinf(float(text[start:end])):
                cause = Fault("number", "", "an exponent is beyond the range of a double")
                raise bad_byte(end - 1, _DIGITS, cause, expected=True)


def _syntax_failure(error: ScanError) -> FailedCheck:
    position, cause = error.position, Fault("syntax", "", error.problem.value)
    if error.problem is Problem.SURROGATE:
        return FailedCheck(lambda *_: cause.at(position, excluded=_HALF_PAIRS), position)
    return bad_byte(position, _ALIKE.get(error.problem, b""), cause)
