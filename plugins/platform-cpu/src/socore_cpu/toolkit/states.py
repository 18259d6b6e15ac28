"""Bookkeeping for recurrent layers, whose state cannot be rewound by position. It holds no tensors.

A runner has two arrays. A *state* is all that its recurrent layers keep after a multiple of `STRIDE` tokens,
and is never changed once saved. A row of the *journal* is their inputs for one token. A sequence resumes from
the latest state of its history, and replays the journal from there, which needs no weights. So a rejected
draft or a fork costs nothing. Tokens that neither covers are fed again: losing an entry costs only time.

Each token that is written to the KV cache gets a serial number, which block copies carry along. It stands
for the whole history up to that token, with its adapter and images, and is the key of both kinds of entry.
"""

import logging
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray

from socore.platform import Batch, ConfigError, Limits

logger = logging.getLogger("socore.memory")

STRIDE = 16
REWIND = 32
"""The value for `Limits.rewind`."""
MAX_REPLAY = REWIND + 2 * STRIDE
NONE = -1

_PROMPT_MARGIN = 8  # A prompt's last tokens are often replaced, so its state is saved before them.
_MILESTONE = 512  # One state in so many tokens outlasts its successors.
_STATES_PER_SEQUENCE = 3  # The latest, the one before, and the prompt's.
_IDLE_STATE_BYTES = 512 * 2**20
_RECENT_PASSES = 16


