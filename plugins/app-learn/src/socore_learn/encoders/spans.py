"""From each word's tag scores to the probability of each whole span.

Tag 0 is "outside". Field f has the tags 1 + 2f, which begins a value, and 2 + 2f, which continues one.
The sums run over all the tag sequences in which nothing continues what was not begun (forward-backward).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_LEAST = np.log(0.01)
_FALLBACKS = 8
"""So many of a field's spans are listed however unlikely, since the schema may require a value."""


class Span(NamedTuple):
    field: int
    first: int
    last: int
    probability: float


def likely_spans(logits: NDArray[np.float32], longest: Sequence[int]) -> Iterator[Span]:
    """`logits` is [words, tags], and `longest` has the most words that each field's value may have."""
    count = len(logits)
    scores = logits.astype(np.float64)
    outside, begin, inside = scores[:, 0], scores[:, 1::2], scores[:, 2::2]  # [words], [words, fields] twice
    before = np.zeros(count + 1)  # All sequences of the words before this one.
    open_ = np.full(len(longest), -np.inf)
    for at in range(count):
        open_ = np.logaddexp(before[at] + begin[at], open_ + inside[at])
        before[at + 1] = np.logaddexp(before[at] + outside[at], np.logaddexp.reduce(open_))
    after = np.zeros(count + 1)  # All sequences from this word on in which it continues nothing.
    rest = np.zeros(len(longest))
    for at in reversed(range(count)):
        after[at] = np.logaddexp(outside[at] + after[at + 1], np.logaddexp.reduce(begin[at] + rest))
        rest = np.logaddexp(after[at], inside[at] + rest)
    running = inside.cumsum(0)
    for field, most in enumerate(longest):
        opening = before[:-1] + begin[:, field] - running[:, field]
        closing = np.concatenate([running[:, field] + after[1:] - before[-1], np.full(most, -np.inf)])
        totals = opening[:, None] + np.lib.stride_tricks.sliding_window_view(closing, most)[:count]
        flat = totals.ravel()  # [first word, length - 1]
        best = np.argpartition(-flat, min(_FALLBACKS, flat.size - 1))[:_FALLBACKS]
        for index in np.union1d(np.flatnonzero(flat > _LEAST), best[np.isfinite(flat[best])]):
            first, extra = divmod(int(index), most)
            yield Span(field, first, first + extra, min(float(np.exp(flat[index])), 1.0))
