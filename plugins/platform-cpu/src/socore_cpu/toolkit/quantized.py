"""A matrix as a GGUF file stores it, for platforms that compute on the file's own integers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray


@frozen(eq=False)
class StoredRows:
    """Rows of one ggml type."""

    kind: str
    """Such as `Q4_K` or `F16`."""
    data: NDArray[np.uint8]
    """[rows, bytes]"""

    def floats(self) -> NDArray[np.float32]:
        from gguf import GGMLQuantizationType, dequantize

        return np.asarray(dequantize(self.data, GGMLQuantizationType[self.kind]), np.float32)


@frozen(eq=False)
class Quantized:
    """[outputs, inputs], as runs of rows that may differ in type."""

    parts: tuple[StoredRows, ...]
    inputs: int

    @classmethod
    def stack(cls, matrices: Sequence[Quantized]) -> Quantized:
        return cls(tuple(part for matrix in matrices for part in matrix.parts), matrices[0].inputs)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.inputs

    def __len__(self) -> int:
        return sum(len(part.data) for part in self.parts)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Quantized:
        """The rows of a slice, or of an array of indices."""
        chosen = np.arange(len(self))[rows]
        ends = np.cumsum([len(part.data) for part in self.parts])
        owners = np.searchsorted(ends, chosen, "right")
        parts = []
        for run in np.split(np.arange(len(chosen)), np.flatnonzero(np.diff(owners)) + 1):
            part, end = self.parts[owners[run[0]]], ends[owners[run[0]]]
            parts.append(StoredRows(part.kind, part.data[chosen[run] - end]))
        return Quantized(tuple(parts), self.inputs)

    def floats(self) -> NDArray[np.float32]:
        return np.concatenate([part.floats() for part in self.parts])
