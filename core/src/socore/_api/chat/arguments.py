"""Reads one call's arguments as they arrive, and gives them as the text of a JSON object."""

import json
from collections.abc import Sequence
from contextlib import suppress

from socore._api.chat.keyed import Argument
from socore._constraints.decoding.scanner import Cursor, ScanError, State, advance
from socore._errors import GenerationError
from socore._plugins.pointer import as_pointer


class JsonValue:
    """Finds the end of a valid JSON value."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._cursor = Cursor()

    @property
    def closed(self) -> bool:
        return self._cursor.state == State.DONE

    def take(self, text: str) -> tuple[str, str]:
        """Split `text` into more of the value and what follows it."""
        self._text += text.encode()
        with suppress(ScanError):  # Only an answer that looks like a call has such arguments.
            self._cursor = advance(self._text, self._cursor)
        rest = self._text[self._cursor.position :].decode() if self.closed else ""
        return text[: len(text) - len(rest)], rest


class KeyedArguments:
    """Reads what `keyed_constraint` let through, up to and with `end`."""

    def __init__(self, members: Sequence[Argument], separator: str, end: str) -> None:
        self.closed = False
        self.values: list[tuple[int, str]] = []
        """For each value, how many bytes were taken before it, and its key."""
        self._members, self._separator, self._end = members, separator, end
        self._taken = 0
        self._given: dict[str, str] = {}  # the JSON of each value that is complete
        self._value = ""
        self._member: Argument | None = None
        self._json = JsonValue()
        self._begun = False

    def take(self, text: str) -> tuple[str, str]:
        """Return more of the JSON object, and what of `text` is not read yet."""
        written = ""
        while not self.closed:
            member = self._member
            more, rest = self._in_value(member, text) if member else self._between(text)
            self._taken += len(text.encode()) - len(rest.encode())
            current = member or self._member
            written += "" if current and current.key in self._given else more
            if member:
                self._value += more
                if not self._member:
                    self._end_value(member.key)
            elif self._member:
                self.values.append((self._taken, self._member.key))
            stuck, text = rest == text and member is self._member, rest
            if stuck:
                break
        return written, text

    def _end_value(self, key: str) -> None:
        """A grammar that let each optional key come anywhere, but once only, would be exponentially large."""
        value, self._value = self._value, ""
        if self._given.setdefault(key, value) != value:
            raise GenerationError(
                f"The model gave two values for the argument `{key}` of a tool call.",
                pointer=as_pointer([key]),
            )

    def _between(self, text: str) -> tuple[str, str]:
        for member in self._members:
            if text.startswith(member.head):
                self._member, self._json, self._begun = member, JsonValue(), False
                lead = ", " if self._given else "{"
                return f"{lead}{_json(member.key)}: ", text.removeprefix(member.head)
        if text.startswith(self._end):
            self.closed = True
            return "}" if self._given else "{}", text.removeprefix(self._end)
        undecided = any(
            each.startswith(text) for each in (self._end, *(member.head for member in self._members))
        )
        return "", text if undecided else text.removeprefix(self._separator)

    def _in_value(self, member: Argument, text: str) -> tuple[str, str]:
        if member.is_json:
            if not self._json.closed:
                return self._json.take(text)
            if text.startswith(member.tail):
                self._member = None
            return "", text.removeprefix(member.tail)
        value, tail, rest = text.partition(member.tail)
        if tail:
            self._member = None
            is_null = member.nullable and not self._begun and value == "null"
            return "null" if is_null else _json(value)[self._begun :], rest
        # What may be the beginning of the tail waits, and so does what may yet be a null.
        sure = next(end for end in range(len(text) + 1) if member.tail.startswith(text[end:]))
        if not sure or (member.nullable and not self._begun and "null".startswith(text[:sure])):
            return "", text
        begun, self._begun = self._begun, True
        return _json(text[:sure])[begun:-1], text[sure:]


def _json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
