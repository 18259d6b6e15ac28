"""The next piece of text, best guess first: the prediction, precedents, JSON's skeleton, and repeats."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from socore._constraints.decoding.scanner import State
from socore._engine.messages import Job
from socore._engine.speculation.guess import Chance, Guess
from socore._engine.speculation.history import History
from socore._engine.speculation.layout import Layout
from socore._engine.speculation.precedents import Precedents
from socore._engine.speculation.prediction import Prediction
from socore._engine.speculation.repeats import repeat, string_guesses
from socore._plugins.constraint import JsonSchema, Literal, nodes
from socore._plugins.pointer import steps
from socore._plugins.subschemas import walk

_DIGITS = re.compile(rb"\.?\d+(?:\.\d+)?")
_CONSTANTS = (b"true", b"false", b"null")
_KEYS_TRIED = 12


class Guesser:
    """Follows one reply."""

    def __init__(self, job: Job, history: History, precedents: Precedents, *, guided: bool) -> None:
        self._history = history
        self._precedents = precedents
        self._prediction = Prediction(job.prediction) if job.prediction else None
        self._quotes = job.source is not None
        constraint = job.constraint.constraint if guided and job.constraint else None
        parts = (
            [node for node in nodes(constraint) if isinstance(node, JsonSchema | Literal)]
            if constraint
            else []
        )
        schemas = [part.schema for part in parts if isinstance(part, JsonSchema)]
        # The fixed text around JSON, as in a tool call.
        self._opening = parts[0].text.encode() if schemas and isinstance(parts[0], Literal) else b""
        closings = [
            after.text
            for part, after in pairwise(parts)
            if isinstance(part, JsonSchema) and isinstance(after, Literal)
        ]
        self._closing = closings[-1].encode() if closings else b""
        self._is_json = bool(schemas)
        self._keys = list(dict.fromkeys(_keys(schemas)))
        self._key_after = {key: index + 1 for index, key in enumerate(self._keys)}
        self._text = b""
        self._layout = Layout()

    def follow(self, text: bytes) -> Layout:
        """Catch up with the reply's text."""
        if not text.startswith(self._text):
            self._text, self._layout = b"", Layout()
        new = text[len(self._text) :]
        self._history.set_reply(len(self._text), new)
        self._text = text
        if self._is_json:
            self._layout = self._layout.read(new)
        return self._layout

    def advance(self, layout: Layout, data: bytes) -> Layout:
        return layout.read(data) if self._is_json else layout

    def guesses(self, layout: Layout, ahead: bytes, chance: Chance) -> Iterator[Guess]:
        """Guess what follows the reply and `ahead`, which `layout` has read."""
        written, known = self._text + ahead, []
        if self._prediction and (text := self._prediction.continuation(written, settled=not ahead)):
            known.append(Guess(text, "predicted"))
        if usual := self._precedents.continuation(written):
            known.append(Guess(*usual))
        for guess in self._from_the_request(layout, ahead, chance):
            better = [each for each in known if _is_better(each, guess, chance)]
            yield from (*better, guess)
            known = [each for each in known if each not in better]
        yield from known

    def _from_the_request(self, layout: Layout, ahead: bytes, chance: Chance) -> Iterator[Guess]:
        word = layout.tail.lstrip()
        if layout.cursor is None:
            yield from self._outside_json(layout, self._text + ahead)
        elif not word:
            if not ahead and layout.text.endswith(b",") and b", \n" in layout.text:
                # A model that ends lines with the comma's own token adds a space after a quote that was cut.
                yield Guess(b" " + layout.gap(), "skeleton")
            for text, kind in self._skeleton(layout):
                if text.startswith(layout.tail) and text != layout.tail:
                    yield Guess(text[len(layout.tail) :], kind)
        elif layout.expects_key:
            yield from self._key(layout.key, word[1:])
        elif word == b'"' and (last := layout.values[1]) and (last == b'""' or last == layout.values[0]):
            yield Guess(last[1:], "same value")
        elif word.startswith(b'"'):
            yield from string_guesses(self._history, word[1:], chance, quotes=self._quotes)
        else:
            yield from self._scalar(layout, word)

    def _outside_json(self, layout: Layout, written: bytes) -> Iterator[Guess]:
        if self._is_json and not written:
            yield from (Guess(self._opening, "frame"), Guess(b"{", "style"))
        elif self._is_json and layout.state == State.DONE:
            closing = self._closing
            begun = max(count for count in range(len(closing) + 1) if written.endswith(closing[:count]))
            if begun or written.endswith((b"}", b"]")):
                yield Guess(closing[begun:], "frame")
        elif found := repeat(self._history, written):
            yield found

    def _skeleton(self, layout: Layout) -> Iterator[Guess]:
        """Guess whitespace and the lexeme that begins after it."""
        if layout.state == State.COLON:
            yield Guess(b":", "skeleton")
            return
        kind = "skeleton" if layout.margins else "style"
        if layout.state == State.COMMA:
            yield Guess(b",", "skeleton" if layout.in_object else "another item")
            beginnings = [Guess(b"}" if layout.in_object else b"]", kind)]
        elif layout.expects_key:
            beginnings = [Guess(b'"', kind)]
        else:
            beginnings = [Guess(mark, kind) for mark in (b'"', b"{", b"[")]
            beginnings.append(Guess(b"true", "boolean"))
        gaps = dict.fromkeys([layout.gap(), b"", b" ", b" " + layout.gap()])
        for gap in gaps:
            for text, kind in beginnings:
                yield Guess(gap + text, kind)
        yield Guess(next(iter(gaps)), "skeleton")

    def _key(self, previous: bytes, written: bytes) -> Iterator[Guess]:
        first = self._key_after.get(previous, 0)
        for step in range(min(_KEYS_TRIED, len(self._keys))):
            key = self._keys[(first + step) % len(self._keys)]
            if key.startswith(written):
                yield Guess(key[len(written) :] + b'"', "key")

    def _scalar(self, layout: Layout, written: bytes) -> Iterator[Guess]:
        whole = written in _CONSTANTS
        for constant in _CONSTANTS if not whole else ():
            if constant.startswith(written):
                yield Guess(constant[len(written) :], "skeleton")
        found = repeat(self._history, written, is_value=True) if len(written) > 1 else None
        if found and (digits := _DIGITS.match(found.text)):
            yield Guess(digits[0], found.kind)
        for text, kind in self._skeleton(layout._replace(state=State.COMMA)):
            if text:
                yield Guess(text, kind if whole else "number end")


def _is_better(known: Guess, other: Guess, chance: Chance) -> bool:
    """Where a prediction agrees with another guess, the prediction gets the credit."""
    agrees = known.kind == "predicted" and known.text.startswith(other.text)
    return agrees or chance(known.kind) > chance(other.kind)


def _keys(schemas: list[Any]) -> Iterator[bytes]:
    """Yield property names as a reply would write them, each followed by those inside it."""
    for schema in schemas:
        for pointer, _ in walk(schema):
            parent, _, name = pointer.rpartition("/")
            if parent.endswith("/properties"):
                yield json.dumps(steps(f"/{name}")[0], ensure_ascii=False)[1:-1].encode()
