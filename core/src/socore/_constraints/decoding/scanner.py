"""A strict JSON scanner for text that is still being written. It knows the pointer and state at each byte.

A `Cursor` never changes and the text is passed in whole, so a rollback is a return to an earlier cursor.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, IntEnum, auto
from typing import NamedTuple, TypeAlias

Text: TypeAlias = bytes | bytearray

BLANKS = b" \t\n\r"
NUMBER = re.compile(rb"-?(0|[1-9][0-9]*)(?:\.([0-9]+))?(?:[eE][-+]?([0-9]+))?")
"""Its groups are the digits of the whole part, the fraction and the exponent."""

_OPEN_NUMBER = re.compile(rb"-?(?:(?:0|[1-9][0-9]*)(?:\.|(?:\.[0-9]+)?(?:[eE][-+]?[0-9]*)?))?")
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
_WORDS = {word[0]: word for word in (b"true", b"false", b"null")}
_QUOTE, _COMMA, _COLON = b'",:'


class State(IntEnum):
    """What comes next. Where a container's first member may come, so may its end."""

    VALUE = auto()
    FIRST_VALUE = auto()
    KEY = auto()
    FIRST_KEY = auto()
    COLON = auto()
    COMMA = auto()
    IN_VALUE = auto()
    """Inside a string that is a value."""
    IN_KEY = auto()
    DONE = auto()


class Kind(Enum):
    BLANKS = auto()
    OPENING = auto()
    KEY = auto()
    SEPARATOR = auto()
    PART = auto()
    """As much of an unfinished string as there is."""
    VALUE = auto()
    """A whole value. For an object or an array it comes with the closing bracket, and spans all of it."""


class Problem(Enum):
    SYNTAX = "the text is not JSON"
    NO_VALUE = "no value begins like this"
    SURROGATE = "a string holds half of a surrogate pair"
    CONTROL = "a string holds a control character"
    ENCODING = "a string is not UTF-8"


class ScanError(ValueError):
    def __init__(self, position: int, problem: Problem = Problem.SYNTAX) -> None:
        super().__init__(problem.value)
        self.position = position
        self.problem = problem


class Container(NamedTuple):
    """An object or an array that is open."""

    location: Location
    start: int
    is_object: bool
    depth: int


class Location(NamedTuple):
    """Where a value stands: at the root, or as a member of a container."""

    container: Container | None = None
    before: int = 0
    """How many members come before it."""
    previous_end: int = 0
    """Where the last of those ends, or the opening bracket."""
    key: str | None = None
    """None in an array, and in an object until the key is read."""

    @property
    def step(self) -> str | int:
        return self.before if self.key is None else self.key

    def path(self) -> list[str | int]:
        return [*self.container.location.path(), self.step] if self.container else []


class Cursor(NamedTuple):
    """`Cursor(position)` is the start of a JSON text, which has no whitespace before it."""

    position: int = 0
    """Everything before it has been read. An unfinished number, word, escape or blank run is read again."""
    state: State = State.VALUE
    location: Location = Location()
    opened: int = 0
    """Where the string that is being written starts."""

    @property
    def expects_value(self) -> bool:
        return self.state <= State.FIRST_VALUE

    def value_start(self, text: Text) -> int | None:
        """Where the unfinished string, number or word begins, if the text stops inside such a value."""
        if self.state == State.IN_VALUE:
            return self.opened
        begun = self.expects_value and self.position < len(text) and text[self.position] not in BLANKS
        return self.position if begun else None


class Lexeme(NamedTuple):
    kind: Kind
    start: int
    end: int
    location: Location
    """Of the value that it opens, names or is."""
    cursor: Cursor
    """Just after it."""


def scan(text: Text, cursor: Cursor, *, final: bool = False) -> Iterator[Lexeme]:
    """Read on until the text or the root value ends, and raise `ScanError` at a byte that is not JSON.

    With `final` no more text will come, so a number at its end is whole.
    """
    while cursor.position < len(text) and cursor.state != State.DONE:
        if (lexeme := _next(text, cursor, final)) is None:
            return
        yield lexeme
        cursor = lexeme.cursor


def advance(text: Text, cursor: Cursor) -> Cursor:
    """Return the cursor at the end of the text, or of the root value."""
    for lexeme in scan(text, cursor):
        cursor = lexeme.cursor
    return cursor


def values(text: Text, start: int) -> Iterator[Lexeme]:
    """Yield each value that is finished in the JSON at `start`, a container after its members."""
    with suppress(ScanError):
        lexemes = scan(text, Cursor(start), final=bool(NUMBER.fullmatch(text, start)))
        yield from (lexeme for lexeme in lexemes if lexeme.kind is Kind.VALUE)


