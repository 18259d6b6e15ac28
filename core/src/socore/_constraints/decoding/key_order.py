"""The part of a mask that the key rules make: it follows the same tokens as the backend's matcher."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from socore._constraints.analysis.schema.alternatives import NO_VALUE
from socore._constraints.decoding.bitmask import Mask, has, pack, unpack
from socore._constraints.decoding.checks.keys import Barred, Frame, KeyReader, KeyState
from socore._constraints.decoding.checks.leaves import FreeTextReader
from socore._constraints.decoding.checks.readings import START, Progress, Readings
from socore._constraints.decoding.checks.route import Junction, LeafRoute, Place
from socore._constraints.decoding.checks.spans import as_json
from socore._constraints.decoding.scanner import State
from socore._plugins.vocabulary import Vocabulary

# What a token must hold for the rules to bar it, by where the text stands.
_ANYTHING = b""
_OUTSIDE_JSON = rb'\{\s*["}]'
_BETWEEN_VALUES = rb'[,}]|\{\s*"'
_BEFORE_KEY = rb'["}]'
_QUOTE = rb'"'
_AFTER_STRING = rb'".*[,}]'

_STEPS_KEPT = 128
_AT_KEY = (State.KEY, State.FIRST_KEY, State.IN_KEY)


class KeyRules:
    """A constraint's route with a `KeyReader` for each JSON leaf. Any number of sequences may share it."""

    def __init__(self, route: LeafRoute, vocabulary: Vocabulary) -> None:
        self.route = route
        self.index = _index(vocabulary)


class KeyMatcher:
    """One sequence's place under the key rules. It is asked only about tokens that the backend allows."""

    def __init__(self, rules: KeyRules) -> None:
        self._start = Junction.before(rules.route)
        self._index = rules.index
        self._vocabulary = rules.index.vocabulary
        self._text = bytearray()
        self._states = [START]  # one more than there are tokens
        self._steps: dict[tuple[int, bytes], tuple[Readings, Readings | None]] = {}
        """The latest steps, since a drafted token is tried, masked for and then accepted."""

    def admits(self, token: int) -> bool:
        if token in self._vocabulary.end_ids:
            return self._may_end()
        return self._after(self._vocabulary.tokens[token]) is not None

    def accept(self, token: int) -> bool:
        """Advance by `token`, or return False and stay unchanged."""
        data = self._vocabulary.tokens[token]
        if (state := self._after(data)) is None:
            return False
        self._text += data
        self._states.append(state)
        return True

    def fits(self, tokens: Iterable[int]) -> bool:
        """Whether all of `tokens` may come next."""
        return self._after(b"".join(self._vocabulary.tokens[token] for token in tokens)) is not None

    def rewind(self, count: int) -> None:
        """Keep the first `count` tokens."""
        del self._states[count + 1 :]
        del self._text[self._states[-1].length :]

    def due_keys(self) -> Iterator[bytes]:
        """Before or inside a key, yield the text that makes it each of the required ones still missing."""
        for _, state in self._states[-1].readings:
            if isinstance(state, KeyState) and state.frame and state.cursor.state in _AT_KEY:
                written = self._text[state.cursor.opened :] if state.cursor.state == State.IN_KEY else b""
                keys = map(as_json, state.frame.missing())
                yield from (key[len(written) :] for key in keys if key.startswith(written))

    def narrow(self, row: Mask) -> None:
        """Clear the tokens that `admits` refuses, from a row that the backend has filled."""
        ends, tokens = self._vocabulary.end_ids, self._vocabulary.tokens
        ending = row & self._index.ends if has(row, ends[0]) and self._may_end() else 0
        row &= ~self._index.ends
        state = self._states[-1]
        alone = state.readings[0] if len(state.readings) == 1 and not state.ends else None
        suspects = self._key_suspects(alone[1], row) if alone else None
        if suspects is None:
            suspects = unpack(row & self._suspects(state))
        skips_head = alone is not None and self._takes_any_string(*alone)
        wary, refused = _is_wary(state), dict[bytes, bool]()

        def refuses(data: bytes) -> bool:
            head, quote, tail = data.partition(b'"')
            alike = quote + tail if skips_head and b"\\" not in head else data
            alike = alike if wary else alike.rstrip(b"\t\n\r")
            if alike not in refused:
                # Among many suspects, most fall with their first bytes.
                shorter = len(suspects) > 256 and not skips_head and len(data) > 1
                refused[alike] = (shorter and refuses(data[: 1 + (len(data) > 2)])) or not self._after(data)
            return refused[alike]

        row &= ~pack((token for token in suspects if refuses(tokens[token])), len(row))
        row |= ending

    def _after(self, data: bytes) -> Readings | None:
        """Return the readings after `data`, or None if the rules bar it. With no reading, no rule applies."""
        before = self._states[-1]
        if (key := (id(before), data)) not in self._steps:
            if len(self._steps) == _STEPS_KEPT:
                self._steps.clear()
            self._steps[key] = before, self._step(before, data)
        return self._steps[key][1]

    def _step(self, before: Readings, data: bytes) -> Readings | None:
        self._text += data
        state = Progress(self._start, self._text, before, final=False).readings()
        del self._text[before.length :]
        if not isinstance(state.failure, Barred):
            return state
        if not (state.readings or state.ends):
            return None
        # The grammar still follows the reading that was barred.
        readings = [(p, s._replace(wary=True) if isinstance(s, KeyState) else s) for p, s in state.readings]
        return state._replace(readings=readings)

    def _may_end(self) -> bool:
        state = self._states[-1]
        return not _is_wary(state) or Progress(self._start, self._text, state, final=True).can_end()

    def _key_suspects(self, state: object, row: Mask) -> list[int] | None:
        """Inside a key, clear what plainly leads to none on offer, and return the tokens left in doubt."""
        if not (isinstance(state, KeyState) and state.frame and _in_guarded_key(state)):
            return None
        frame, written = state.frame, bytes(self._text[state.cursor.opened + 1 :])
        if _takes_any_key(frame):
            return None
        if frame.taking_others:
            within, _ = self._index.writing(key[len(written) :] for key, _ in frame.listed(written))
            return unpack(row & (pack(within, len(row)) | self._index.holding(_QUOTE)))
        within, closing = self._index.writing(key[len(written) :] for key in frame.offered(written))
        row &= pack(within + closing, len(row))
        return [token for token in closing if has(row, token)]

    def _suspects(self, state: Readings) -> Mask:
        """Return the tokens that may be barred in some reading, and that no reading is sure to take."""
        holding, wary = self._index.holding, _is_wary(state)
        suspects = holding(_ANYTHING if wary else _OUTSIDE_JSON).copy()
        for _, reading in state.readings:
            if isinstance(reading, KeyState):
                suspects |= holding(_barring(reading))
        for place, reading in state.readings:
            if isinstance(place.reader, FreeTextReader):
                lasts = sorted({re.escape(marker[-1:]) for marker in place.reader.markers})
                suspects &= holding(b"|".join(lasts)) if lasts else 0
            elif isinstance(reading, KeyState) and self._in_free_string(place, reading):
                suspects &= holding(_QUOTE)
        return suspects

    def _in_free_string(self, place: Place, state: KeyState) -> bool:
        if state.cursor.state == State.IN_KEY:
            return not state.guards_keys or (state.frame is not None and _takes_any_key(state.frame))
        if state.cursor.state != State.IN_VALUE or not isinstance(place.reader, KeyReader):
            return False
        options = place.reader.options(state, state.cursor.location, ord('"'))
        return not state.wary or any("enum" not in each.keywords for each in options)

    def _takes_any_string(self, place: Place, state: object) -> bool:
        """Whether the text is inside a string whose characters make no difference to the rules."""
        if not (isinstance(state, KeyState) and isinstance(place.reader, KeyReader)):
            return False
        cursor = state.cursor
        if cursor.state != State.IN_VALUE or cursor.position < len(self._text):
            return False
        options = place.reader.options(state, cursor.location, ord('"'))
        if len(options) == 1:
            return "enum" not in options[0].keywords
        return all(each.keywords == {"type": "string"} for each in options)


