"""The rules for keys that a backend's grammar was spared: each once, the required ones, and their order.

The reader follows which alternatives of the schema the text still fits. Usually the grammar has dropped the
same ones. But it knows nothing of required keys, so it may keep an alternative that the reader has dropped.
From then on the reader is *wary*, and also bars the values that only such an alternative allows.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from attrs import frozen

from socore._constraints.analysis import regex
from socore._constraints.analysis.schema.alternatives import NO_VALUE, Alternative, Table, written_key
from socore._constraints.decoding.checks.fault import FailedCheck
from socore._constraints.decoding.checks.json_text import JsonReader
from socore._constraints.decoding.checks.leaves import MISFIT, Reader
from socore._constraints.decoding.checks.spans import as_json, kind_of
from socore._constraints.decoding.scanner import Cursor, Kind, Lexeme, Location, ScanError, State, scan


class Barred(FailedCheck):
    """Text that the grammar may allow and the key rules do not. The grammar refuses all other failures."""


@frozen(eq=False, slots=False)
class Frame:
    """An open object or array, with the alternatives that its members so far fit."""

    outer: Frame | None
    alive: tuple[Alternative, ...]
    used: frozenset[str] = frozenset()
    """Its listed keys. One that the model made up is checked on the text."""
    count: int = 0
    last: str | None = None

    @cached_property
    def is_free(self) -> bool:
        """Whether the grammar leaves the keys of some alternative to these rules."""
        return any(each.order != "schema" for each in self.alive)

    @cached_property
    def taking_others(self) -> list[Alternative]:
        """The alternatives under which an unlisted key may come next."""
        return [
            each
            for each in self.alive
            if _is_open(each) and self._has_room(each) and (each.order == "any" or each.required <= self.used)
        ]

    def listed(self, beginning: bytes) -> Iterator[tuple[bytes, str]]:
        return (pair for each in self.alive for pair in each.keys_from(beginning))

    def offered(self, beginning: bytes) -> Iterator[bytes]:
        """Yield, as they are written, the listed keys with this beginning that may come next."""
        for each in self.alive:
            yield from (written for written, key in each.keys_from(beginning) if self._offers(each, key))

    def missing(self) -> list[str]:
        """Return the keys still required by the alternative that requires fewest, in the schema's order."""
        return min(self._missing.values(), key=len)

    def may_begin(self, written: bytes) -> bool:
        """Whether the next key may begin with these bytes."""
        if next(self.offered(written), None) is not None:
            return True
        if not self.taking_others or any(each.rest != NO_VALUE for each in self.taking_others):
            return bool(self.taking_others)
        # The grammar keeps other keys to their patterns, but not the beginning of a listed key.
        key = next((key for _, key in self.listed(written)), None)
        if key is None:
            return True
        head = next(key[:n] for n in range(len(key) + 1) if len(written_key(key[:n])) >= len(written))
        patterns = (text for each in self.taking_others for text, row in each.patterns.items() if row)
        return any(regex.may_begin(pattern, head) for pattern in patterns)

    def is_grammatical(self, written: bytes) -> bool:
        """Whether the grammar may allow a key that begins with these bytes."""
        return any(map(_is_open, self.alive)) or any(self.listed(written))

    def after(self, key: str, written: bytes) -> Frame | None:
        """Return the frame with this key written, or None if it may not come next.

        Order is no matter of validity, so one alternative's leave keeps all that have the key alive.
        """
        listed = any(key in each.properties for each in self.alive)
        if key in self.used or (listed and self.is_free and written != written_key(key)):
            return None
        having = [each for each in self.alive if each.member(key) != NO_VALUE]
        in_turn = {each for each in having if self._offers(each, key)}
        if not in_turn:
            return None
        alive = tuple(
            each
            for each in having
            if each in in_turn or (each.order != "schema" and (key in each.required or self._has_room(each)))
        )
        return Frame(self.outer, alive, self.used | {key} if listed else self.used, self.count + 1, key)

    def keeping(self, alive: tuple[Alternative, ...]) -> Frame:
        return self if alive == self.alive else Frame(self.outer, alive, self.used, self.count, self.last)

    @cached_property
    def _missing(self) -> dict[Alternative, list[str]]:
        return {each: [key for key in each.required_in_order if key not in self.used] for each in self.alive}

    def _offers(self, alternative: Alternative, key: str) -> bool:
        """Whether the key may come next under this alternative."""
        if key not in alternative.properties:
            return alternative in self.taking_others
        if key in self.used or alternative.properties[key] == NO_VALUE:
            return False
        missing, positions = self._missing[alternative], alternative.positions
        if key in alternative.required:
            return alternative.order == "any" or key == missing[0]
        if alternative.order == "schema":
            after = -1 if self.last is None else positions.get(self.last, len(positions))
            if not after < positions[key] < (positions[missing[0]] if missing else len(positions)):
                return False
        return self._has_room(alternative)

    def _has_room(self, alternative: Alternative) -> bool:
        """Whether `maxProperties` allows a key besides the required ones."""
        most = alternative.keywords.get("maxProperties")
        return most is None or self.count + len(self._missing[alternative]) < most


