"""Decides which sequences bring how many tokens to a step. It holds no tensors."""

from collections import deque
from collections.abc import Collection

from socore._engine.blocks import BlockPool
from socore._engine.sequence import Sequence
from socore._plugins.runner import Limits


class Scheduler:
    """First come, first served. When the blocks run out, the newest sequence gives up its own."""

    def __init__(self, limits: Limits, pool: BlockPool) -> None:
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []
        self.preemptions = 0
        self._limits = limits
        self._pool = pool
        self._seats = min(limits.sequences, limits.tokens, limits.logit_rows)

    def add(self, sequence: Sequence) -> None:
        self.waiting.append(sequence)

    def remove(self, sequence: Sequence) -> None:
        (self.running if sequence in self.running else self.waiting).remove(sequence)
        sequence.release()

    def schedule(self, sitting_out: Collection[Sequence] = ()) -> dict[Sequence, int]:
        """Give each sequence of the next step its number of tokens, for which it has the blocks."""
        preempted = self._make_room()
        schedule: dict[Sequence, int] = {}
        budget = self._limits.tokens
        # Fewest tokens first, so that a long prompt never stalls the replies under way.
        for sequence in sorted(self.running, key=lambda sequence: sequence.pending):
            if budget and sequence not in sitting_out:
                schedule[sequence] = min(sequence.pending, budget)
                budget -= schedule[sequence]
        if not preempted:
            self._admit(schedule, budget, sitting_out)
        return schedule

    def room(self, sequence: Sequence) -> int:
        """How many draft tokens `sequence` could find blocks for."""
        return (len(sequence.blocks) + self._pool.available) * self._limits.block_size - len(sequence.tokens)

    def _make_room(self) -> bool:
        before = self.preemptions
        for sequence in self.running:  # which shrinks from its end meanwhile
            while sequence.blocks_short(len(sequence.tokens)) > self._pool.available:
                newest = self.running.pop()
                newest.release()
                self.waiting.appendleft(newest)
                self.preemptions += 1
                if newest is sequence:
                    return True
            sequence.reserve(len(sequence.tokens))
        return self.preemptions > before

    def _admit(self, schedule: dict[Sequence, int], budget: int, sitting_out: Collection[Sequence]) -> None:
        while budget and self.waiting and len(self.running) < self._seats:
            sequence = self.waiting[0]
            sequence.adopt_prefix()
            # A prefix that another sequence is computing now will be in the cache a step later.
            key = sequence.next_key()
            under_way = key is not None and any(key == other.next_key() for other in schedule)
            if under_way or sequence.blocks_short(len(sequence.tokens)) > self._pool.available:
                sequence.release()
                return
            if sequence.cached is None:
                sequence.cached = min(sequence.computed, sequence.prompt_length)
            sequence.reserve(len(sequence.tokens))
            self.running.append(self.waiting.popleft())
            if sequence not in sitting_out:
                schedule[sequence] = min(sequence.pending, budget)
                budget -= schedule[sequence]