@frozen(kw_only=True)
class StateSizes:
    """How many entries a runner must allocate. They are used from 0 up, and only as the load demands."""

    sequences: int
    """The most that a batch may have."""
    states: int
    rows: int
    idle_states: int = 0
    """How many states are worth keeping for requests to come."""

    @classmethod
    def within(cls, budget: int, *, sequences: int, state_bytes: int, row_bytes: int) -> "StateSizes":
        """Serve as many of `sequences` as fit in `budget` bytes."""
        each = _STATES_PER_SEQUENCE * state_bytes + MAX_REPLAY * row_bytes
        fitting = min(sequences, budget // each - 1)
        if fitting < 1:
            raise ConfigError(
                f"Too little memory: the model's recurrent state needs {2 * each / 2**20:,.0f} MiB, and "
                f"{max(budget, 0) / 2**20:,.0f} MiB can be spared. Use a smaller --model."
            )
        if fitting < sequences:
            logger.info("There is memory for the recurrent state of %d sequences at a time.", fitting)
        rows, idle = (fitting + 1) * MAX_REPLAY, min(_IDLE_STATE_BYTES // state_bytes, 256)
        states = min(_STATES_PER_SEQUENCE * (fitting + 1) + idle, (budget - rows * row_bytes) // state_bytes)
        return cls(sequences=fitting, states=states, rows=rows, idle_states=idle)


@frozen
class Run:
    """A recurrent layer's work for one sequence: load `source`, then take `replay` and the new tokens."""

    source: int
    """A state, or NONE for zeros."""
    replay: Sequence[int]
    """Journal rows, at most MAX_REPLAY. Their outputs are not wanted."""
    target: int = NONE
    """The state to save to, or NONE."""
    save_after: int = 0
    """After how many tokens to save, those replayed included. A positive multiple of STRIDE."""


@frozen
class Pass:
    """One forward pass. No state or row is both read and written in it, or written twice."""

    batch: Batch
    runs: Sequence[Run]
    """One for each sequence."""
    journal: NDArray[np.int32]
    """[tokens], the row that keeps each token's inputs, or NONE."""

    @classmethod
    def stateless(cls, batch: Batch) -> "Pass":
        """For warming up: every sequence starts from zeros, and nothing is kept."""
        runs = [Run(NONE, [])] * len(batch.context_lengths)
        return cls(batch, runs, np.full(len(batch.tokens), NONE, np.int32))


class _Entries:
    """Indices into one of the runner's arrays. The least recently used is reused first."""

    def __init__(self, size: int, keep: int) -> None:
        self.index_of: OrderedDict[Hashable, int] = OrderedDict()
        self._used_at = [0] * size
        self._free = list(reversed(range(size)))  # a stack, so that untouched memory stays untouched
        self._keep = keep

    def use(self, key: Hashable, now: int) -> int:
        self.index_of.move_to_end(key)
        self._used_at[self.index_of[key]] = now
        return self.index_of[key]

    def add(self, key: Hashable, now: int) -> int:
        """Return the index to write to, or NONE if the key has one already or all are in use."""
        if key in self.index_of:
            return NONE
        oldest = next(iter(self.index_of), None)
        if oldest and (not self._free or len(self.index_of) > self._keep):
            self.drop(oldest, unused_since=now - _RECENT_PASSES * bool(self._free))
        if not self._free:
            return NONE
        self.index_of[key] = self._free.pop()
        return self.use(key, now)

    def drop(self, key: Hashable, unused_since: int) -> None:
        if key in self.index_of and self._used_at[self.index_of[key]] < unused_since:
            self._free.append(self.index_of.pop(key))


@frozen
class _Resume:
    """How far a history is covered: by a state up to `saved`, and by the journal from there to `end`."""

    source: int
    saved: int
    replay: list[int]

    @property
    def end(self) -> int:
        return self.saved + len(self.replay)


class RecurrentStates:
    def __init__(self, limits: Limits, sizes: StateSizes) -> None:
        self._limits, self._sizes = limits, sizes
        slots = limits.blocks * limits.block_size
        self._tokens = np.zeros(slots, np.int32)
        self._serials = np.arange(slots, dtype=np.int64)
        self._next_serial, self._now = slots, 0
        self._is_unfinished = False
        self._forget()

    def passes(self, batch: Batch) -> Iterator[Pass]:
        """Yield the passes to run in place of a batch, in order.

        The last has the batch's sequences and logit rows, though a sequence may begin a few tokens earlier.
        Any before it only feed lost history again. The first has the batch's copies.
        """
        starts = batch.positions[batch.query_offsets[:-1]].tolist()
        if len(starts) > self._sizes.sequences:  # They could evict each other's entries without end.
            raise ValueError(f"A batch has at most {self._sizes.sequences} sequences, not {len(starts)}.")
        if (batch.context_lengths - np.diff(batch.query_offsets)).tolist() != starts:
            raise ValueError("The batch's context_lengths do not follow from its positions.")
        if self._is_unfinished:  # A pass failed, so its entries may never have been written.
            self._forget()
        self._is_unfinished = True
        self._record(batch)
        while True:
            self._now += 1
            resumes = [
                self._find(table, start) for table, start in zip(batch.block_tables, starts, strict=True)
            ]
            missing = [start - resume.end for start, resume in zip(starts, resumes, strict=True)]
            if max(missing) < STRIDE and len(batch.tokens) + sum(missing) <= self._limits.tokens:
                break
            index = int(np.argmax(missing))
            yield self._catch_up(batch, index, resumes[index], starts[index])
            batch = evolve(batch, copies=())
        yield self._step(batch, resumes, missing)
        self._is_unfinished = False

    def _forget(self) -> None:
        self._states = _Entries(self._sizes.states, self._sizes.idle_states)
        self._rows = _Entries(self._sizes.rows, 0)
        self._positions = np.zeros(self._sizes.states, np.int64)  # how many tokens each state has seen
        self._keys = np.full(self._sizes.states, NONE, np.int64)  # the serial of the last of those
        self._parents: dict[int, Hashable] = {}  # the key of the state that each was computed from
        self._lasting: set[int] = set()  # states that only age can evict
        self._midway: set[int] = set()  # states that were saved before a prompt's last chunk

    def _record(self, batch: Batch) -> None:
        for array in (self._tokens, self._serials):
            blocks = array.reshape(-1, self._limits.block_size)
            for source, target in batch.copies:
                blocks[target] = blocks[source]
        self._tokens[batch.slots] = batch.tokens
        self._serials[batch.slots] = self._next_serial + np.arange(len(batch.slots))
        self._next_serial += len(batch.slots)

    def _slots(self, table: NDArray[np.int32], positions: NDArray[np.integer]) -> NDArray[np.int32]:
        size = self._limits.block_size
        return (table[positions // size] * size + positions % size).astype(np.int32)

    def _token_keys(self, table: NDArray[np.int32], start: int, end: int) -> list[tuple[int, int]]:
        """A state has the key of the last token that it has seen."""
        serials = self._serials[self._slots(table, np.arange(start, end))].tolist()
        return list(zip(serials, range(start + 1, end + 1), strict=True))

    def _find(self, table: NDArray[np.int32], start: int) -> _Resume:
        """Find what covers the first `start` tokens, and keep it through this pass."""
        last = self._slots(table, np.clip(self._positions, 1, max(start, 1)) - 1)
        found = np.flatnonzero((self._positions <= start) & (self._serials[last] == self._keys))
        keys = zip(self._keys[found].tolist(), self._positions[found].tolist(), strict=True)
        key = max((key for key in keys if key in self._states.index_of), key=lambda key: key[1], default=None)
        source, saved = (self._states.use(key, self._now), key[1]) if key else (NONE, 0)
        replay = []
        for key in self._token_keys(table, saved, min(start, saved + MAX_REPLAY)):
            if key not in self._rows.index_of:
                break
            replay.append(self._rows.use(key, self._now))
        return _Resume(source, saved, replay)

    def _catch_up(self, batch: Batch, index: int, resume: _Resume, start: int) -> Pass:
        """History that is fed again is likely a prefix that later prompts will share too."""
        table, end = batch.block_tables[index], min(start, resume.end + self._limits.tokens)
        positions = np.arange(resume.end, end, dtype=np.int32)
        slots = self._slots(table, positions)
        run, journal = self._plan(table, resume, end, settled=end, lasting=end == start)
        own = Batch(
            tokens=self._tokens[slots],
            positions=positions,
            slots=slots,
            query_offsets=np.array([0, len(slots)], np.int32),
            context_lengths=np.array([end], np.int32),
            block_tables=table[None],
            logit_rows=np.zeros(0, np.int32),
            adapters=batch.adapters[index : index + 1],
            images=batch.images[index : index + 1],
            copies=batch.copies,
        )
        return Pass(own, [run], np.array(journal, np.int32))

    def _step(self, batch: Batch, resumes: list[_Resume], missing: list[int]) -> Pass:
        runs, journal = [], []
        offsets, ends = batch.query_offsets.tolist(), batch.context_lengths.tolist()
        next_logits = np.append(batch.logit_rows, offsets[-1])[batch.logit_rows.searchsorted(offsets[:-1])]
        for index, (table, resume, end) in enumerate(zip(batch.block_tables, resumes, ends, strict=True)):
            # What follows a sequence's first logit row may be a draft.
            start, doubtful = resume.end + missing[index], offsets[index + 1] - int(next_logits[index])
            settled, is_prompt_end = end, False
            if doubtful > 0:
                is_prompt_end = end - doubtful - start > STRIDE
                settled = max(end - doubtful - _PROMPT_MARGIN if is_prompt_end else start, end - REWIND - 1)
            run, rows = self._plan(table, resume, end, settled=settled, lasting=is_prompt_end)
            if missing[index] or (doubtful > 0 and resume.source in self._midway):
                self._lasting.add(resume.source)  # Prompts part here, or one ends soon after.
            if doubtful <= 0:
                self._midway.add(run.target)
            runs.append(run)
            journal += rows
        return Pass(
            self._extend(batch, missing) if any(missing) else batch, runs, np.array(journal, np.int32)
        )

    def _plan(
        self, table: NDArray[np.int32], resume: _Resume, end: int, *, settled: int, lasting: bool
    ) -> tuple[Run, list[int]]:
        """Save a state within the first `settled` tokens, and journal the tokens after it."""
        run, position = Run(resume.source, resume.replay), settled - settled % STRIDE
        if position > resume.saved:
            target = self._save(self._token_keys(table, position - 1, position)[0], resume, lasting)
            run = evolve(run, target=target, save_after=position - resume.saved)
        first = resume.end if position - resume.end < STRIDE else position
        rows = [self._rows.add(key, self._now) for key in self._token_keys(table, first, end)]
        return run, [NONE] * (first - resume.end) + rows

    def _save(self, key: tuple[int, int], resume: _Resume, lasting: bool) -> int:
        """The new state takes the place of its grandparent. Its parent stays, for short rewinds."""
        grandparent = self._parents.get(resume.source)
        if self._states.index_of.get(grandparent) not in self._lasting:
            self._states.drop(grandparent, unused_since=self._now)
        if (target := self._states.add(key, self._now)) == NONE:
            return NONE
        self._keys[target], self._positions[target] = key
        self._parents[target] = (int(self._keys[resume.source]), resume.saved)
        self._lasting.discard(target)
        self._midway.discard(target)
        if lasting or key[1] // _MILESTONE > resume.saved // _MILESTONE:
            self._lasting.add(target)
        return target

    def _extend(self, batch: Batch, missing: list[int]) -> Batch:
        """Begin each sequence earlier by its missing tokens."""
        counts, added = np.diff(batch.query_offsets), np.cumsum([0, *missing], dtype=np.int32)
        positions = [
            np.arange(end - count, end, dtype=np.int32)
            for end, count in zip(batch.context_lengths, counts + missing, strict=True)
        ]
        slots = np.concatenate(list(map(self._slots, batch.block_tables, positions)))
        return evolve(
            batch,
            tokens=self._tokens[slots],
            positions=np.concatenate(positions),
            slots=slots,
            query_offsets=batch.query_offsets + added,
            logit_rows=batch.logit_rows + np.repeat(added[1:], counts)[batch.logit_rows],
        )
