"""Packing a checkpoint into the layout that the kernels read."""

from collections.abc import Iterable, Iterator, Mapping
from ctypes import CDLL
from typing import Any

import numpy as np
from numpy.typing import NDArray

from socore_native.library import CHUNK, Head, Layer, Matrix, Model
from socore_native.memory import Arena
from socore_native.toolkit.fusing import PROJECTIONS
from socore_native.toolkit.lora import LowRank
from socore_native.toolkit.spec import DecoderSpec

Updates = Mapping[str, Mapping[str, LowRank]]
"""For each adapter, what it adds to each fused matrix."""

_HEAD_BYTES = 3  # for each weight: two in the exact matrix, and one in the screen
_SLICE = 1024  # outputs widened to float32 at a time, which bounds the memory that loading needs


class Packer:
    """Reads a checkpoint's weights into an arena."""

    def __init__(self, kernels: CDLL, pool: int, arena: Arena) -> None:
        self._kernels, self._pool, self._arena = kernels, pool, arena
        self._panel: int = kernels.matrix_panel()

    def padded(self, size: int) -> int:
        return size + -size % CHUNK

    def pack(
        self, spec: DecoderSpec, adapters: Updates, *, weight_bytes: int
    ) -> dict[str | None, tuple[Model, Head]]:
        """Give the head, and the model but for its cache and limits. `weight_bytes` applies to the layers.

        The base model is under None. Each adapter is merged into copies of the matrices that it changes, and
        shares the rest.
        """
        models = {each: self._describe(spec) for each in (None, *adapters)}
        heads: dict[str | None, Head] = {}
        biases: dict[str, int] = {}
        for name, weights in spec.weights():
            index, _, part = name.rpartition(".")
            owners = {each: model.layers[int(index)] if index else model for each, model in models.items()}
            if part.endswith("_bias"):
                biases[name] = self._arena.keep(self._pad(self._ordered(part, weights)))
            elif part.endswith("norm"):
                _share(owners.values(), part, self._arena.keep(weights))
            elif part in PROJECTIONS:
                for each, merged in _versions(weights, name, adapters):
                    matrix = self._matrix(
                        self._ordered(part, merged), weight_bytes, biases.get(f"{name}_bias")
                    )
                    _share([owners[each]] if each else owners.values(), part, matrix)
            else:
                table = self._matrix(weights, 2)
                if name == "embedding":
                    _share(owners.values(), name, table)
                if name == ("embedding" if spec.tied_head else "head"):
                    for each, merged in _versions(weights, "head", adapters):
                        heads[each] = self._head(self._matrix(merged, 2) if each else table, merged)
        return {each: (model, heads.get(each, heads[None])) for each, model in models.items()}

    def _describe(self, spec: DecoderSpec) -> Model:
        rotations = list(dict.fromkeys(spec.rotations))
        layers = [
            Layer(window=min(layer.window or spec.context, spec.context), rotation=rotations.index(rotation))
            for layer, rotation in zip(spec.layers, spec.rotations, strict=True)
        ]
        attention = spec.layers[0]
        return Model(
            layers=(Layer * len(layers))(*layers),
            rotations=self._arena.keep(np.array([[each.frequencies, each.scales] for each in rotations])),
            rotation_count=len(rotations),
            gelu=spec.activation == "gelu_tanh",
            layer_count=len(layers),
            hidden_size=spec.hidden_size,
            heads=attention.heads,
            kv_heads=attention.kv_heads,
            head_size=attention.head_size,
            norm_eps=spec.norm_eps,
            embedding_scale=spec.embedding_scale,
            attention_scale=attention.scale,
        )

    def _head(self, exact: Matrix, weights: NDArray[Any]) -> Head:
        roundings = self._arena.keep(np.zeros((exact.outputs // self._panel, 2)))
        head = Head(
            exact=exact, screen=self._matrix(weights, 1), roundings=roundings, vocab_size=len(weights)
        )
        self._kernels.head_measure(self._pool, head)
        return head

    def _matrix(self, weights: NDArray[Any], weight_bytes: int, bias: int | None = None) -> Matrix:
        outputs, inputs = map(self.padded, weights.shape)
        matrix = Matrix(bias=bias, inputs=inputs, outputs=outputs, weight_bytes=weight_bytes)
        matrix.memory = self._arena.take(self._kernels.matrix_bytes(matrix))
        for start in range(0, outputs, _SLICE):
            floats = self._pad(weights[start : start + _SLICE])
            self._kernels.matrix_pack(self._pool, matrix, floats.ctypes.data, start, len(floats))
        return matrix

    def _pad(self, values: NDArray[Any]) -> NDArray[np.float32]:
        padded = np.zeros([self.padded(size) for size in values.shape], np.float32)
        padded[tuple(map(slice, values.shape))] = values
        return padded

    def _ordered(self, part: str, weights: NDArray[Any]) -> NDArray[Any]:
        return self._interleave(weights) if part.startswith("gate_up") else weights

    def _interleave(self, gate_up: NDArray[Any]) -> NDArray[Any]:
        """Reorder [gates, ups] so that each panel has half a panel of gates and then their ups."""
        size, rest = len(gate_up) // 2, gate_up.shape[1:]
        halves = np.zeros((2, self.padded(size), *rest), gate_up.dtype)
        halves[:, :size] = gate_up.reshape(2, size, *rest)
        return halves.reshape(2, -1, self._panel // 2, *rest).swapaxes(0, 1).reshape(-1, *rest)


def merged_bytes(adapters: Updates, weight_bytes: int) -> int:
    """The memory that the adapters' copies take."""
    return sum(
        len(update.up) * update.down.shape[1] * (_HEAD_BYTES if name == "head" else weight_bytes)
        for updates in adapters.values()
        for name, update in updates.items()
    )


def _versions(
    weights: NDArray[Any], name: str, adapters: Updates
) -> Iterator[tuple[str | None, NDArray[Any]]]:
    """Yield a matrix as it is stored, and then as each adapter that changes it has it."""
    yield None, weights
    for adapter, updates in adapters.items():
        if update := updates.get(name):
            merged = update.up @ update.down
            merged += weights
            yield adapter, merged


def _share(owners: Iterable[Model | Layer], field: str, value: object) -> None:
    for owner in owners:
        setattr(owner, field, value)