class KeyState(NamedTuple):
    cursor: Cursor
    frame: Frame | None = None
    wary: bool = False

    @property
    def guards_keys(self) -> bool:
        return self.frame is not None and (self.wary or self.frame.is_free)


class KeyReader(Reader):
    """Reads a JSON leaf whose value is described by the row `root` of `table`."""

    first_bytes = JsonReader.first_bytes

    def __init__(self, table: Table, root: int) -> None:
        self._table, self._root = table, root

    def begin(self, position: int, previous: object) -> KeyState:
        return KeyState(Cursor(position))

    def read(self, state: KeyState, text: bytearray, final: bool) -> tuple[KeyState | None, Sequence[int]]:
        try:
            for lexeme in scan(text, state.cursor, final=final):
                state = self._after(state, lexeme, text)
        except ScanError:
            raise _failure(barred=False) from None
        cursor = state.cursor
        if cursor.state == State.DONE:
            return None, (cursor.position,)
        if cursor.state == State.IN_KEY and state.frame and state.guards_keys:
            if not state.frame.may_begin(written := bytes(text[cursor.opened + 1 :])):
                raise _failure(barred=state.wary or state.frame.is_grammatical(written))
        elif state.wary and (start := cursor.value_start(text)) is not None:
            options = self.options(state, cursor.location, text[start])
            if not any(_may_begin(each, bytes(text[start:])) for each in options):
                raise _failure(barred=True)
        return state, ()

    def options(self, state: KeyState, location: Location, first_byte: int) -> tuple[Alternative, ...]:
        """Return the alternatives for the value at `location` that begins with this byte."""
        frame, kind = state.frame, kind_of(first_byte)
        rows = dict.fromkeys(each.member(location.step) for each in frame.alive) if frame else (self._root,)
        return tuple(each for row in rows for each in self._table[row] if each.kind == kind)

    def _after(self, state: KeyState, lexeme: Lexeme, text: bytearray) -> KeyState:
        kind, start, end, location, cursor = lexeme
        _, frame, wary = state
        if kind is Kind.OPENING:
            if not (alive := self.options(state, location, text[start])):
                raise _failure(barred=wary)
            frame = Frame(frame, alive)
        elif kind is Kind.VALUE:
            return self._finished(state, lexeme, text)
        elif frame and kind is Kind.KEY:
            key, written = location.key or "", bytes(text[start + 1 : end - 1])
            if (following := frame.after(key, written)) is None:
                raise _failure(barred=wary or (frame.is_free and frame.is_grammatical(written)))
            if len(following.alive) < len(frame.alive):  # perhaps for want of room, which the grammar has
                wary |= any("maxProperties" in each.keywords for each in frame.alive)
            frame = following
        elif frame and kind is Kind.SEPARATOR and cursor.state == State.KEY:
            if state.guards_keys and not frame.may_begin(b""):
                raise _failure(barred=True)
        elif frame and wary and kind is Kind.SEPARATOR:
            rows = (each.member(location.step) for each in frame.alive)
            if all(row == NO_VALUE for row in rows):
                raise _failure(barred=True)
        return KeyState(cursor, frame, wary)

    def _finished(self, state: KeyState, lexeme: Lexeme, text: bytearray) -> KeyState:
        """Keep the alternatives of the enclosing container that allow the value."""
        _, frame, wary = state
        unseen = False  # whether an alternative is dropped that the grammar keeps
        if frame and text[lexeme.start] in b"{[":
            count = state.cursor.location.before
            fitting = [each for each in frame.alive if each.required <= frame.used and each.least <= count]
            unseen = frame.is_free and len(fitting) < len(frame.alive)
            frame = frame.outer
        else:
            options = self.options(state, lexeme.location, text[lexeme.start])
            fitting = _accepting(options, text[lexeme.start : lexeme.end])
        if not fitting:
            raise _failure(barred=wary or unseen)
        if frame and len(frame.alive) > 1:
            step, kept = lexeme.location.step, set(fitting)
            alive = tuple(each for each in frame.alive if not kept.isdisjoint(self._table[each.member(step)]))
            wary |= unseen and alive != frame.alive
            frame = frame.keeping(alive)
        return KeyState(lexeme.cursor, frame, wary)


def _failure(*, barred: bool) -> FailedCheck:
    return (Barred if barred else FailedCheck)(lambda text, _: MISFIT.at(len(text)), 0 if barred else None)


def _is_open(alternative: Alternative) -> bool:
    return alternative.rest != NO_VALUE or any(alternative.patterns.values())


def _may_begin(alternative: Alternative, written: bytes) -> bool:
    values = alternative.keywords.get("enum")
    return values is None or any(as_json(value).startswith(written) for value in values)


def _accepting(options: Sequence[Alternative], written: bytearray) -> list[Alternative]:
    """Return the options that a scalar fits. If it fits none, the final check has the last word on it."""
    if len(options) == 1 and "enum" not in options[0].keywords:
        return list(options)
    try:
        value = json.loads(written)
    except ValueError:  # an integer of thousands of digits
        return list(options)
    # No grammar writes an integer as 1.0.
    possible = [e for e in options if not (isinstance(value, float) and e.keywords.get("type") == "integer")]
    fitting = [each for each in possible if each.accepts(value)]
    return fitting or [each for each in options if "enum" not in each.keywords]
