"""The search for a whole answer that fits `max_tokens`. It can take long, so it runs beside the masks."""

from collections.abc import Sequence
from itertools import count as counting
from threading import Event

from socore._constraints.decoding.bitmask import Mask, has
from socore._constraints.decoding.ending import shortest_ending
from socore._constraints.decoding.prepared import Prepared


class Steering:
    """Keeps as much of the model's text as leaves room for an ending.

    A stream is released up to a milestone from which an ending is known to fit. The final search skips no
    milestone, so it never goes back beyond one of those, and the answer is the same streamed or not.
    """

    def __init__(
        self, prepared: Prepared, budget: int, allowed: Mask | None, kept: int, abandoned: Event
    ) -> None:
        self.whole: list[int] | None = None
        """The best answer found so far."""
        self.kept = kept
        """How many of the model's tokens any ending will keep."""
        self._prepared = prepared
        self._budget = budget
        self._allowed = allowed
        self._tried = kept
        self._abandoned = abandoned

    def secure(self, tokens: Sequence[int], count: int) -> None:
        """Try to raise `kept` towards `count`."""
        milestone = _milestone(count)
        if milestone > self._tried:
            self._tried = milestone
            if whole := self._completed(tokens[:milestone], self._budget - milestone):
                self.whole, self.kept = whole, milestone

    def rewind(self, count: int) -> None:
        self.kept, self._tried = min(self.kept, count), min(self._tried, count)

    def conclude(self, tokens: Sequence[int]) -> None:
        """Settle `whole`, now that `tokens` fill the budget."""
        count = len(tokens)
        for failures in counting():
            whole = self._completed(tokens[:count], self._budget)
            if whole is not None and len(whole) <= self._budget:
                self.whole = whole
                return
            # Giving up a token may lengthen the ending by as much, so the strides have to grow.
            stride = count if whole is None else max(len(whole) - self._budget, 2**failures // 4)
            if count <= self.kept or self._abandoned.is_set():
                return
            count = max(count - stride, _milestone(count - 1), self.kept)

    def _completed(self, head: Sequence[int], limit: int) -> list[int] | None:
        """`head` and its shortest valid ending, if that has at most `limit` tokens."""
        ending = shortest_ending(self._prepared, self._prepared.vocabulary, head, limit, self._abandoned)
        if ending is None or not (self._allowed is None or all(has(self._allowed, t) for t in ending)):
            return None
        return [*head, *ending]


def _milestone(count: int) -> int:
    """The last one within `count` tokens. They spread out, because each search replays the text."""
    return count - count % max(4, 2 ** count.bit_length() // 16)
