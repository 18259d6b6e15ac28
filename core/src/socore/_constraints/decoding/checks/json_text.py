"""Reads one JSON value as it is written, strictly, and checks each part of it as soon as it closes."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from socore._constraints.decoding.checks.fault import Cause, Flaw, bad_byte
from socore._constraints.decoding.checks.rules import Rules, Slot
from socore._constraints.decoding.checks.spans import BLANKS, Value
from socore._constraints.decoding.repair.rollback import SPARE_DIGITS, end_long_number

MAX_DEPTH = 200
MAX_EXPONENT_DIGITS = 3

_DIGITS = b"0123456789"
_BLANK_RUN = re.compile(rb"[ \t\n\r]*")
_STRING_BODY = re.compile(
    rb"""(?: [^"\\\x00-\x1f]++ | \\["\\/bfnrt]
           | \\u(?i: (?!d[89a-f]) [0-9a-f]{4} )
           | \\u(?i: d[89ab][0-9a-f]{2} ) \\u(?i: d[c-f][0-9a-f]{2} )
         )*+""",
    re.VERBOSE,
)
_OPEN_ESCAPE = re.compile(
    rb"""\\ (?: u(?i: d[89ab][0-9a-f]{2} ) (?: \\ (?: u(?i: d (?: [c-f][0-9a-f]? )? )? )? )?
              | u(?i: (?!d[c-f]) [0-9a-f]{0,3} )
            )?""",
    re.VERBOSE,
)
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_NUMBER = re.compile(rb"-?(0|[1-9][0-9]*)(?:\.([0-9]+))?(?:[eE][-+]?([0-9]+))?")
_OPEN_NUMBER = re.compile(rb"-?(?:(?:0|[1-9][0-9]*)(?:\.|(?:\.[0-9]+)?(?:[eE][-+]?[0-9]*)?))?")
_WORDS = {word[0]: word for word in (b"true", b"false", b"null")}

_SYNTAX = Cause("syntax", "", "the text is not JSON")

# What comes next. Where a container's first member may come, so may its end.
_VALUE, _FIRST_VALUE, _KEY, _FIRST_KEY, _COLON, _COMMA, _IN_VALUE, _IN_KEY, _DONE = range(9)


class Cursor(NamedTuple):
    """A place in the text. It never changes, so a rollback is only a return to an earlier one."""

    position: int
    """Everything before it has been read. An unfinished number, word, escape or blank run is read again."""
    expects: int
    slot: Slot
    opened: int = 0
    """Where the string that is being written starts."""


class JsonReader:
    nullable = False
    first_bytes = b'{["-tfn' + _DIGITS

    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def begin(self, position: int, previous: object) -> Cursor:
        return Cursor(position, _VALUE, Slot())

    def identity(self, cursor: Cursor) -> object:
        return cursor

    def read(self, cursor: Cursor, text: bytearray, final: bool) -> tuple[Cursor | None, Sequence[int]]:
        while cursor.position < len(text) and (following := self._step(cursor, text, final)):
            cursor = following
            if cursor.expects == _DONE:
                return None, (cursor.position,)
        return cursor, ()

    def ends(self, state: object, text: bytearray, position: int) -> bool:
        return True

    def held(self, cursor: Cursor, text: bytearray) -> int:
        position, expects, slot, opened = cursor
        start = opened if expects == _IN_VALUE else position
        begun = expects == _IN_VALUE or (
            expects <= _FIRST_VALUE and start < len(text) and text[start] not in BLANKS
        )
        if begun and self._rules.checks(slot, text[start]):
            own = start
        elif expects >= _IN_VALUE:
            own = position  # an escape may turn out to be half a character
        else:
            own = start + self._rules.max_digits - SPARE_DIGITS if begun else len(text)
        return min(own, self._rules.held(slot))

    def _step(self, cursor: Cursor, text: bytearray, final: bool) -> Cursor | None:
        """Read one token, or return None if it is not all there."""
        position, expects, slot, _ = cursor
        if expects >= _IN_VALUE:
            return self._string(cursor, text)
        byte, container = text[position], slot.container
        if container is None:
            return self._value(position, slot, text, final)
        if byte in BLANKS:
            return self._blanks(cursor, text)
        if expects in (_COMMA, _FIRST_VALUE, _FIRST_KEY) and byte == ord("}" if container.is_object else "]"):
            return self._finish(container.slot, Value(container.start, position + 1), text)
        if expects <= _FIRST_VALUE:
            return self._value(position, slot, text, final)
        if expects == _COMMA and byte == ord(","):
            return Cursor(position + 1, _KEY if container.is_object else _VALUE, slot)
        if expects == _COLON and byte == ord(":"):
            return Cursor(position + 1, _VALUE, slot)
        if expects in (_KEY, _FIRST_KEY) and byte == ord('"'):
            return Cursor(position + 1, _IN_KEY, slot, position)
        raise bad_byte(position, b"", _SYNTAX)

    def _blanks(self, cursor: Cursor, text: bytearray) -> Cursor | None:
        end, limit = _end_of(_BLANK_RUN, text, cursor.position), self._rules.max_blanks
        if end - cursor.position > limit:
            cause = Cause("whitespace", "", f"a run of whitespace is longer than {limit}")
            raise bad_byte(cursor.position + limit, BLANKS, cause, expected=True)
        return Cursor(end, cursor.expects, cursor.slot) if end < len(text) else None

    def _value(self, start: int, slot: Slot, text: bytearray, final: bool) -> Cursor | None:
        byte = text[start]
        if byte == ord('"'):
            return Cursor(start + 1, _IN_VALUE, slot, start)
        if byte in b"{[":
            inner = self._rules.open(slot, text, start)
            if inner.depth > MAX_DEPTH:
                cause = Cause("depth", "", f"the value is nested more than {MAX_DEPTH} deep")
                raise bad_byte(start, b"{[", cause, expected=True)
            return Cursor(
                start + 1, _FIRST_KEY if inner.is_object else _FIRST_VALUE, Slot(inner, 0, start + 1)
            )
        end = _word_end(text, start) if byte in _WORDS else self._number_end(text, start, final)
        return None if end is None else self._finish(slot, Value(start, end), text)

    def _number_end(self, text: bytearray, start: int, final: bool) -> int | None:
        number = _NUMBER.match(text, start)
        if number and (number[3] or number.end() - start > self._rules.max_digits):
            self._check_size(number)
        if not final and _OPEN_NUMBER.fullmatch(text, start):
            return None
        if not number:
            raise bad_byte(start + (text[start] == ord("-")), BLANKS, _SYNTAX)
        return number.end()

    def _check_size(self, number: re.Match[bytes]) -> None:
        limit = self._rules.max_digits
        for digits in (1, 2):
            if number.end(digits) > (last := number.start(digits) + limit):
                cause = Cause("number", "", f"a number runs on for more than {limit} digits")
                raise Flaw(partial(end_long_number, last, cause), last - SPARE_DIGITS)
        for end in range(number.start(3) + 1, number.end(3) + 1):
            written = number[0][: end - number.start()]
            if end - number.start(3) > MAX_EXPONENT_DIGITS or math.isinf(float(written)):
                cause = Cause("number", "", "an exponent is beyond the range of a double")
                raise bad_byte(end - 1, _DIGITS, cause, expected=True)

    def _string(self, cursor: Cursor, text: bytearray) -> Cursor | None:
        position, expects, slot, opened = cursor
        end = _end_of(_STRING_BODY, text, position)
        if end == len(text) or text[end] != ord('"'):
            _check_unfinished(text, end)
            return Cursor(end, expects, slot, opened) if end > position else None
        span = Value(opened, end + 1)
        _check_encoding(text, span)
        if expects == _IN_KEY and slot.container:
            key = self._rules.key(slot.container, slot, span, text)
            return Cursor(span.end, _COLON, Slot(slot.container, slot.position, slot.previous_end, key))
        return self._finish(slot, span, text)

    def _finish(self, slot: Slot, span: Value, text: bytearray) -> Cursor:
        self._rules.value(slot, span, text)
        following = Slot(slot.container, slot.position + 1, span.end)
        return Cursor(span.end, _COMMA if slot.container else _DONE, following)


def _end_of(pattern: re.Pattern[bytes], text: bytearray, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _word_end(text: bytearray, start: int) -> int | None:
    word = _WORDS[text[start]]
    written = text[start : start + len(word)]
    if not word.startswith(written):
        raise bad_byte(start + next(i for i, byte in enumerate(written) if byte != word[i]), b"", _SYNTAX)
    return start + len(word) if len(written) == len(word) else None


def _check_unfinished(text: bytearray, position: int) -> None:
    """A string may stop short only because the text does, perhaps within an escape."""
    if position == len(text) or _OPEN_ESCAPE.fullmatch(text, position):
        return
    if _SURROGATE.match(text, position):
        cause = Cause("syntax", "", "a string holds half of a surrogate pair")
        halves = tuple(b"\\u%c%c" % (d, digit) for d in b"dD" for digit in b"89abcdefABCDEF")
        raise Flaw(lambda *_: cause.fault(position, excluded=halves), position)
    if text[position] < 0x20:
        raise bad_byte(
            position, bytes(range(0x20)), Cause("syntax", "", "a string holds a control character")
        )
    raise bad_byte(_end_of(_OPEN_ESCAPE, text, position), b"", _SYNTAX)


def _check_encoding(text: bytearray, span: Value) -> None:
    try:
        text[span.start : span.end].decode()
    except UnicodeDecodeError as error:
        raise bad_byte(span.start + error.start, b"", Cause("syntax", "", "a string is not UTF-8")) from None