def _is_wary(state: Readings) -> bool:
    return isinstance(state.failure, Barred) or any(
        isinstance(s, KeyState) and s.wary for _, s in state.readings
    )


def _in_guarded_key(state: KeyState) -> bool:
    return state.cursor.state == State.IN_KEY and state.guards_keys


def _takes_any_key(frame: Frame) -> bool:
    return any(each.rest != NO_VALUE for each in frame.taking_others)


def _barring(state: KeyState) -> bytes:
    match state.cursor.state:
        case State.IN_KEY:
            return _ANYTHING
        case State.KEY | State.FIRST_KEY:
            return _BEFORE_KEY
        case State.IN_VALUE:
            return _AFTER_STRING
    return _BETWEEN_VALUES


class _TokenIndex:
    """Finds tokens by their bytes."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.ends = pack(vocabulary.end_ids, vocabulary.mask_words)
        self._masks: dict[bytes, Mask] = {_ANYTHING: np.full(vocabulary.mask_words, -1, np.int32)}
        self._exact: dict[bytes, tuple[int, ...]] = {}
        self._before_quote: dict[bytes, list[int]] = defaultdict(list)
        for token, data in enumerate(vocabulary.tokens):
            self._exact[data] = (*self._exact.get(data, ()), token)
        for token in unpack(self.holding(_QUOTE)):
            for quote in re.finditer(_QUOTE, data := vocabulary.tokens[token]):
                self._before_quote[data[: quote.start()]].append(token)
        for pattern in (_OUTSIDE_JSON, _BETWEEN_VALUES, _BEFORE_KEY, _AFTER_STRING):
            self.holding(pattern)

    def holding(self, pattern: bytes) -> Mask:
        """Return the tokens in which the regex finds a match."""
        if pattern not in self._masks:
            search, vocabulary = re.compile(pattern, re.DOTALL).search, self.vocabulary
            found = (token for token, data in enumerate(vocabulary.tokens) if search(data))
            self._masks[pattern] = pack(found, vocabulary.mask_words)
        return self._masks[pattern]

    def writing(self, endings: Iterable[bytes]) -> tuple[list[int], list[int]]:
        """Return the tokens that write a part of one of these endings of keys, and those that close one."""
        rests = set(endings)
        parts = {rest[:end] for rest in rests for end in range(1, len(rest) + 1)}
        within = [token for part in self._exact.keys() & parts for token in self._exact[part]]
        return within, [token for rest in rests for token in self._before_quote.get(rest, ())]


_index = lru_cache(maxsize=4)(_TokenIndex)
