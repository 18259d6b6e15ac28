"""A place in JSON text, and the whitespace style of the text before it."""

import re
from typing import NamedTuple, Self

_LEXEME = re.compile(rb'(\s*+)("(?:[^"\\]++|\\.)*+"|[][{}:,]|[^][{}:,"\s]++(?=[]},\s]))', re.DOTALL)
_OPENING = re.compile(rb"[\[{]")

KEY, VALUE = b"key", b"value"


class Cursor(NamedTuple):
    """It does not validate: a wrong idea of the text only makes for wrong guesses."""

    brackets: bytes = b""
    """Those that are open. With none, the text is not taken for JSON until one opens."""
    last: bytes = b""
    """The last whole lexeme: a punctuation mark, `KEY` or `VALUE`."""
    key: bytes = b""
    """The latest key, without its quotes."""
    tail: bytes = b""
    """What follows `last`: whitespace, then an unfinished string or number."""

    @property
    def in_object(self) -> bool:
        return self.brackets.endswith(b"{")

    @property
    def wants_key(self) -> bool:
        return self.in_object and self.last in (b"{", b",")

    def read(self, data: bytes, style: "Style | None" = None) -> Self:
        """Move on over `data`, and show `style` the whitespace in it."""
        cursor, text, position = self, self.tail + data, 0
        while True:
            if not cursor.brackets:
                opening = _OPENING.search(text, position)
                if not opening:
                    return type(self)(last=cursor.last)
                cursor, position = type(self)(opening[0], opening[0]), opening.end()
            lexeme = _LEXEME.match(text, position)
            if not lexeme:
                return cursor._replace(tail=text[position:])
            if style:
                style.note(cursor, *lexeme.groups())
            cursor, position = cursor._after(lexeme[2]), lexeme.end()

    def _after(self, lexeme: bytes) -> Self:
        if lexeme in (b"{", b"["):
            return self._replace(brackets=self.brackets + lexeme, last=lexeme)
        if lexeme in (b"}", b"]"):
            return self._replace(brackets=self.brackets[:-1], last=VALUE)
        if lexeme in (b":", b","):
            return self._replace(last=lexeme)
        return self._replace(last=KEY, key=lexeme[1:-1]) if self.wants_key else self._replace(last=VALUE)


class Style:
    """How this reply lays out its JSON. Until it shows, the guess is two spaces of indent."""

    def __init__(self) -> None:
        self.known = False
        self._indent = b"  "
        self._broken = {b"{": True, b"[": False}  # whether each kind of bracket has a line per member
        self._spaces = {b":": b" ", b",": b" "}

    def note(self, cursor: Cursor, gap: bytes, lexeme: bytes) -> None:
        """`gap` stood between `cursor` and `lexeme`."""
        if cursor.last in self._broken and lexeme not in (b"}", b"]"):
            self.known = True
            _, newline, indent = gap.rpartition(b"\n")
            self._broken[cursor.last] = bool(newline)
            if newline:
                self._indent = indent[: len(indent) // len(cursor.brackets)]
        elif cursor.last in self._spaces and b"\n" not in gap:
            self._spaces[cursor.last] = gap

    def gap(self, cursor: Cursor) -> bytes:
        """The whitespace before the next key or value, or before the closing bracket after a value."""
        if cursor.last != b":" and self._broken[cursor.brackets[-1:]]:
            return b"\n" + self._indent * (len(cursor.brackets) - (cursor.last == VALUE))
        return self._spaces.get(cursor.last, b"")
