"""Where the parts of a JSON value lie in the text."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from socore._constraints.decoding.scanner import Cursor, Kind, scan
from socore._plugins.pointer import as_pointer

_KINDS = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean", "n": "null"}


class Value(NamedTuple):
    start: int
    end: int
    members: Sequence[Member] = ()

    def parse(self, text: bytes | bytearray) -> Any:
        return json.loads(text[self.start : self.end].decode())

    def after(self, count: int) -> int:
        """The position just after the first `count` members, before any whitespace or comma."""
        return self.members[count - 1].value.end if count else self.start + 1

    def at(self, path: Sequence[str | int]) -> Value:
        """Follow `path` as far as it leads."""
        value = self
        for step in path:
            value = next((one.value for one in value.members if str(one.key) == str(step)), value)
        return value

    def backwards(self) -> Iterator[Value]:
        """Yield this value and all those in it, by falling end."""
        yield self
        for member in reversed(self.members):
            yield from member.value.backwards()

    def depth(self) -> int:
        return 1 + max((member.value.depth() for member in self.members), default=0)


class Member(NamedTuple):
    """A property or an item."""

    start: int
    key: str | int
    value: Value


def outline(text: bytes, start: int, end: int) -> Value:
    """Find the parts of well-formed JSON. A container that is cut off after a member ends there."""
    levels: list[list[Member]] = [[]]
    key_starts: list[int] = []
    for kind, first, last, location, _ in scan(text[:end], Cursor(start), final=True):
        if kind is Kind.OPENING:
            levels.append([])
        elif kind is Kind.KEY:
            key_starts.append(first)
        elif kind is Kind.VALUE:
            value = Value(first, last, levels.pop() if text[first] in b"{[" else ())
            if location.container is None:
                return value
            member_start = first if location.key is None else key_starts.pop()
            levels[-1].append(Member(member_start, location.step, value))
    return Value(start, end, levels[-1])


def kind_of(first_byte: int) -> str:
    return _KINDS.get(chr(first_byte), "number")


def as_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def canonical(written: bytes | bytearray) -> str:
    """Write equal values alike: 1.0 is 1, and keys have no order."""
    return json.dumps(json.loads(written.decode(), parse_float=_whole_if_it_can), sort_keys=True)


def _whole_if_it_can(written: str) -> float:
    number = float(written)
    return int(number) if number.is_integer() else number


def place(path: Sequence[str | int]) -> str:
    return f"the value at {as_pointer(path)}" if path else "the reply"
