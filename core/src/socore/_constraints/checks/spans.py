"""Where the parts of a JSON value lie in the text."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

BLANKS = b" \t\n\r"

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


class Member(NamedTuple):
    """A property or an item."""

    start: int
    key: str | int
    value: Value


def kind_of(first_byte: int) -> str:
    return _KINDS.get(chr(first_byte), "number")


def spell(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def as_pointer(path: Sequence[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def place(path: Sequence[str | int]) -> str:
    return f"the value at {as_pointer(path)}" if path else "the reply"
