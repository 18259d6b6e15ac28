"""What a step costs, from which follow the lengths of drafts and of a prompt's chunks.

A step reads all the weights however few rows it has, and with many rows it is bound by arithmetic. With
`free_rows` as the point where the two are equal, it takes about as long as hypot(free_rows, rows) rows do.
"""

import math
import time

from attrs import frozen

from socore._engine.batch import Feed, make_batch
from socore._plugins.runner import Draw, Runner

_PREFILL_IN_FREE_ROWS = 8
"""Such a step loses under 1% to reading the weights, and a longer one would only keep newcomers waiting."""
_LEAST_PREFILL = 96
"""Matrix kernels work in tiles, and need several to reach their rate."""
_RUN = 5
"""About how many rows there are from one doubtful token to the next."""
_ENGINE_SECONDS = 0.001
"""About what the engine itself spends on each sequence in each step."""
_TIMED_ROWS = 32
_FEWEST_FREE_ROWS = 3
"""A busy machine can spoil the timing."""


@frozen
class Pace:
    free_rows: int
    row_seconds: float = math.inf
    """Of arithmetic, if it was timed."""

    @classmethod
    def of(cls, runner: Runner) -> "Pace":
        """The runner's cache must be empty."""
        declared = runner.limits.free_rows
        return _measure(runner) if declared is None else cls(declared)

    @property
    def prefill(self) -> int:
        """The prompt tokens in one step."""
        return max(_PREFILL_IN_FREE_ROWS * self.free_rows, _LEAST_PREFILL)

    def odds(self, sequences: int, prefill: int, length: int) -> float:
        """The chance of acceptance at which it pays to go on with a draft that has `length` rows.

        A run of rows that is accepted saves its sequence a step, and one that is rejected is wasted. About
        half of the other sequences are taken to have a draft as long.
        """
        waste = _RUN * self._busy(prefill + sequences + length * (sequences + 1) // 2)
        reading = self.free_rows * (1 - self._busy(prefill + sequences * _RUN) ** 2) / sequences
        return waste / (waste + reading + (_ENGINE_SECONDS / self.row_seconds))

    def _busy(self, rows: int) -> float:
        return rows / math.hypot(self.free_rows, rows)


def _measure(runner: Runner) -> Pace:
    limits = runner.limits
    many = min(_TIMED_ROWS, limits.logit_rows, limits.context)

    def seconds(rows: int) -> float:
        batch = make_batch([Feed(range(rows), 0, range(limits.blocks), range(rows))], limits.block_size)
        started = time.perf_counter()
        runner.sample(runner.forward(batch), None, [Draw()] * rows)
        return time.perf_counter() - started

    one, all_ = (min(seconds(rows) for _ in range(3)) for rows in (1, many))
    ratio = min(one / all_, 0.9)
    free_rows = max(round(many * ratio / math.sqrt(1 - ratio**2)), _FEWEST_FREE_ROWS)
    return Pace(free_rows, all_ / math.hypot(free_rows, many))
