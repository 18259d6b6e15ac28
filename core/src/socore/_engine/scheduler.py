"""Decides which sequences bring how many tokens to a step. It holds no tensors."""

from collections import Counter
from collections.abc import Collection, Hashable

from socore._engine.blocks import BlockPool
from socore._engine.sequence import Sequence
from socore._plugins.runner import Limits

_PATIENCE = 32
"""For how many steps the oldest prompt may be passed over, before it has a share of each."""


class Scheduler:
    """Every reply under way is in every step, and the prompts share `prefill` more tokens.

    Prompts go by priority, then by how few batch slots their request has, then shortest first. When slots or
    blocks run out, the sequence that has the least claim by the same measures gives up its own.
    """

    def __init__(self, limits: Limits, pool: BlockPool, prefill: int) -> None:
        self.waiting: list[Sequence] = []
        self.running: list[Sequence] = []
        self.preemptions = 0
        self._limits = limits
        self._pool = pool
        self._prefill = prefill
        self._slots = min(limits.sequences, limits.tokens, limits.logit_rows)
        self._slots_held: Counter[Hashable] = Counter()
        self._arrivals = 0

    def add(self, sequence: Sequence) -> None:
        self._arrivals = sequence.arrival = self._arrivals + 1
        sequence.adopt_prefix()  # which tells how much of it is cached
        sequence.release()
        self.waiting.append(sequence)

    def remove(self, sequence: Sequence) -> None:
        if sequence in self.running:
            self._preempt(sequence)
        self.waiting.remove(sequence)

    def schedule(self, sitting_out: Collection[Sequence] = ()) -> dict[Sequence, int]:
        """Give each sequence of the next step its number of tokens, for which it has the blocks."""
        preempted = self._make_room()
        schedule: dict[Sequence, int] = {}
        budget = self._limits.tokens
        for sequence in sorted(self.running, key=lambda sequence: sequence.pending):
            if budget and sequence.decoding and sequence not in sitting_out:
                schedule[sequence] = min(sequence.pending, budget)
                budget -= schedule[sequence]
        prompts = [sequence for sequence in self.running if not sequence.decoding]
        prompts += () if preempted else self.waiting
        self._share([one for one in prompts if one not in sitting_out], schedule, budget)
        for sequence, count in schedule.items():
            sequence.decoding |= count == sequence.pending
        return schedule

    def room(self, sequence: Sequence) -> int:
        """How many draft tokens `sequence` could find blocks for."""
        return (len(sequence.blocks) + self._pool.available) * self._limits.block_size - len(sequence.tokens)

    def _share(self, prompts: list[Sequence], schedule: dict[Sequence, int], budget: int) -> None:
        if not prompts:
            return
        oldest = min(prompts, key=lambda sequence: sequence.arrival)
        prompts.sort(key=self._turn)
        spare, budget = budget, min(budget, self._prefill)
        held: set[Hashable] = set()  # requests that have a sequence which cannot start yet
        for sequence in prompts:
            if (
                budget > 0
                and sequence.request not in held
                and (sequence.blocks or self._admit(sequence, schedule))
            ):
                share = -(-budget // 2) if _is_overdue(sequence) and len(prompts) > 1 else budget
                if count := sequence.chunk(share, spare):
                    schedule[sequence] = count
                    spare, budget = spare - count, budget - count
            elif _is_overdue(sequence):  # Whatever comes free is kept for it.
                held |= {other.request for other in self.waiting} - {one.request for one in self.running}
            else:
                held.add(sequence.request)
        oldest.passed_over += oldest not in schedule and any(one in schedule for one in prompts)

    def _turn(self, sequence: Sequence) -> tuple[int, ...]:
        others = self._slots_held[sequence.request] - bool(sequence.blocks)
        return not _is_overdue(sequence), sequence.priority, others, sequence.left, sequence.arrival

    def _preemption_order(self, sequence: Sequence) -> tuple[int, ...]:
        return (
            not _is_overdue(sequence),
            sequence.priority,
            self._slots_held[sequence.request],
            sequence.arrival,
        )

    def _admit(self, sequence: Sequence, schedule: dict[Sequence, int]) -> bool:
        if len(self.running) == self._slots and not self._outranked_by(sequence):
            return False
        sequence.adopt_prefix()
        # A prefix that another sequence is computing will soon be in the cache.
        key = sequence.next_key()
        if key and any(key == one.next_key() and one.priority <= sequence.priority for one in self.running):
            sequence.release()
            return False
        while len(self.running) == self._slots or self._is_short(sequence):
            if not (victim := self._outranked_by(sequence)):
                sequence.release()
                return False
            schedule.pop(victim, None)
            self._preempt(victim)
            self.preemptions += 1
        sequence.begin()
        if sequence.cached is None:
            sequence.cached = min(sequence.computed, sequence.prompt_length)
        self.waiting.remove(sequence)
        self.running.append(sequence)
        self._slots_held[sequence.request] += 1
        return True

    def _outranked_by(self, newcomer: Sequence) -> Sequence | None:
        """The running sequence that must make way, if there is one."""
        victim = max(self.running, key=self._preemption_order, default=None)
        claim = (True, newcomer.priority, self._slots_held[newcomer.request] + 1)
        return victim if victim and self._preemption_order(victim)[:3] > claim else None

    def _make_room(self) -> bool:
        before = self.preemptions
        for sequence in list(self.running):
            while sequence.blocks and self._is_short(sequence):
                self._preempt(max(self.running, key=self._preemption_order))
                self.preemptions += 1
            if sequence.blocks:
                sequence.reserve(len(sequence.tokens))
        return self.preemptions > before

    def _is_short(self, sequence: Sequence) -> bool:
        return sequence.blocks_short(len(sequence.tokens)) > self._pool.available

    def _preempt(self, sequence: Sequence) -> None:
        self.running.remove(sequence)
        self.waiting.append(sequence)
        self._slots_held -= Counter([sequence.request])
        sequence.decoding = False
        sequence.release()


def _is_overdue(sequence: Sequence) -> bool:
    return sequence.passed_over >= _PATIENCE