def leaves(text: Text, start: int) -> Iterator[Lexeme]:
    """Yield those of the `values` that have no members."""
    latest = -1
    for value in values(text, start):
        if value.start > latest:
            latest = value.start
            yield value


def _next(text: Text, cursor: Cursor, final: bool) -> Lexeme | None:
    position, state, location, _ = cursor
    if state >= State.IN_VALUE:
        return _string(text, cursor, position)
    byte, container, end = text[position], location.container, position + 1
    if container is None:
        return _value(text, position, location, final)
    if byte in BLANKS:
        end = _end_of(_BLANK_RUN, text, position)
        run = Lexeme(Kind.BLANKS, position, end, location, Cursor(end, state, location))
        return run if end < len(text) else None
    may_close = state in (State.COMMA, State.FIRST_VALUE, State.FIRST_KEY)
    if may_close and byte == ord("}" if container.is_object else "]"):
        return _whole(container.location, container.start, end)
    if state <= State.FIRST_VALUE:
        return _value(text, position, location, final)
    if (state, byte) in ((State.COMMA, _COMMA), (State.COLON, _COLON)):
        following = State.KEY if byte == _COMMA and container.is_object else State.VALUE
        return Lexeme(Kind.SEPARATOR, position, end, location, Cursor(end, following, location))
    if state in (State.KEY, State.FIRST_KEY) and byte == _QUOTE:
        return _string(text, Cursor(end, State.IN_KEY, location, position), position)
    raise ScanError(position)


def _value(text: Text, start: int, location: Location, final: bool) -> Lexeme | None:
    byte = text[start]
    if byte == _QUOTE:
        return _string(text, Cursor(start + 1, State.IN_VALUE, location, start), start)
    if byte in b"{[":
        depth = location.container.depth + 1 if location.container else 1
        inner = Container(location, start, byte == ord("{"), depth)
        state = State.FIRST_KEY if inner.is_object else State.FIRST_VALUE
        inside = Cursor(start + 1, state, Location(inner, 0, start + 1))
        return Lexeme(Kind.OPENING, start, start + 1, location, inside)
    end = _word_end(text, start) if byte in _WORDS else _number_end(text, start, final)
    return None if end is None else _whole(location, start, end)


def _whole(location: Location, start: int, end: int) -> Lexeme:
    container = location.container
    following = Location(container, location.before + 1, end)
    return Lexeme(
        Kind.VALUE, start, end, location, Cursor(end, State.COMMA if container else State.DONE, following)
    )


def _number_end(text: Text, start: int, final: bool) -> int | None:
    if not final and _OPEN_NUMBER.fullmatch(text, start):
        return None
    if number := NUMBER.match(text, start):
        return number.end()
    raise ScanError(start + (text[start] == ord("-")), Problem.NO_VALUE)


def _word_end(text: Text, start: int) -> int | None:
    word = _WORDS[text[start]]
    written = text[start : start + len(word)]
    if not word.startswith(written):
        raise ScanError(start + next(index for index, byte in enumerate(written) if byte != word[index]))
    return start + len(word) if len(written) == len(word) else None


def _string(text: Text, cursor: Cursor, unread: int) -> Lexeme | None:
    position, state, location, opened = cursor
    end = _end_of(_STRING_BODY, text, position)
    if end == len(text) or text[end] != _QUOTE:
        _check_unfinished(text, end)
        part = Lexeme(Kind.PART, unread, end, location, Cursor(end, state, location, opened))
        return part if end > unread else None
    try:
        written = text[opened : end + 1].decode()
    except UnicodeDecodeError as error:
        raise ScanError(opened + error.start, Problem.ENCODING) from None
    if state == State.IN_VALUE:
        return _whole(location, opened, end + 1)
    key = json.loads(written) if "\\" in written else written[1:-1]
    named = Location(location.container, location.before, location.previous_end, key)
    return Lexeme(Kind.KEY, opened, end + 1, named, Cursor(end + 1, State.COLON, named))


def _check_unfinished(text: Text, position: int) -> None:
    """A string may stop short only because the text does, perhaps within an escape."""
    if position == len(text) or _OPEN_ESCAPE.fullmatch(text, position):
        return
    if _SURROGATE.match(text, position):
        raise ScanError(position, Problem.SURROGATE)
    if text[position] < 0x20:
        raise ScanError(position, Problem.CONTROL)
    raise ScanError(_end_of(_OPEN_ESCAPE, text, position))


def _end_of(pattern: re.Pattern[bytes], text: Text, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
