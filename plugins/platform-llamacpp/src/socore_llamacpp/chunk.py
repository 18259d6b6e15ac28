"""One sequence's part of a step, with its history."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from socore.platform import ImageSpan
from socore_llamacpp.tiles import Tile


class Chunk(NamedTuple):
    tokens: NDArray[np.int64]
    """From the sequence's start, as `history` gives them."""
    slots: NDArray[np.int32]
    start: int
    logit_rows: Sequence[int]
    adapter: str | None
    images: Sequence[ImageSpan] = ()

    @property
    def text_start(self) -> int:
        """Where the step's last run of text begins. libllama takes patches in batches of their own."""
        count = len(self.tokens)
        return max([self.start, *(min(span.end, count) for span in self.images if span.start < count)])

    @property
    def text_length(self) -> int:
        return len(self.tokens) - self.text_start

    def position(self, index: int) -> int:
        """libllama addresses KV by position, and under multimodal RoPE a span has fewer of those."""
        passed = (span.patches for span in self.images if span.end <= index)
        return index + sum(tile.length - tile.count for tile in passed if isinstance(tile, Tile))

    def patch_positions(self, span: ImageSpan) -> NDArray[np.int32]:
        """[axes, patches]"""
        start = self.position(span.start)
        if isinstance(span.patches, Tile):
            return span.patches.positions(start, sum(other.start < span.start for other in self.images))
        return np.arange(start, start + span.patches.count, dtype=np.int32)[None]

    def cut(self, length: int) -> int:
        """The longest history of at most `length` that positions can tell from the rest."""
        turned = (span for span in self.images if isinstance(span.patches, Tile))
        return next((span.start for span in turned if span.start < length < span.end), length)


def history(tokens: NDArray[np.int32], images: Sequence[ImageSpan]) -> NDArray[np.int64]:
    """The tokens, with a negative number for each patch that tells its image from any other."""
    marked = tokens.astype(np.int64)
    for span in images:
        marked[span.start : span.end] = -1 - (int.from_bytes(blake2b(span.key, digest_size=8).digest()) >> 1)
    return marked
