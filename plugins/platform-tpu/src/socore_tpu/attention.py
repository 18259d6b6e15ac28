"""Paged attention in static shapes.

Each sweep is a program of its own, which cuts the model into pieces. The layers between two cuts are
alike, so one layer is compiled for each count of tokens, and only attention for each whole shape.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch_xla
from attrs import astuple
from numpy.typing import NDArray
from torch import Tensor

from socore_tpu.cpu.model import kv_size, kv_tensors
from socore_tpu.cpu.toolkit.shape import AttentionLayer
from socore_tpu.device import launch, upload
from socore_tpu.shapes import Sweep


class PagedCache:
    """For each layer, [slots, 2 * kv_heads, head_size]: keys, then values."""

    def __init__(
        self, layers: Sequence[AttentionLayer], blocks: int, block_size: int, dtype: torch.dtype
    ) -> None:
        self.layers, self.block_size = layers, block_size
        self.spare_slot = blocks * block_size  # where padding writes, in one more block

        def allocate(shape: tuple[int, int]) -> Tensor:
            store = torch.zeros((blocks + 1) * block_size, *shape, dtype=dtype, device=torch_xla.device())
            launch()
            return store

        self.stores = kv_tensors(layers, allocate)

    @staticmethod
    def token_bytes(layers: Sequence[AttentionLayer], dtype: torch.dtype) -> int:
        return kv_size(layers) * dtype.itemsize


class StepAttention:
    """What the model calls in each layer of one step."""

    def __init__(self, cache: PagedCache, slots: NDArray[np.int32], sweeps: Sequence[Sweep]) -> None:
        self._cache, self._slots = cache, upload(slots.astype(np.int64))
        self._sweeps = [[upload(array) for array in astuple(sweep, recurse=False)] for sweep in sweeps]

    def __call__(self, index: int, qkv: Tensor) -> Tensor:
        layer, store = self._cache.layers[index], self._cache.stores[index]
        if layer.kv_source is None:
            store.index_copy_(0, self._slots, qkv[:, layer.heads :])
        # A sweep replaces its own tokens' queries with their results.
        rows = qkv[:, : layer.heads].flatten(1).clone()
        launch()
        return self.sweep(index, rows)

    def sweep(self, index: int, rows: Tensor) -> Tensor:
        layer, store = self._cache.layers[index], self._cache.stores[index]
        for arrays in self._sweeps:
            rows = _attend(layer, store, self._cache.block_size, rows, *arrays)
            launch()
        return rows


def _attend(
    layer: AttentionLayer,
    store: Tensor,
    block_size: int,
    rows: Tensor,
    queries: Tensor,
    positions: Tensor,
    tables: Tensor,
    places: Tensor,
) -> Tensor:
    """l: lanes, q: depth, c: context, k: KV heads, g: the query heads of one KV head, d: head size."""
    lanes, depth = queries.shape
    blocks = store.view(-1, block_size, *store.shape[1:]).index_select(0, tables.flatten())
    keys, values = blocks.view(lanes, -1, 2 * layer.kv_heads, layer.head_size).chunk(2, 2)
    asked = rows.index_select(0, queries.flatten()).view(lanes, depth, layer.kv_heads, -1, layer.head_size)

    scores = torch.einsum("lqkgd,lckd->lkgqc", asked, keys).float() * layer.scale
    if layer.soft_cap:
        scores = torch.tanh(scores / layer.soft_cap) * layer.soft_cap
    back = positions[:, None, None, :, None] - torch.arange(
        keys.shape[1], dtype=torch.int32, device=rows.device
    )
    seen = back >= 0 if layer.window is None else (back >= 0) & (back < layer.window)
    weights = torch.where(seen, scores, -torch.inf).softmax(-1).to(values.dtype)

    results = torch.einsum("lkgqc,lckd->lqkgd", weights, values).reshape(lanes * depth, -1)
    return torch.where(places[:, None] >= 0, results.index_select(0, places.clamp(min=0)), rows)
