"""The whitespace style of the JSON in a reply so far, and the state in which it stops."""

import re
from typing import NamedTuple, Self

from socore._constraints.decoding.scanner import Cursor, Kind, Lexeme, ScanError, State, scan

_OPENING = re.compile(rb"[\[{]")
_INDENT = b"\n  "


class Layout(NamedTuple):
    """Any bracket is taken to open JSON, since a wrong idea of the text only makes for wrong guesses."""

    text: bytes = b""
    cursor: Cursor | None = None
    """None outside brackets."""
    read_to: int = 0
    """The end of the last whole lexeme that is not whitespace."""
    key: bytes = b""
    """The latest key, without its quotes."""
    values: tuple[bytes, bytes] = (b"", b"")
    """The two latest strings that are values."""
    margins: tuple[bytes, ...] = ()
    """For each open bracket that has a member, the whitespace before the first."""
    space: bytes = b" "
    """What followed the latest colon."""
    state: State = State.VALUE
    """After that lexeme."""

    @property
    def tail(self) -> bytes:
        """Whitespace, then an unfinished string, number or word."""
        return self.text[self.read_to :]

    @property
    def in_object(self) -> bool:
        container = self.cursor and self.cursor.location.container
        return bool(container and container.is_object)

    @property
    def expects_key(self) -> bool:
        return self.state in (State.KEY, State.FIRST_KEY)

    @property
    def after_colon(self) -> bool:
        return self.state == State.VALUE and self.in_object

    @property
    def after_comma(self) -> bool:
        return self.state in (State.KEY, State.VALUE) and not self.after_colon

    def gap(self) -> bytes:
        """Guess the whitespace before the next key or value, or after a value the closing bracket's."""
        if self.after_colon:
            return self.space
        if not self.margins:
            return _INDENT
        margin = self.margins[-1]
        if b"\n" not in margin:
            return self.space if self.after_comma else margin
        lines = [b"\n", *(outer for outer in self.margins if b"\n" in outer)]
        if self.state == State.COMMA:
            return lines[-2]
        return margin if self.after_comma else margin + lines[1].rpartition(b"\n")[2]

    def read(self, data: bytes) -> Self:
        layout = self._replace(text=self.text + data)
        while True:
            text, cursor = layout.text, layout.cursor
            if cursor is None:
                if not (opening := _OPENING.search(text, layout.read_to)):
                    return layout._replace(read_to=len(text))
                cursor = Cursor(opening.start())
            try:
                for lexeme in scan(text, cursor):
                    layout = layout._after(lexeme)
            except ScanError as error:
                layout = type(self)(text, read_to=error.position + 1, state=State.DONE)
            if layout.cursor:
                return layout

    def _after(self, lexeme: Lexeme) -> Self:
        kind, start, end, _, cursor = lexeme
        if kind in (Kind.BLANKS, Kind.PART):
            return self._replace(cursor=cursor)
        if cursor.state == State.DONE:
            return type(self)(self.text, read_to=end, state=State.DONE)
        closes = kind is Kind.VALUE and start < self.read_to
        gap = self.text[self.read_to : end - 1 if closes else start]
        margins = (*self.margins, gap) if self.state in (State.FIRST_KEY, State.FIRST_VALUE) else self.margins
        is_string = kind is Kind.VALUE and self.text.startswith(b'"', start)
        return type(self)(
            text=self.text,
            cursor=cursor,
            read_to=end,
            key=self.text[start + 1 : end - 1] if kind is Kind.KEY else self.key,
            values=(self.values[1], self.text[start:end]) if is_string else self.values,
            margins=margins[:-1] if closes else margins,
            space=gap[:1] if self.after_colon else self.space,
            state=cursor.state,
        )
