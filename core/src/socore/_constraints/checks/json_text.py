"""Reads one JSON value as it is written, strictly, and checks each part of it as soon as it closes."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from socore._constraints.checks.fault import Cause, Flaw, bad_byte
from socore._constraints.checks.rules import Container, Rules
from socore._constraints.checks.spans import BLANKS, Member, Value

MAX_DEPTH = 200
MAX_EXPONENT_DIGITS = 3

_DIGITS = b"0123456789"
_BLANK_RUN = re.compile(rb"[ \t\n\r]+")
_HEX = rb"[0-9a-fA-F]"
_STRING_BODY = re.compile(
    rb'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])H{4}|\\u[dD][89abAB]H{2}\\u[dD][c-fC-F]H{2})*+'.replace(
        b"H", _HEX
    )
)
_OPEN_ESCAPE = re.compile(
    rb"\\(?:u(?:[dD][89abAB]H{2}(?:\\(?:u(?:[dD](?:[c-fC-F]H?)?)?)?)?|(?![dD][c-fC-F])H{0,3}))?".replace(
        b"H", _HEX
    )
)
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_NUMBER = re.compile(rb"-?(0|[1-9][0-9]*)(?:\.([0-9]+))?(?:[eE][-+]?([0-9]+))?")
_OPEN_NUMBER = re.compile(rb"-?(?:(?:0|[1-9][0-9]*)(?:\.|(?:\.[0-9]+)?(?:[eE][-+]?[0-9]*)?))?")
_WORDS = {word[0]: word for word in (b"true", b"false", b"null")}

_SYNTAX = Cause("syntax", "", "the text is not JSON")

# What may come next. A container's first member may be its end instead.
_VALUE, _FIRST_VALUE, _KEY, _FIRST_KEY, _COLON, _COMMA, _IN_VALUE, _IN_KEY, _DONE = range(9)


class Cursor(NamedTuple):
    """A place in the text. It never changes, so going back to an earlier one is all that a rollback takes."""

    position: int
    """Everything before it has been read. An unfinished number, word, escape or blank run is read again."""
    expects: int = _VALUE
    container: Container | None = None
    members: int = 0
    """How many of the container's are finished."""
    key: Member | None = None
    """In an object, the key of the member being written, with the key's own span as its value."""
    opened: int = 0
    """Where the string being written starts."""


