"""Where the parts of a JSON value lie in the text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from socore._plugins.pointer import as_pointer

BLANKS = b" \t\n\r"

_KINDS = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean", "n": "null"}
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][{}]|[-+.\w]+')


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
    tokens = _TOKEN.finditer(text, start, end)

    def value(first: re.Match[bytes]) -> Value:
        if first[0] not in b"{[":
            return Value(*first.span())
        members: list[Member] = []
        for token in tokens:
            if token[0] in b"}]":
                return Value(first.start(), token.end(), members)
            if first[0] == b"[":
                members.append(Member(token.start(), len(members), value(token)))
            else:
                members.append(Member(token.start(), json.loads(token[0].decode()), value(next(tokens))))
        return Value(first.start(), end, members)

    return value(next(tokens))


def kind_of(first_byte: int) -> str:
    return _KINDS.get(chr(first_byte), "number")


def as_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def canonical(written: bytes | bytearray) -> str:
    """Spell equal values alike: 1.0 is 1, and keys have no order."""
    return json.dumps(json.loads(written.decode(), parse_float=_whole_if_it_can), sort_keys=True)


def _whole_if_it_can(written: str) -> float:
    number = float(written)
    return int(number) if number.is_integer() else number


def place(path: Sequence[str | int]) -> str:
    return f"the value at {as_pointer(path)}" if path else "the reply"
