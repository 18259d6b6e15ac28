"""Splits a reply's text, as it arrives, into content and tool calls."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from attrs import frozen

from socore._api.chat.arguments import JsonValue, KeyedArguments
from socore._api.chat.calls import Calls
from socore._api.chat.tools import Tool
from socore._api.documents import Origin
from socore._plugins.pointer import as_pointer


@frozen
class Content:
    text: str


@frozen
class CallStart:
    index: int
    id: str
    tool: Tool

    @property
    def name(self) -> str:
        return self.tool.name


@frozen
class CallArguments:
    index: int
    text: str


Piece: TypeAlias = Content | CallStart | CallArguments


class ContentReader:
    """Reads one choice. This one is for replies that cannot call: all of their text is content."""

    called = False
    origins: Sequence[Origin] = ()
    """Of each value in the calls."""

    def feed(self, text: str) -> list[Piece]:
        return [Content(text)] if text else []

    def finish(self) -> list[Piece]:
        """Give up what was held back in case it began a call."""
        return []


class CallReader(ContentReader):
    """Reads text that `calls.constraint` let through, so it never goes back.

    `written` is the start of the reply that stands in the prompt. Each state takes what it can from the
    held text and names the next state, or leaves the state as it is to wait for more.
    """

    def __init__(self, calls: Calls, written: str = "", *, strip_leading_space: bool = False) -> None:
        self._calls = calls
        self._triggers = calls.triggers
        self._heads = calls.head_pattern()
        self._tools = {tool.name: tool for tool in calls.toolbox.callable}
        self.origins = self._origins = list[Origin]()
        self._held = written
        self._strip = strip_leading_space
        self._index = -1
        self._fed = self._offset = 0  # in bytes: the reply so far, and where the latest arguments begin
        self._value: JsonValue | KeyedArguments = JsonValue()
        self._state: Callable[[], Iterator[Piece]] = self._text
        if calls.toolbox.must_call:
            self._state = self._head
        elif calls.before_answer:
            self._state = self._call_or_marked_answer
        elif calls.answer is not None:
            self._state = self._call_or_answer

    def feed(self, text: str) -> list[Piece]:
        self._held += text
        self._fed += len(text.encode())
        pieces: list[Piece] = []
        while True:
            state = self._state
            pieces += state()
            if self._state == state:
                return pieces

    def finish(self) -> list[Piece]:
        if self._state in (self._text, self._call_or_answer):
            return list(self._answer())
        return []

    def _text(self) -> Iterator[Piece]:
        if self._strip and self._held:
            self._held, self._strip = self._held.removeprefix(" "), False
        starts = [start for trigger in self._triggers if (start := self._held.find(trigger)) >= 0]
        if starts:
            self._state = self._head
        end = min(starts) if starts else self._unfinished_trigger()
        # Whitespace waits too: before a call it is only layout.
        if content := self._held[:end].rstrip():
            self._held = self._held[len(content) :]
            yield Content(content)

    def _unfinished_trigger(self) -> int:
        held, first = self._held, self._triggers[0][0]
        start = held.find(first, max(0, len(held) - max(map(len, self._triggers))))
        while start >= 0 and not any(trigger.startswith(held[start:]) for trigger in self._triggers):
            start = held.find(first, start + 1)
        return start if start >= 0 else len(held)

    def _call_or_answer(self) -> Iterator[Piece]:
        if self._held.startswith(self._triggers):
            self._state = self._head
        elif not any(trigger.startswith(self._held) for trigger in self._triggers):
            self._state = self._answer
        yield from ()

    def _call_or_marked_answer(self) -> Iterator[Piece]:
        if self._held.startswith(self._triggers):
            self._state = self._head
        elif self._held.startswith(self._calls.before_answer):
            self._held, self._state = self._held.removeprefix(self._calls.before_answer), self._answer
        yield from ()

    def _answer(self) -> Iterator[Piece]:
        text, self._held = self._held, ""
        if text:
            yield Content(text)

    def _head(self) -> Iterator[Piece]:
        if head := self._heads.search(self._held):
            self._held = self._held[head.end() :]
            self._index += 1
            self._offset, form = self._fed - len(self._held.encode()), self._calls.format
            if form.arguments:
                self._value = KeyedArguments(
                    self._calls.members[head[1]], form.arguments.separator, form.after_arguments
                )
            else:
                self._value = JsonValue()
                self._origins.append(Origin(self._offset, self._index))
            self._state = self._arguments
            self.called = True
            yield CallStart(self._index, f"call_{secrets.token_hex(12)}", self._tools[head[1]])

    def _arguments(self) -> Iterator[Piece]:
        text, self._held = self._value.take(self._held)
        while isinstance(self._value, KeyedArguments) and self._value.values:
            taken, key = self._value.values.pop(0)
            self._origins.append(Origin(self._offset + taken, self._index, as_pointer([key])))
        if self._value.closed:
            self._state = self._head
        if text:
            yield CallArguments(self._index, text)


class BufferingReader(ContentReader):
    """For answers that could pass for calls, such as those of the regex `.*`.

    The grammar may have let such text through as an answer, with arguments that no tool takes. So a reply
    that begins like a call is held to its end, and is content unless it is made of valid calls.
    """

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._triggers = calls.triggers
        self._held: str | None = ""

    def feed(self, text: str) -> list[Piece]:
        if self._held is not None:
            text = self._held = self._held + text
            if any(trigger.startswith(text[: len(trigger)]) for trigger in self._triggers):
                return []
            self._held = None
        return super().feed(text)

    def finish(self) -> list[Piece]:
        if not self._held:
            return []
        # The whole text is fed at once, so each call comes as its start and all its arguments.
        reader = CallReader(self._calls)
        pieces = reader.feed(self._held)
        names = [piece.name for piece in pieces if isinstance(piece, CallStart)]
        arguments = [piece.text for piece in pieces if isinstance(piece, CallArguments)]
        self.called = self._calls.are_all_of(self._held, list(zip(names, arguments, strict=True)))
        self.origins = reader.origins if self.called else ()
        return pieces if self.called else [Content(self._held)]
