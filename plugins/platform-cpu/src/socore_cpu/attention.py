"""Paged attention in torch operators.

A step's indices are worked out once, and every layer of the same shape reuses them. Sequences that bring
few tokens read their histories where they lie, through sparse products. Those that bring many share
one gathered copy among all their tokens, since dense products then repay it.
"""

import functools
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from socore.platform import Batch

from .model import kv_size, kv_tensors
from .toolkit.shape import AttentionLayer

_Indices = NDArray[np.integer]

_FEW_TOKENS = 3
_GROUP_OVERHEAD = 4096  # what one more group costs, in (token, position) pairs
_GATHER_COST = 8  # what gathering a history costs, in tokens that attend to it


class PagedCache:
    """Keys and values: for each layer, [slots, 2 * kv_heads, head_size]. A `kv_source` lends its own."""

    def __init__(self, layers: Sequence[AttentionLayer], blocks: int, block_size: int) -> None:
        self.layers, self.block_size = layers, block_size
        # No slot is read before it is written, so pages become resident only as they are used.
        self.tensors = kv_tensors(layers, lambda shape: torch.empty(blocks * block_size, *shape))
        with warnings.catch_warnings(
            action="ignore"
        ):  # spends torch's one notice that sparse rows are in beta
            torch.eye(1).to_sparse_csr()

    def copy(self, source: int, target: int) -> None:
        for tensor in set(self.tensors):
            blocks = tensor.view(-1, self.block_size, *tensor.shape[1:])
            blocks[target] = blocks[source]

    @staticmethod
    def token_bytes(layers: Sequence[AttentionLayer]) -> int:
        return kv_size(layers) * torch.float32.itemsize


class StepAttention:
    """The `attend` of one batch. A token sees up to its horizon, which is its position unless given."""

    def __init__(self, cache: PagedCache, batch: Batch, horizons: _Indices | None = None) -> None:
        last = batch.positions if horizons is None else horizons
        self._cache = cache
        self._slots = torch.from_numpy(batch.slots.astype(np.int64))
        self._parts_of = functools.cache(lambda layer: list(_split(_Histories(batch, last, layer, cache))))

    def __call__(self, index: int, qkv: Tensor) -> Tensor:
        layer, stored = self._cache.layers[index], self._cache.tensors[index]
        if layer.kv_source is None:
            stored.index_copy_(0, self._slots, qkv[:, layer.heads :])
        vectors = qkv.view(-1, layer.head_size)
        output = qkv.new_empty(len(qkv) * layer.heads, layer.head_size)
        for part in self._parts_of(layer):
            output.index_copy_(0, part.outputs, part(vectors.index_select(0, part.queries), stored))
        return output.view(len(qkv), -1)


class _Histories:
    """What each token of a batch may see in one kind of layer."""

    def __init__(self, batch: Batch, last: _Indices, layer: AttentionLayer, cache: PagedCache) -> None:
        self.batch, self.layer, self.block_size = batch, layer, cache.block_size
        self.cache_slots = len(cache.tensors[0])
        self.counts = np.diff(batch.query_offsets)  # [sequences]
        self.last = last  # [tokens]
        self.first = (
            np.maximum(batch.positions - layer.window + 1, 0) if layer.window else np.zeros_like(last)
        )

    def slots(self, sequences: _Indices, positions: _Indices) -> _Indices:
        blocks, offsets = np.divmod(positions, self.block_size)
        return self.batch.block_tables[sequences, blocks] * self.block_size + offsets

    def rows(self, tokens: _Indices, heads: _Indices) -> tuple[Tensor, Tensor]:
        """Where these heads of these tokens lie in the flattened `qkv`, and in the flattened output."""
        layer = self.layer
        queries = tokens * layer.qkv_heads + heads
        return _tensor(queries, np.int64), _tensor(tokens * layer.heads + heads, np.int64)


