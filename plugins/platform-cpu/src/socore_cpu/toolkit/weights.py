"""A checkpoint's safetensors files, whole or sharded."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from attrs import frozen
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from socore.platform import Checkpoint, ConfigError, weight_paths

BFLOAT16_BITS = np.uint16
"""numpy has no bfloat16, so such tensors are read as their bits."""

_TYPES: dict[str, type[np.generic]] = {"F32": np.float32, "F16": np.float16, "BF16": BFLOAT16_BITS}
_INFINITY = {"F32": 0x7F800000, "F16": 0x7C00, "BF16": 0x7F80}
_BUFFERS = (".inv_freq", ".attn.bias", ".masked_bias", ".position_ids")
"""Older checkpoints store these, and they are computed again."""


@frozen
class _Stored:
    path: Path
    offset: int
    kind: str
    shape: tuple[int, ...]


class WeightFiles:
    """Reads tensors by name. No file is mapped, so a weight that was converted is not held twice."""

    def __init__(self, name: str, paths: Iterable[Path]) -> None:
        self._name = name
        self._tensors = dict(entry for path in paths for entry in _contents(path))
        self.names = self._tensors.keys()
        self.parameters = sum(math.prod(stored.shape) for stored in self._tensors.values())

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        return cls(checkpoint.name, weight_paths(checkpoint.folder))

    def shape(self, name: str) -> tuple[int, ...] | None:
        return self._tensors[name].shape if name in self._tensors else None

    def refuse_others(self, used: Collection[str], prefixes: tuple[str, ...]) -> None:
        """A tensor that nothing reads shows a model other than the one that config.json describes."""
        rest = [name for name in self._tensors if name not in used and not name.startswith(prefixes)]
        if reason := unused_weights(rest):
            raise ConfigError(f"{self._name} cannot be served: {reason}.")

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if (stored := self._tensors.get(name)) is None:
            raise ConfigError(f"The weights of {self._name} have no {name}.")
        if stored.kind not in _TYPES or stored.shape != shape:
            raise ConfigError(
                f"{name} in {stored.path} is {stored.kind} of shape {stored.shape}, "
                f"but its config calls for 16- or 32-bit floats of shape {shape}."
            )
        array = np.fromfile(stored.path, _TYPES[stored.kind], math.prod(shape), offset=stored.offset)
        # Integers order as the magnitudes of floats do, and the largest of either sign is found quickly.
        signed, infinity = array.view(f"i{array.itemsize}"), _INFINITY[stored.kind]
        sign = 1 << 8 * array.itemsize - 1
        if signed.max() >= infinity or array.view(f"u{array.itemsize}").max() >= sign + infinity:
            raise ConfigError(f"{name} in {stored.path} holds NaN or infinity, so the file is damaged.")
        return array.reshape(shape)


def unused_weights(names: Iterable[str]) -> str | None:
    """Given the stored tensors that a model did not read, say why it must be refused, if it must."""
    if not (unused := [name for name in names if not name.endswith(_BUFFERS)]):
        return None
    more = f" and {len(unused) - 1} more" if len(unused) > 1 else ""
    return (
        f"its config.json has no use for the tensor {min(unused)}{more}, so it may be quantized or mismatched"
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
