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
_TIMED_ROWS = 16
_FEWEST_FREE_ROWS = 3
"""A busy machine can spoil the timing."""


@frozen
class Pace:
    free_rows: int

    @classmethod
    def of(cls, runner: Runner) -> "Pace":
        """The runner's cache must be empty."""
        declared = runner.limits.free_rows
        return cls(_measure(runner) if declared is None else declared)

    @property
    def prefill(self) -> int:
        """The prompt tokens in one step."""
        return max(_PREFILL_IN_FREE_ROWS * self.free_rows, _LEAST_PREFILL)

    def odds(self, decoding: int, prefill: int) -> float:
        """The chance of acceptance at which one more row pays, in a step that has these rows so far.

        It is that row's cost, over what a token would cost in a later step with the same replies.
        """
        return self._busy(decoding + prefill) * self._busy(decoding)

    def _busy(self, rows: int) -> float:
        return rows / math.hypot(self.free_rows, rows)


def _measure(runner: Runner) -> int:
    limits = runner.limits
    many = min(_TIMED_ROWS, limits.logit_rows, limits.context)

    def seconds(rows: int) -> float:
        batch = make_batch([Feed(range(rows), 0, range(limits.blocks), range(rows))], limits.block_size)
        started = time.perf_counter()
        runner.sample(runner.forward(batch), None, [Draw()] * rows)
        return time.perf_counter() - started

    one, all_ = (min(seconds(rows) for _ in range(3)) for rows in (1, many))
    ratio = min(one / all_, 0.9)
    return max(round(many * ratio / math.sqrt(1 - ratio**2)), _FEWEST_FREE_ROWS)
