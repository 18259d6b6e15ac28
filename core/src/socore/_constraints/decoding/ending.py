"""A short way to complete a constraint, on any backend.

A matcher tells only what may come next, not how far the end is. So the search walks byte by byte, closes
whatever it can, and passes over the moves that leave it with the same choices as before.
"""

from __future__ import annotations

import re
import string
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, groupby, islice
from typing import NamedTuple

import numpy as np

from socore._constraints.decoding.bitmask import pack
from socore._constraints.decoding.checks.fault import Fault
from socore._constraints.decoding.checks.original import constants
from socore._constraints.decoding.checks.spans import as_json
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.prepared import Prepared, encode_bytes, single_bytes
from socore._constraints.decoding.repair.variants import words
from socore._errors import ConstraintError
from socore._plugins.constraint import Constraint, Grammar, JsonSchema, Literal, Regex, nodes
from socore._plugins.subschemas import walk
from socore._plugins.vocabulary import Vocabulary
from socore._regex.parser import parse
from socore._regex.tree import example

_MAX_SECONDS = 0.5
"""Of this thread's processor time. Ordinary endings take a hundredth of it."""
_MAX_BYTES_PER_TOKEN = 16
_MAX_PHRASES = 500
_MAX_PATTERNS = 64
_MAX_EXAMPLE = 64
_FREE_TEXT = 64
"""With this many bytes to choose from, the text is taken to be free."""

_CLOSERS = b'"}])>'
_SIGNS = b",:;@.-/_=+*#$%&!?'|~^`<"
_ALPHANUMERIC = (string.digits + string.ascii_letters).encode()
_LAST_RESORT = b"{[( \n\t\r\\" + bytes(range(0x7F, 0x100)) + bytes(range(0x20))
_FILLERS = b"x0aA"
_EMPTY_VALUES = (b"0", b'""', b"[]", b"{}", b"true", b"null")
_searching = threading.Lock()
"""Searches hold the GIL, so several at once would finish no sooner, and would crowd out the engine."""
_QUOTED = re.compile(r'"((?:[^"\\\n]|\\.)+)"')


class _Choices(NamedTuple):
    next_bytes: bytes
    special: tuple[int, ...]
    complete: bool


def shortest_ending(
    prepared: Prepared, tokens: Sequence[int], limit: int, abandoned: threading.Event | None = None
) -> tuple[int, ...] | None:
    """Return at most `limit` tokens that make `tokens` a whole and valid reply, if any can be found."""
    with _searching:
        return None if abandoned and abandoned.is_set() else _search(prepared, tokens, limit)


def _search(prepared: Prepared, tokens: Sequence[int], limit: int) -> tuple[int, ...] | None:
    guide = Guide(prepared)
    if limit < 0 or not _takes(guide, tokens):
        return None
    if not _Walk(guide, prepared).reach_end(len(guide.text) + limit * _MAX_BYTES_PER_TOKEN):
        return None
    ending = guide.tokens[len(tokens) :]
    merged = list(_merged(ending, prepared.vocabulary))
    guide.rewind(len(tokens))
    if _takes(guide, merged) and guide.complete() and not guide.finish():
        ending = merged
    return tuple(ending) if len(ending) <= limit else None


def _takes(guide: Guide, tokens: Sequence[int]) -> bool:
    return all(guide.advance(token) and not guide.at_fault for token in tokens)