class _InPlace:
    """One sparse row for each (head, token), whose columns are the cached vectors that it sees."""

    def __init__(self, histories: _Histories, chosen: NDArray[np.bool_]) -> None:
        self._layer = layer = histories.layer
        owners = np.repeat(np.arange(len(chosen)), histories.counts)
        tokens = np.flatnonzero(chosen[owners])
        heads = np.arange(layer.heads)[:, None]
        self.queries, self.outputs = histories.rows(tokens, heads)

        first = histories.first[tokens]
        lengths = histories.last[tokens] - first + 1
        positions = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths - first, lengths)
        slots = histories.slots(np.repeat(owners[tokens], lengths), positions)
        keys = _tensor(slots * 2 * layer.kv_heads + heads // (layer.heads // layer.kv_heads))
        lengths = np.tile(lengths, layer.heads)
        self._values = keys + layer.kv_heads
        self._offsets = _tensor(np.append(0, lengths.cumsum()))
        self._row_of = _tensor(np.repeat(np.arange(len(lengths)), lengths))
        shape = (len(lengths), histories.cache_slots * 2 * layer.kv_heads)
        self._pattern = torch.sparse_csr_tensor(
            self._offsets, keys, torch.zeros(len(keys)), shape, check_invariants=False
        )

    def __call__(self, queries: Tensor, stored: Tensor) -> Tensor:
        layer, offsets = self._layer, self._offsets
        vectors = stored.view(-1, layer.head_size)
        scores = torch.sparse.sampled_addmm(self._pattern, queries, vectors.T, alpha=layer.scale).values()
        scores = _capped(scores, layer)
        peaks = torch.segment_reduce(scores, "max", offsets=offsets, unsafe=True)
        weights = scores.sub_(peaks.index_select(0, self._row_of)).exp_()
        mixed = functional.embedding_bag(
            self._values, vectors, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )
        return mixed.div_(torch.segment_reduce(weights, "sum", offsets=offsets, unsafe=True)[:, None])


class _Gathered:
    """Sequences of about one size, each padded by repeating its last token and its last position."""

    def __init__(self, histories: _Histories, sequences: _Indices) -> None:
        self._layer = layer = histories.layer
        sequences, batch = sequences[:, None], histories.batch
        starts, counts = batch.query_offsets[sequences], histories.counts[sequences]
        tokens = starts + np.minimum(np.arange(counts.max()), counts - 1)  # [sequences, tokens]
        self.queries, self.outputs = histories.rows(tokens[:, None], np.arange(layer.heads)[:, None])

        first, ends = histories.first[starts], batch.context_lengths[sequences]
        positions = first + np.arange((ends - first).max())  # [sequences, positions]
        self._slots = _tensor(histories.slots(sequences, np.minimum(positions, ends - 1)))
        positions, tokens = positions[:, None], tokens[..., None]
        seen = (histories.first[tokens] <= positions) & (positions <= histories.last[tokens])
        # Heads that share a KV head run as one taller matrix, unless it is tall enough already.
        folded = layer.heads // layer.kv_heads if layer.soft_cap or counts.max() < 64 else 1
        mask = torch.from_numpy(np.where(seen, np.float32(0), np.float32(-np.inf)))
        self._mask = mask.repeat(1, folded, 1)[:, None]  # [sequences, 1, folded * tokens, positions]

    def __call__(self, queries: Tensor, stored: Tensor) -> Tensor:
        layer, mask = self._layer, self._mask
        sequences, _, rows, positions = mask.shape
        queries = queries.view(sequences, -1, rows, layer.head_size)
        history = stored.index_select(0, self._slots).view(sequences, positions, -1, layer.head_size)
        keys, values = history.transpose(1, 2).chunk(2, 1)
        if layer.soft_cap:
            mixed = _capped(queries @ keys.mT * layer.scale, layer).add_(mask).softmax(3) @ values
        else:
            mixed = functional.scaled_dot_product_attention(
                queries, keys, values, mask, scale=layer.scale, enable_gqa=True
            )
        return mixed.reshape(-1, layer.head_size)


def _split(histories: _Histories) -> Iterator[_InPlace | _Gathered]:
    few = histories.counts <= _FEW_TOKENS
    if few.any():
        yield _InPlace(histories, few)
    batch = histories.batch
    lengths = batch.context_lengths - histories.first[batch.query_offsets[:-1]]
    sizes = [(int(histories.counts[i]) + _GATHER_COST, int(lengths[i]), int(i)) for i in np.flatnonzero(~few)]
    for group in _alike(sizes):
        yield _Gathered(histories, np.array(group))


def _alike(sizes: list[tuple[int, int, int]]) -> Iterator[list[int]]:
    """Group (tokens, positions, sequence) while the padding costs less than another group would."""
    group: list[int] = []
    tallest = widest = work = 0
    for tokens, positions, sequence in sorted(sizes, key=lambda size: size[0] * size[1]):
        padded = (len(group) + 1) * max(tallest, tokens) * max(widest, positions)
        if padded - work - tokens * positions > _GROUP_OVERHEAD:
            yield group
            group, tallest, widest, work = [], 0, 0, 0
        group.append(sequence)
        tallest, widest, work = max(tallest, tokens), max(widest, positions), work + tokens * positions
    if group:
        yield group


def _capped(scores: Tensor, layer: AttentionLayer) -> Tensor:
    return scores.div_(layer.soft_cap).tanh_().mul_(layer.soft_cap) if layer.soft_cap else scores


def _tensor(indices: _Indices, dtype: type[np.integer] = np.int32) -> Tensor:
    return torch.from_numpy(indices.astype(dtype).ravel())
