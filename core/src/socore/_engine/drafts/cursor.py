"""A place in JSON text, and the whitespace style of the text before it."""

import re
from typing import NamedTuple, Self

_LEXEME = re.compile(rb'(\s*+)("(?:[^"\\]++|\\.)*+"|[][{}:,]|[^][{}:,"\s]++(?=[]},\s]))', re.DOTALL)
_OPENING = re.compile(rb"[\[{]")
_INDENT = b"\n  "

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
    margins: tuple[bytes, ...] = ()
    """For each open bracket that has a member, the whitespace before the first."""
    space: bytes = b" "
    """What followed the latest colon."""

    @property
    def in_object(self) -> bool:
        return self.brackets.endswith(b"{")

    @property
    def wants_key(self) -> bool:
        return self.in_object and self.last in (b"{", b",")

    def gap(self) -> bytes:
        """Guess the whitespace before the next key or value, or after a value the closing bracket's."""
        if self.last == b":":
            return self.space
        if not self.margins:
            return _INDENT
        margin = self.margins[-1]
        if b"\n" not in margin:
            return self.space if self.last == b"," else margin
        lines = [b"\n", *(outer for outer in self.margins if b"\n" in outer)]
        if self.last == VALUE:
            return lines[-2]
        return margin if self.last == b"," else margin + lines[1].rpartition(b"\n")[2]

    def read(self, data: bytes) -> Self:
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
            cursor, position = cursor._after_gap(lexeme[1])._after(lexeme[2]), lexeme.end()

    def _after_gap(self, gap: bytes) -> Self:
        if self.last in (b"{", b"["):
            return self._replace(margins=(*self.margins, gap))
        return self._replace(space=gap[:1]) if self.last == b":" else self

    def _after(self, lexeme: bytes) -> Self:
        if lexeme in (b"{", b"["):
            return self._replace(brackets=self.brackets + lexeme, last=lexeme)
        if lexeme in (b"}", b"]"):
            return self._replace(brackets=self.brackets[:-1], margins=self.margins[:-1], last=VALUE)
        if lexeme in (b":", b","):
            return self._replace(last=lexeme)
        return self._replace(last=KEY, key=lexeme[1:-1]) if self.wants_key else self._replace(last=VALUE)
