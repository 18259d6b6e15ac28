"""A batch as one int32 array, which one copy brings to the device."""

from typing import Self

import numpy as np
from attrs import frozen
from numpy.typing import NDArray
from torch import Tensor

from socore.platform import Batch


def graph_buckets(most: int) -> list[int]:
    """The token counts to capture, ascending. They double up to 16, and then grow by a half or less."""
    buckets = [1]
    while buckets[-1] < most:
        last = buckets[-1]
        step = last if last < 16 else max(8, 1 << (last.bit_length() - 3))
        buckets.append(min(last + step, most))
    return buckets


@frozen
class StepInputs:
    """Views of the packed array on the device."""

    tokens: Tensor
    positions: Tensor
    slots: Tensor
    tiles: Tensor
    tables: Tensor
    horizons: Tensor


@frozen
class Layout:
    """Room for `tokens` tokens and `tiles` tiles. Block tables come last, since their length alone varies."""

    tokens: int
    tiles: int
    tile_tokens: int

    @classmethod
    def exact(cls, batch: Batch, tile_tokens: int) -> Self:
        return cls(
            len(batch.tokens), int((-(-np.diff(batch.query_offsets) // tile_tokens)).sum()), tile_tokens
        )

    @classmethod
    def bucket(cls, tokens: int, sequences: int, tile_tokens: int) -> Self:
        """Room for any batch within these bounds. Each sequence, and the padding, may end in a part tile."""
        return cls(tokens, min(tokens // tile_tokens + sequences + 1, tokens), tile_tokens)

    @property
    def tables_start(self) -> int:
        return 3 * _aligned(self.tokens) + _aligned(3 * self.tiles)

    def pack(self, batch: Batch) -> NDArray[np.int32]:
        """Padding is one more sequence, which stays at position 0 of the first table and stores nothing."""
        packed = np.zeros(self.tables_start + batch.block_tables.size, np.int32)
        stride, count = _aligned(self.tokens), len(batch.tokens)
        columns = packed[: 3 * stride].reshape(3, stride)
        columns[:, :count] = batch.tokens, batch.positions, batch.slots
        columns[2, count:] = -1
        tiles = self._tiles(batch)
        packed[3 * stride :][: tiles.size] = tiles.ravel()
        packed[self.tables_start :] = batch.block_tables.ravel()
        return packed

    def unpack(self, packed: Tensor) -> StepInputs:
        stride = _aligned(self.tokens)
        tokens, positions, slots = packed[: 3 * stride].view(3, stride)[:, : self.tokens]
        tiles = packed[3 * stride :][: 3 * self.tiles].view(-1, 3)
        return StepInputs(tokens, positions, slots, tiles, packed[self.tables_start :], horizons=positions)

    def _tiles(self, batch: Batch) -> NDArray[np.int64]:
        sequences, width = batch.block_tables.shape
        offsets = np.append(batch.query_offsets, self.tokens)
        counts = -(-np.diff(offsets) // self.tile_tokens)
        owners = np.repeat(np.arange(sequences + 1), counts)
        firsts = (
            offsets[owners] + (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]) * self.tile_tokens
        )
        lengths = np.minimum(offsets[owners + 1] - firsts, self.tile_tokens)
        return np.stack([firsts, lengths, owners % sequences * width], 1)


def _aligned(count: int) -> int:
    """Triton compiles a kernel again for a pointer that is not a multiple of 16 bytes."""
    return -(-count // 4) * 4
