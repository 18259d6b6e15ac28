"""One sequence's way through a constraint: its matcher, its inspector and what repairs have ruled out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._constraints.decoding.checks.fault import Fault
from socore._constraints.decoding.checks.json_text import JsonReader
from socore._constraints.decoding.inspector import ChoicePlace, Inspector
from socore._constraints.decoding.json_place import JsonPlace
from socore._constraints.decoding.prepared import Prepared, encode_bytes, single_bytes
from socore._constraints.decoding.scanner import Cursor
from socore._constraints.decoding.walk import GrammarWalk, Probe
from socore._plugins.vocabulary import Vocabulary


class Guide(GrammarWalk):
    """The masks and the text of one reply, which its inspector checks as it grows."""

    def __init__(self, prepared: Prepared) -> None:
        super().__init__(prepared)
        reader = prepared.route.only_reader
        self.root_rules = reader.rules if isinstance(reader, JsonReader) else None
        """The checks of a constraint that is just a JSON schema."""
        self._probe = Probe(prepared)
        self._inspector = Inspector(prepared.route, self._probe.writable)
        self._inspected = 0
        self._unnamed = self._vocabulary.special_ids - prepared.special_ids
        self._usable = _usable(self._vocabulary, prepared.special_ids)
        # Exclusions are bytes, not tokens, or the model would tokenise the same value another way.
        self._bad_starts: set[bytes] = set()
        self._bad_endings: set[bytes] = set()
        self._replacements: tuple[bytes, ...] = ()  # the text must begin with one of these

    @property
    def at_fault(self) -> bool:
        return self._inspector.at_fault

    @property
    def unchecked(self) -> bool:
        return self._inspector.unchecked

    @property
    def fault(self) -> Fault | None:
        """What is wrong with the text that `advance` has inspected. Finding that out can take long."""
        return self._inspector.fault()

    @property
    def settled(self) -> int:
        """How many bytes no check is still waiting on."""
        return self._inspector.settled

    @property
    def repairing(self) -> bool:
        """Whether a repair has a say in the next token."""
        ruled_out = (*self._bad_starts, *self._bad_endings)
        return self._replacing or any(bad.startswith(self.text) for bad in ruled_out)

    def json_place(self, ahead: bytes = b"") -> JsonPlace | None:
        """Where the text stops, with `ahead` after it, if that is inside JSON.

        The very start counts only for a scalar. What a model would put before anything else is a preamble.
        """
        if self.text or ahead or not self.root_rules:
            return self._inspector.json_place(bytes(self.text[self._inspected :]) + ahead)
        return self.json_place_at(0)

    def json_place_at(self, length: int) -> JsonPlace | None:
        """Where the text stopped when it had `length` bytes."""
        if length or not (rules := self.root_rules):
            return self._inspector.json_place_at(length)
        is_scalar = not (rules.expectation.kinds & {"object", "array"} or rules.expectation.free_text)
        return JsonPlace(Cursor(), None, rules) if is_scalar else None

    def choice_place(self, ahead: bytes = b"") -> ChoicePlace | None:
        return self._inspector.choice_place(bytes(self.text[self._inspected :]) + ahead)

    def writable(self, text: bytes) -> bool:
        """Whether the reply may begin with `text`, which need not begin with the text so far."""
        if text.startswith(tuple(self._bad_starts)):
            return False
        if self._replacements and not any(_agree(good, text) for good in self._replacements):
            return False
        if text.startswith(self.text) and self.can_look_ahead:
            return self.fits(encode_bytes(self._vocabulary, text[len(self.text) :]))
        return self._probe.writable(text)

    def fill_mask(self, row: Mask) -> None:
        self._matcher.fill_mask(row)
        row &= self._usable
        if self._bad_starts or self._bad_endings:
            row &= ~pack(self._excluded_tokens(), len(row))
        if self._replacing:
            row &= pack(self._replacement_tokens(), len(row))

    def admits(self, token: int) -> bool:
        """Whether the key rules allow a token that `fill_mask` allows."""
        return self._keys is None or self._keys.admits(token)

    def narrow(self, row: Mask) -> None:
        """Clear the tokens that the key rules refuse, from a row that `fill_mask` has filled."""
        if self._keys:
            self._keys.narrow(row)

    def due_keys(self) -> Iterator[bytes]:
        """Before or inside a key, yield the text that makes it each required one that the key rules miss."""
        return self._keys.due_keys() if self._keys else iter(())

    def forced_tokens(self) -> Sequence[int]:
        return self._matcher.forced_tokens() if "forced_tokens" in self._prepared.abilities else ()

    def exhausted(self) -> bool:
        return self._matcher.exhausted() and bytes(self.text) not in self._bad_endings

    def complete(self) -> bool:
        """Whether the grammar allows the text to end here."""
        row, end = np.empty(self._vocabulary.mask_words, np.int32), self._vocabulary.end_ids[0]
        self.fill_mask(row)
        return has(row, end) and self.admits(end)

    def allows_only_the_end(self) -> bool:
        """What `exhausted` may not know, at the cost of a mask."""
        row = np.empty(self._vocabulary.mask_words, np.int32)
        self.fill_mask(row)
        return bool(row.any() and not (row & ~pack(self._vocabulary.end_ids, len(row))).any())

    def finish(self) -> Fault | None:
        """Check the text as a whole reply."""
        return self._inspector.finish()

    def step(self, token: int) -> bool:
        """Advance in the grammar alone, as a draft does. False means that nothing changed."""
        data = self._vocabulary.tokens[token]
        if token in self._unnamed:
            return False
        if self._bad_starts and (self.text + data).startswith(tuple(self._bad_starts)):
            return False
        if self._replacing and not any(_agree(good, self.text + data) for good in self._replacements):
            return False
        return super().step(token)

    def advance(self, token: int) -> bool:
        """Advance in the grammar and inspect the new text."""
        if not self.step(token):
            return False
        self._inspector.append(bytes(self.text[self._inspected :]))
        self._inspected = len(self.text)
        return True

    def write(self, token: int, data: bytes) -> bool:
        return self.advance(token)

    def fits(self, tokens: Sequence[int]) -> bool:
        """Whether the grammar would take all of `tokens` next."""
        if "test_tokens" in self._prepared.abilities:
            fits = self._matcher.test_tokens(tokens) == len(tokens)
            return fits and (self._keys is None or self._keys.fits(tokens))
        with self.looking_ahead():
            return all(map(self.step, tokens))

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """Take back whatever steps are made inside."""
        count = len(self.tokens)
        yield
        self.rewind(count)

    def rewind(self, count: int) -> None:
        super().rewind(count)
        if self._inspected > len(self.text):
            self._inspected = len(self.text)
            self._inspector.rewind(self._inspected)

    def could_end_at(self, length: int) -> bool:
        """Whether the first `length` bytes would be a whole and valid reply."""
        count = self.tokens_before(length)
        later = self.tokens[count:]
        rest = self._byte_tokens(self.text[self.offsets[count] : length])
        self.rewind(count)
        with self.looking_ahead():
            valid = all(self.advance(t) and not self.at_fault for t in rest)
            valid = valid and self.complete() and not self.finish()
        for token in later:
            self.advance(token)
        return valid

    def apply_fault(self, fault: Fault) -> None:
        """Bar the texts that `fault` excludes, and require one of its replacements if it has any."""
        head = bytes(self.text[: fault.start])
        self._bad_starts.update(head + tail for tail in fault.excluded)
        self._replacements = tuple(head + tail for tail in fault.replacements)
        self._bad_starts -= {
            bad for bad in self._bad_starts for good in self._replacements if good.startswith(bad)
        }
        if not fault.excluded and not fault.replacements:
            self._bad_endings.add(bytes(self.text))

    def drop_replacements(self) -> None:
        self._replacements = ()

    def forget_repairs(self) -> None:
        self._bad_starts, self._bad_endings, self._replacements = set(), set(), ()

    def retreat(self, floor: int) -> bool:
        """Rewind to the last token from which an exclusion-free way leads on, keeping `floor` bytes.

        Each dead end on the way back is excluded too.
        """
        if self._replacements:
            return True
        text = bytes(self.text)
        longest = min((len(bad) - 1 for bad in self._bad_starts if text.startswith(bad)), default=len(text))
        for length in range(longest, floor - 1, -1):
            count = self.tokens_before(length)
            self.rewind(count)
            with self.looking_ahead():
                arrived = all(map(self.step, self._byte_tokens(text[len(self.text) : length])))
                alive = arrived and self._leads_on()
            if alive:
                return True
            self._bad_starts.discard(text[: length + 1])  # or a long way back would pile them up
            self._bad_starts.add(text[:length])
        return False

    def _leads_on(self) -> bool:
        """Whether there is a way on. Whitespace is one only if it does not lead to the same choice again."""
        if (self._mask() & ~_blank(self._vocabulary)).any():
            return True
        choice = self._next_bytes()
        for token in self._byte_tokens(b" \t\n\r"):
            with self.looking_ahead():
                if self.step(token) and self._next_bytes() - choice:
                    return True
        return False

    def _next_bytes(self) -> set[int]:
        """Those that the grammar alone allows, apart from whitespace."""
        row = np.empty(self._vocabulary.mask_words, np.int32)
        self._matcher.fill_mask(row)
        row &= ~_blank(self._vocabulary)
        self.narrow(row)
        return {byte for byte, token in single_bytes(self._vocabulary).items() if has(row, token)}

    def _byte_tokens(self, data: bytes | bytearray) -> list[int]:
        """Give one token for each byte. A byte that has none gives a token that no grammar takes."""
        single = single_bytes(self._vocabulary)
        return [single.get(byte, self._vocabulary.end_ids[0]) for byte in data]

    def _mask(self) -> Mask:
        row = np.empty(self._vocabulary.mask_words, np.int32)
        self.fill_mask(row)
        self.narrow(row)
        return row

    @property
    def _replacing(self) -> bool:
        return bool(self._replacements) and not self.text.startswith(self._replacements)

    def _replacement_tokens(self) -> Iterator[int]:
        """Yield the tokens that write a part of a replacement, or all the rest of it."""
        for rest in (good[len(self.text) :] for good in self._replacements if good.startswith(self.text)):
            candidates = self._vocabulary.starting_with(rest[:1])
            yield from (token for token in candidates if _agree(rest, self._vocabulary.tokens[token]))

    def _excluded_tokens(self) -> Iterator[int]:
        text = bytes(self.text)
        for bad in self._bad_starts:
            if bad.startswith(text):
                rest = bad[len(text) :]
                yield from self._vocabulary.starting_with(rest)
                yield from (
                    t for t in self._prepared.special_ids if self._vocabulary.tokens[t].startswith(rest)
                )
        if text in self._bad_endings:
            yield from self._vocabulary.end_ids


def _agree(one: bytes, other: bytes | bytearray) -> bool:
    return one.startswith(other) or other.startswith(one)


@lru_cache(maxsize=32)
def _usable(vocabulary: Vocabulary, named: frozenset[int]) -> Mask:
    barred = vocabulary.special_ids - named - set(vocabulary.end_ids)
    return pack(range(len(vocabulary.tokens)), vocabulary.mask_words) & ~pack(barred, vocabulary.mask_words)


@lru_cache(maxsize=4)
def _blank(vocabulary: Vocabulary) -> Mask:
    """The tokens that begin with whitespace."""
    return pack((t for t, data in enumerate(vocabulary.tokens) if data[:1].isspace()), vocabulary.mask_words)