class _Walk:
    def __init__(self, guide: Guide, prepared: Prepared) -> None:
        self._guide = guide
        self._vocabulary = vocabulary = prepared.vocabulary
        self._floor = len(guide.text)
        self._singles = single_bytes(vocabulary)
        self._named = sorted(prepared.special_ids)
        self._probed = np.array([*self._singles.values(), *self._named, vocabulary.end_ids[0]])
        self._probed_mask = pack(self._probed, vocabulary.mask_words)
        self._phrases = [self._byte_tokens(phrase) for phrase in _phrases(prepared.constraint)]
        self._has_json = any(isinstance(node, JsonSchema) for node in nodes(prepared.constraint))
        self._idle: set[tuple[_Choices, tuple[int, ...]]] = set()
        self._made: Counter[tuple[_Choices, tuple[int, ...]]] = Counter()
        self._stop = time.thread_time() + _MAX_SECONDS

    def reach_end(self, max_length: int) -> bool:
        choices: _Choices | None = self._choices()
        while choices and len(self._guide.text) <= max_length and time.thread_time() < self._stop:
            if choices.complete:
                if not (fault := self._guide.finish()):
                    return True
                if self._mend(fault):
                    choices = self._choices()
                    continue
            choices = self._move_on(choices) or self._fill(choices)
        return False

    def _move_on(self, choices: _Choices) -> _Choices | None:
        """Make the best move that changes the choices. One that led back here before comes last."""
        free = len(choices.next_bytes) >= _FREE_TEXT
        moves = (move for move in self._moves(choices, free) if (choices, move) not in self._idle)
        for move in sorted(moves, key=lambda move: self._made[choices, move]):
            count = len(self._guide.tokens)
            if time.thread_time() > self._stop or not self._make(move):
                continue
            after, last = self._choices(), self._guide.text[-1:]
            closed = not free and last in _CLOSERS
            if after == choices and not closed:
                self._idle.add((choices, move))
                self._guide.rewind(count)
                continue
            self._made[choices, move] += not closed
            if self._has_json and last in b'"}],':  # the next value may well repeat this one's moves
                self._made.clear()
            return after
        return None

    def _fill(self, choices: _Choices) -> _Choices | None:
        """Nothing changes the choices, so a length has to be reached."""
        for byte in _FILLERS + choices.next_bytes:
            if byte in choices.next_bytes and self._make((self._singles[byte],)):
                return self._choices()
        return None

    def _moves(self, choices: _Choices, free: bool) -> Iterator[tuple[int, ...]]:
        def singly(order: bytes) -> Iterator[tuple[int, ...]]:
            return ((self._singles[byte],) for byte in order if byte in choices.next_bytes)

        yield from ((token,) for token in choices.special)
        yield from filter(None, map(self._byte_tokens, islice(self._guide.due_keys(), 1)))
        last = self._guide.text.rstrip()[-1:]
        if self._has_json and not free:
            # Where a value begins, a quotation mark closes nothing. Where a number can end, it should.
            yield from singly(b"}]" if last in b"{[,:" else b'"}],' if last.isdigit() else _CLOSERS)
        else:
            yield from singly(_CLOSERS)
        firsts = {self._singles[byte] for byte in choices.next_bytes}
        if len(firsts) > 1 or b'"' in choices.next_bytes:
            yield from (phrase for phrase in self._phrases if phrase and phrase[0] in firsts)
        yield from singly(_SIGNS + b"\n " if free else _CLOSERS + _ALPHANUMERIC + _SIGNS + _LAST_RESORT)

    def _make(self, move: tuple[int, ...]) -> bool:
        guide, count = self._guide, len(self._guide.tokens)
        if len(move) > 1 and not guide.fits(move):
            return False
        if _takes(guide, move):
            return True
        if (fault := guide.fault) and self._mend(fault):
            return True
        guide.rewind(count)
        return False

    def _mend(self, fault: Fault) -> bool:
        """Write what the inspector asks for, unless that would undo the model's own text."""
        if not fault.replacements or fault.start < self._floor:
            return False
        self._guide.rewind(self._guide.tokens_before(fault.start))
        # If this fails too, the next check of the whole text says so.
        _takes(
            self._guide,
            self._byte_tokens(min(fault.replacements, key=lambda one: (one[-1:] not in _CLOSERS, len(one)))),
        )
        return True

    def _choices(self) -> _Choices:
        row = np.empty(self._vocabulary.mask_words, np.int32)
        self._guide.fill_mask(row)
        row &= self._probed_mask
        self._guide.narrow(row)
        allowed = (row[self._probed >> 5] >> (self._probed & 31) & 1).tolist()
        return _Choices(
            bytes(compress(self._singles, allowed)),
            tuple(compress(self._named, allowed[len(self._singles) :])),
            bool(allowed[-1]),
        )

    def _byte_tokens(self, text: bytes) -> tuple[int, ...]:
        return tuple(self._singles[byte] for byte in text) if self._singles.keys() >= set(text) else ()


def _phrases(constraint: Constraint) -> list[bytes]:
    """Texts that a single byte gives no hint of: the needed keys, the constants, a match of each pattern."""
    keys: list[bytes] = []
    texts: list[bytes] = []
    for node in nodes(constraint):
        match node:
            case JsonSchema(schema):
                needed = (one["required"] for _, one in walk(schema) if isinstance(one.get("required"), list))
                keys += [*_EMPTY_VALUES, *(as_json(name) for names in needed for name in names)]
                texts += map(as_json, constants(schema))
                patterns = (one["pattern"] for _, one in walk(schema) if isinstance(one.get("pattern"), str))
                # Each ends a string that is already open.
                texts += (as_json(match)[1:] for match in _examples(patterns))
            case Literal(text):
                texts.append(text.encode())
            case Regex(pattern):
                texts += map(str.encode, (*words(pattern), *_examples([pattern])))
            case Grammar(source):
                texts += map(str.encode, _QUOTED.findall(source))
    return list(dict.fromkeys([*keys, *sorted(texts, key=len)]))[:_MAX_PHRASES]


def _examples(patterns: Iterable[str]) -> Iterator[str]:
    for pattern in islice(dict.fromkeys(patterns), _MAX_PATTERNS):
        with suppress(ConstraintError):  # One in a definition that nothing refers to was never parsed.
            if text := example(parse(pattern), _MAX_EXAMPLE):
                yield text


def _merged(ending: Sequence[int], vocabulary: Vocabulary) -> Iterator[int]:
    """Merge tokens of one byte each as the tokenizer would."""
    for special, run in groupby(ending, vocabulary.special_ids.__contains__):
        tokens = list(run)
        data = b"".join(vocabulary.tokens[token] for token in tokens)
        yield from tokens if special else encode_bytes(vocabulary, data)
