"""Packing weights into the layout that the kernels read."""

from collections.abc import Iterator, Mapping
from ctypes import CDLL
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from socore_native import blocks
from socore_native.library import BYTES, CHUNK, CODES, SHORTS, Head, Matrix
from socore_native.memory import Arena
from socore_native.toolkit.lora import LowRank
from socore_native.toolkit.quantized import Quantized
from socore_native.toolkit.spec import DecoderSpec
from socore_native.toolkit.weights import widened

Updates = Mapping[str, Mapping[str, LowRank]]
"""For each adapter, what it adds to each fused matrix."""
_Weights = NDArray[Any] | Quantized

_HEAD_BYTES = 3  # for each weight: two in the exact matrix, and one in the screen
_SLICE = 1024  # outputs widened at a time, which bounds the memory that loading needs


class Packed(NamedTuple):
    name: str
    """One of `DecoderSpec.weights`, `head_screen` or `head_roundings`. A tied head is `embedding`."""
    value: NDArray[np.float32] | list[Matrix]
    """A matrix is in an arena. It has several parts where a file mixes types: see `joined`."""
    adapter: str | None = None


def padded(size: int) -> int:
    return size + -size % CHUNK


def joined(parts: list[Matrix], arena: Arena) -> Matrix:
    """The matrix that has the outputs of each part in turn."""
    whole = Matrix.from_buffer_copy(parts[0])
    if parts[1:]:
        rest = joined(parts[1:], arena)
        whole.rest, whole.outputs = arena.keep_bytes(bytes(rest)), whole.outputs + rest.outputs
    return whole


def merged_bytes(adapters: Updates, weight_bytes: int) -> int:
    """The memory that the adapters' copies take."""
    return sum(
        len(update.up) * update.down.shape[1] * (_HEAD_BYTES if name == "head" else weight_bytes)
        for updates in adapters.values()
        for name, update in updates.items()
    )


class Packer:
    """`weight_bytes` applies to those of the layers' matrices that a file has not quantized."""

    def __init__(self, kernels: CDLL, pool: int, arena: Arena, weight_bytes: int) -> None:
        self._kernels, self._pool, self._arena, self._format = kernels, pool, arena, weight_bytes
        self._panel: int = kernels.matrix_panel()

    def pack(self, spec: DecoderSpec, adapters: Updates) -> Iterator[Packed]:
        """Each adapter is merged into copies of the matrices that it changes, after the model's own."""
        for name, weights in spec.weights(widen=False):
            part = name.rpartition(".")[2]
            if part == "convolution":
                yield Packed(name, np.ascontiguousarray(weights.T))
            elif name in ("embedding", "head"):
                yield Packed(name, table := self.matrix(weights, SHORTS))
                if name == ("embedding" if spec.tied_head else "head"):
                    for adapter, merged in _versions(weights, "head", adapters):
                        if adapter:
                            yield Packed("head", table := self.matrix(merged, SHORTS), adapter)
                        yield from self._screen(table[0], merged, adapter)
            elif len(weights.shape) == 2:
                for adapter, merged in _versions(weights, name, adapters):
                    yield Packed(name, self.matrix(self._ordered(part, merged), self._format), adapter)
            elif part.endswith("_bias"):
                yield Packed(name, _pad(self._ordered(part, weights)))
            else:
                yield Packed(name, weights.astype(np.float32))

    def matrix(self, weights: _Weights, format_: int) -> list[Matrix]:
        """Quantized weights keep their own values, if the kernels can compute on them."""
        if isinstance(weights, Quantized) and (runs := _coded_runs(weights)):
            return [self._codes(kind, rows, weights.inputs) for kind, rows in runs]
        outputs, inputs = map(padded, weights.shape)
        matrix = self._allocated(Matrix(inputs=inputs, outputs=outputs, format=format_))
        for start in range(0, outputs, _SLICE):
            floats = _pad(weights[start : start + _SLICE])
            self._kernels.matrix_pack(self._pool, matrix, floats.ctypes.data, start, len(floats))
        return [matrix]

    def _codes(self, kind: str, rows: NDArray[np.uint8], inputs: int) -> Matrix:
        coding, outputs = blocks.CODINGS[kind], padded(len(rows))
        matrix = self._allocated(Matrix(inputs=inputs, outputs=outputs, format=CODES, coding=coding))
        for start in range(0, outputs, _SLICE):
            some = rows[start : start + _SLICE]
            arrays = blocks.split(kind, np.pad(some, ((0, -len(some) % CHUNK), (0, 0))))
            addresses = [array.ctypes.data for array in arrays]
            self._kernels.matrix_pack_codes(self._pool, matrix, *addresses, start, padded(len(some)))
        return matrix

    def _allocated(self, matrix: Matrix) -> Matrix:
        matrix.memory = self._arena.take(self._kernels.matrix_bytes(matrix))
        return matrix

    def _screen(self, exact: Matrix, weights: _Weights, adapter: str | None) -> Iterator[Packed]:
        if exact.format == CODES:
            return
        screen = self.matrix(weights, BYTES)
        roundings = np.zeros((exact.outputs // self._panel, 2), np.float32)
        self._kernels.head_measure(self._pool, Head(exact, screen[0], roundings.ctypes.data))
        yield Packed("head_screen", screen, adapter)
        yield Packed("head_roundings", roundings, adapter)

    def _ordered(self, part: str, weights: _Weights) -> _Weights:
        """Reorder [gates, ups] so that each panel has half a panel of gates and then their ups."""
        if not part.startswith("gate_up"):
            return weights
        size = len(weights) // 2
        if size % CHUNK:
            weights = np.concatenate([_pad(weights[:size]), _pad(weights[size:])])
        return weights[np.arange(len(weights)).reshape(2, -1, self._panel // 2).swapaxes(0, 1).ravel()]


def _coded_runs(weights: Quantized) -> list[tuple[str, NDArray[np.uint8]]]:
    """The rows of each type in turn, or nothing if a type is not known or changes within a panel."""
    runs = []
    for kind, parts in groupby(weights.parts, lambda part: part.kind):
        arrays = [part.data for part in parts]
        runs.append((kind, np.concatenate(arrays) if len(arrays) > 1 else arrays[0]))
    known = all(kind in blocks.CODINGS for kind, _ in runs)
    return runs if known and not any(len(rows) % CHUNK for _, rows in runs[:-1]) else []


def _floats(weights: _Weights) -> NDArray[Any]:
    return weights.floats() if isinstance(weights, Quantized) else widened(weights)


def _pad(values: _Weights) -> NDArray[np.float32]:
    filled = np.zeros([padded(size) for size in values.shape], np.float32)
    filled[tuple(map(slice, values.shape))] = _floats(values)
    return filled


def _versions(weights: _Weights, name: str, adapters: Updates) -> Iterator[tuple[str | None, _Weights]]:
    """Yield a matrix as it is stored, and then as each adapter that changes it has it."""
    yield None, weights
    for adapter, updates in adapters.items():
        if update := updates.get(name):
            merged = update.up @ update.down
            merged += _floats(weights)
            yield adapter, merged