class JsonReader:
    nullable = False
    first_bytes = b'{["-tfn' + _DIGITS

    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def begin(self, position: int, previous: object) -> Cursor:
        return Cursor(position)

    def identity(self, cursor: Cursor) -> object:
        return cursor.position, cursor.expects, cursor.container, cursor.opened

    def read(self, cursor: Cursor, text: bytearray, final: bool) -> tuple[Cursor | None, Sequence[int]]:
        while cursor.position < len(text):
            following = self._step(cursor, text, final)
            if following is None:
                break
            cursor = following
            if cursor.expects == _DONE:
                return None, (cursor.position,)
        return cursor, ()

    def ends(self, state: object, text: bytearray, position: int) -> bool:
        return True

    def held(self, cursor: Cursor, text: bytearray) -> int:
        container, expects = cursor.container, cursor.expects
        held = cursor.position if expects in (_IN_VALUE, _IN_KEY) else len(text)
        if container:
            held = min(held, container.held(cursor.members, before_key=cursor.key is None))
        if expects in (_VALUE, _FIRST_VALUE, _IN_VALUE):
            start = cursor.opened if expects == _IN_VALUE else cursor.position
            if start < len(text) and self._rules.checks(container, _key(cursor), text[start]):
                held = min(held, start)
        return held

    def _step(self, cursor: Cursor, text: bytearray, final: bool) -> Cursor | None:
        """Read one token, or return None if it is not all there."""
        position, expects, container = cursor[:3]
        if expects >= _IN_VALUE:
            return self._string(cursor, text)
        byte = text[position]
        if container and byte in BLANKS:
            return self._blanks(cursor, text)
        if expects in (_COMMA, _FIRST_VALUE, _FIRST_KEY) and container and byte == container.closer:
            return self._close(container, cursor, text)
        if expects <= _FIRST_VALUE:
            return self._value(cursor, text, final)
        if expects == _COMMA and container and byte == ord(","):
            return Cursor(position + 1, _KEY if container.is_object else _VALUE, container, cursor.members)
        if expects == _COLON and byte == ord(":"):
            return Cursor(position + 1, _VALUE, container, cursor.members, cursor.key)
        if expects in (_KEY, _FIRST_KEY) and byte == ord('"'):
            return Cursor(position + 1, _IN_KEY, container, cursor.members, None, position)
        raise bad_byte(position, b"", _SYNTAX)

    def _blanks(self, cursor: Cursor, text: bytearray) -> Cursor | None:
        run = _BLANK_RUN.match(text, cursor.position)
        end, limit = run.end() if run else cursor.position, self._rules.max_blanks
        if end - cursor.position > limit:
            cause = Cause("whitespace", "", f"a run of whitespace is longer than {limit}")
            raise bad_byte(cursor.position + limit, BLANKS, cause, expected=True)
        return Cursor(end, *cursor[1:]) if end < len(text) else None

    def _value(self, cursor: Cursor, text: bytearray, final: bool) -> Cursor | None:
        position, _, container, members, key, _ = cursor
        byte = text[position]
        if byte == ord('"'):
            return Cursor(position + 1, _IN_VALUE, container, members, key, position)
        if byte in b"{[":
            inner = self._rules.open(container, members, key, text, position)
            if inner.depth > MAX_DEPTH:
                cause = Cause("depth", "", f"the value is nested more than {MAX_DEPTH} deep")
                raise bad_byte(position, b"{[", cause, expected=True)
            return Cursor(position + 1, _FIRST_KEY if inner.is_object else _FIRST_VALUE, inner)
        end = _word_end(text, position) if byte in _WORDS else self._number_end(text, position, final)
        return None if end is None else self._finish(Value(position, end), container, members, key, text)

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
        digits = self._rules.max_digits
        for group, limit in enumerate((digits, digits, MAX_EXPONENT_DIGITS), 1):
            if number.end(group) - number.start(group) > limit:
                cause = Cause("number", "", f"a number runs on for more than {limit} digits")
                raise bad_byte(number.start(group) + limit, _DIGITS, cause, expected=True)
        if (number[2] or number[3]) and math.isinf(float(number[0])):
            cause = Cause("number", "", "a number is too large for a double")
            raise bad_byte(number.end() - 1, _DIGITS, cause, expected=True)

    def _string(self, cursor: Cursor, text: bytearray) -> Cursor | None:
        position, expects, container, members, key, opened = cursor
        body = _STRING_BODY.match(text, position)
        end = body.end() if body else position
        if end == len(text) or (text[end] != ord('"') and _is_open_escape(text, end)):
            return Cursor(end, expects, container, members, key, opened) if end > position else None
        span = Value(opened, end + 1)
        _check_encoding(text, span)
        if expects == _IN_KEY and container:
            return Cursor(
                span.end, _COLON, container, members, self._rules.key(container, members, span, text)
            )
        return self._finish(span, container, members, key, text)

    def _close(self, container: Container, cursor: Cursor, text: bytearray) -> Cursor:
        value = container.as_value(cursor.members, cursor.position + 1)
        return self._finish(value, container.parent, container.index, container.key, text)

    def _finish(
        self, value: Value, container: Container | None, index: int, key: Member | None, text: bytearray
    ) -> Cursor:
        self._rules.value(container, index, key, value, text)
        return Cursor(value.end, _COMMA if container else _DONE, container, index + 1)


def _key(cursor: Cursor) -> str | int:
    return cursor.key.key if cursor.key else cursor.members


def _word_end(text: bytearray, start: int) -> int | None:
    word = _WORDS[text[start]]
    written = text[start : start + len(word)]
    if not word.startswith(written):
        raise bad_byte(start + next(i for i, byte in enumerate(written) if byte != word[i]), b"", _SYNTAX)
    return start + len(word) if len(written) == len(word) else None


def _is_open_escape(text: bytearray, position: int) -> bool:
    """Whether the text ends within an escape. Anything else that stops a string is a flaw."""
    if _OPEN_ESCAPE.fullmatch(text, position):
        return True
    if _SURROGATE.match(text, position):
        cause = Cause("syntax", "", "a string holds half of a surrogate pair")
        halves = tuple(b"\\u%c%c" % (d, digit) for d in b"dD" for digit in b"89abcdefABCDEF")
        raise Flaw(lambda *_: cause.fault(position, excluded=halves), position)
    if text[position] < 0x20:
        raise bad_byte(
            position, bytes(range(0x20)), Cause("syntax", "", "a string holds a control character")
        )
    escape = _OPEN_ESCAPE.match(text, position)
    raise bad_byte(escape.end() if escape else position, b"", _SYNTAX)


def _check_encoding(text: bytearray, span: Value) -> None:
    try:
        text[span.start : span.end].decode()
    except UnicodeDecodeError as error:
        raise bad_byte(span.start + error.start, b"", Cause("syntax", "", "a string is not UTF-8")) from None
