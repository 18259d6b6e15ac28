"""A checkpoint's safetensors files, whole or sharded."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from socore._errors import ConfigError
from socore._models.checkpoint import weight_paths
from socore._plugins.runner import Checkpoint

BFLOAT16_BITS = np.uint16
"""numpy has no bfloat16, so such tensors are read as their bits."""

_TYPES: dict[str, type[np.generic]] = {"F32": np.float32, "F16": np.float16, "BF16": BFLOAT16_BITS}


@frozen
class _Stored:
    path: Path
    offset: int
    kind: str
    shape: tuple[int, ...]


class WeightFiles:
    """Reads tensors by name. No file is mapped, so a weight that was converted is not held twice."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._name = checkpoint.name
        self._tensors = dict(entry for path in weight_paths(checkpoint.folder) for entry in _contents(path))
        self.parameters = sum(math.prod(stored.shape) for stored in self._tensors.values())

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if (stored := self._tensors.get(name)) is None:
            raise ConfigError(f"The weights of {self._name} have no {name}.")
        if stored.kind not in _TYPES or stored.shape != shape:
            raise ConfigError(
                f"{name} in {stored.path} is {stored.kind} of shape {stored.shape}, "
                f"but config.json calls for 16- or 32-bit floats of shape {shape}."
            )
        return np.fromfile(stored.path, _TYPES[stored.kind], math.prod(shape), offset=stored.offset).reshape(
            shape
        )


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """Turn the bits of bfloat16 numbers into float32 ones, and leave any other array as it is."""
    if array.dtype != BFLOAT16_BITS:
        return array
    bits: NDArray[np.uint32] = np.left_shift(array, 16, dtype=np.uint32)
    return bits.view(np.float32)


def _contents(path: Path) -> Iterator[tuple[str, _Stored]]:
    # safetensors checks the header, but can hand over bfloat16 only through torch or a slow import.
    try:
        with safe_open(path, "numpy") as checked, path.open("rb") as file:
            names = checked.keys()
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(length))
    except (OSError, SafetensorError) as error:
        raise ConfigError(f"Cannot read the weights in {path}: {error}") from None
    for name in names:
        entry = header[name]
        yield (
            name,
            _Stored(path, 8 + length + entry["data_offsets"][0], entry["dtype"], tuple(entry["shape"])),
        )
