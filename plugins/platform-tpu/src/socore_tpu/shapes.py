"""The fixed shapes that steps are padded to. XLA compiles a program for each shape that it meets."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import pairwise, product
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from socore.platform import Batch, Limits

_Ints = NDArray[np.int32]

_GATHERED = 65536  # positions of keys and values that one sweep may gather, which bounds its memory


class Buckets:
    """Ascending sizes, of which the last is the limit."""

    def __init__(self, sizes: Iterable[int], limit: int) -> None:
        self.sizes = sorted({min(size, limit) for size in (*sizes, limit)})

    def fit(self, count: int) -> int:
        return self.sizes[bisect_left(self.sizes, count)]

    def up_to(self, count: int) -> list[int]:
        """The sizes that `count` or fewer may be padded to."""
        return self.sizes[: bisect_left(self.sizes, count) + 1]


@frozen
class Shape:
    """Attention sees a step as lanes. Each holds up to `depth` consecutive tokens of one sequence."""

    tokens: int
    lanes: int
    depth: int
    blocks: int


@frozen
class Sweep:
    """One run of attention over `Shape.lanes` lanes. A step takes as many as its lanes need."""

    queries: _Ints  # [lanes, depth], indices into the step's tokens
    positions: _Ints  # [lanes, depth]
    tables: _Ints  # [lanes, blocks]
    places: _Ints  # [tokens], each token's index among lanes * depth, or -1 if another sweep has it

    @classmethod
    def blank(cls, shape: Shape) -> Sweep:
        """Padding alone. It attends to the first position of block 0, so that no softmax is empty."""
        return cls(
            queries=np.zeros((shape.lanes, shape.depth), np.int32),
            positions=np.zeros((shape.lanes, shape.depth), np.int32),
            tables=np.zeros((shape.lanes, shape.blocks), np.int32),
            places=np.full(shape.tokens, -1, np.int32),
        )


class Shapes:
    def __init__(self, limits: Limits, options: Mapping[str, Any]) -> None:
        self._block_size = limits.block_size
        self.tokens = Buckets(options["token_buckets"], limits.tokens)
        self.logit_rows = Buckets(options["logit_buckets"], limits.logit_rows)
        self.sequences = Buckets(options["sequence_buckets"], limits.sequences)
        self._blocks = Buckets(
            map(self._blocks_for, options["context_buckets"]), self._blocks_for(limits.context)
        )

    def with_tokens(self, tokens: int) -> list[Shape]:
        """Every shape that `fit` can give for one bucket of tokens."""
        pairs = product(self.sequences.up_to(tokens), self._blocks.sizes)
        return [self._shape(tokens, sequences, blocks) for sequences, blocks in pairs]

    def fit(self, batch: Batch) -> Shape:
        return self._shape(
            self.tokens.fit(len(batch.tokens)),
            self.sequences.fit(len(batch.context_lengths)),
            self._blocks.fit(self._blocks_for(int(batch.context_lengths.max()))),
        )

    def _shape(self, tokens: int, sequences: int, blocks: int) -> Shape:
        # At this depth a step has at most twice as many lanes as `sequences`, however ragged it is.
        depth = -(-tokens // sequences)
        lanes = min(sequences, tokens, max(1, _GATHERED // (blocks * self._block_size)))
        return Shape(tokens, lanes, depth, blocks)

    def _blocks_for(self, context: int) -> int:
        return -(-context // self._block_size)


def make_sweeps(batch: Batch, shape: Shape) -> list[Sweep]:
    lanes = [
        (sequence, np.arange(start, min(start + shape.depth, end)))
        for sequence, (begin, end) in enumerate(pairwise(batch.query_offsets.tolist()))
        for start in range(begin, end, shape.depth)
    ]
    sweeps = [Sweep.blank(shape) for _ in range(0, len(lanes), shape.lanes)]
    for index, (sequence, tokens) in enumerate(lanes):
        sweep, lane = sweeps[index // shape.lanes], index % shape.lanes
        table = batch.block_tables[sequence, : shape.blocks]
        sweep.queries[lane, : len(tokens)] = tokens
        sweep.positions[lane, : len(tokens)] = batch.positions[tokens]
        sweep.tables[lane, : len(table)] = table
        sweep.places[tokens] = lane * shape.depth + np.arange(len(tokens))
    return sweeps


def padded(values: NDArray[Any], size: int, fill: int = 0) -> NDArray[Any]:
    """Lengthen the first axis to `size`."""
    return np.concatenate([values, np.full((size - len(values), *values.shape[1:]), fill, values.dtype)])
