"""A checkpoint's safetensors files, whole or sharded."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from attrs import frozen
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from socore.platform import Checkpoint, ConfigError, weight_paths

from .quantized import Quantized, StoredRows

BFLOAT16_BITS = np.uint16
"""numpy has no bfloat16, so such tensors are read as their bits."""

FLOAT_TYPES: dict[str, type[np.generic]] = {"F32": np.float32, "F16": np.float16, "BF16": BFLOAT16_BITS}
_INFINITY = {"F32": 0x7F800000, "F16": 0x7C00, "BF16": 0x7F80}
_MAPPED = 2**31
"""Gemma 4's per-layer embeddings have more values than this, and may not fit in memory beside their copy."""
_BUFFERS = (".inv_freq", ".attn.bias", ".masked_bias", ".position_ids")
"""Older checkpoints store these, and they are computed again."""

_Tensor = TypeVar("_Tensor", NDArray[Any], Quantized)


@frozen
class _Stored:
    path: Path
    offset: int
    kind: str
    shape: tuple[int, ...]


class WeightFiles:
    """Reads tensors by name. Only a huge one is mapped, since a mapped file stays resident once converted."""

    def __init__(self, name: str, paths: Iterable[Path]) -> None:
        self._name, self.paths = name, list(paths)
        self._tensors = dict(entry for path in self.paths for entry in _contents(path))
        self.names: Collection[str] = self._tensors.keys()
        self.parameters = sum(math.prod(stored.shape) for stored in self._tensors.values())

    @staticmethod
    def of(checkpoint: Checkpoint) -> "WeightFiles":
        if "gguf_file" in checkpoint.config:
            from .gguf.weights import GgufWeights

            return GgufWeights(checkpoint)
        return WeightFiles(checkpoint.name, weight_paths(checkpoint.folder))

    def loaded_bytes(self, bytes_per_parameter: int) -> int:
        """`bytes_per_parameter` applies to floats. Quantized weights keep their size."""
        return self.parameters * bytes_per_parameter

    def shape(self, name: str) -> tuple[int, ...] | None:
        return self._tensors[name].shape if name in self._tensors else None

    def refuse_others(self, used: Collection[str], prefixes: tuple[str, ...]) -> None:
        """A tensor that nothing reads shows a model other than the one that config.json describes."""
        rest = [name for name in self._tensors if name not in used and not name.startswith(prefixes)]
        if reason := unused_weights(rest):
            raise ConfigError(f"{self._name} cannot be served: {reason}.")

    def require(self, name: str, shape: tuple[int, ...]) -> None:
        if (stored := self._tensors.get(name)) is None:
            raise ConfigError(f"The weights of {self._name} have no {name}.")
        if stored.kind not in FLOAT_TYPES or stored.shape != shape:
            raise ConfigError(
                f"{name} in {stored.path} is {stored.kind} of shape {stored.shape}, "
                f"but its config calls for 16- or 32-bit floats of shape {shape}."
            )

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        self.require(name, shape)
        stored = self._tensors[name]
        kind, count = FLOAT_TYPES[stored.kind], math.prod(shape)
        if count >= _MAPPED:
            array: NDArray[Any] = np.asarray(np.memmap(stored.path, kind, "c", stored.offset, count))
        else:
            array = np.fromfile(stored.path, kind, count, offset=stored.offset)
        require_finite(array, stored.kind, f"{name} in {stored.path}")
        return array.reshape(shape)

    def read_stored(self, name: str, shape: tuple[int, ...]) -> NDArray[Any] | Quantized:
        """As `read`, but a quantized matrix stays so."""
        return self.read(name, shape)


def require_finite(array: NDArray[Any], kind: str, place: str) -> None:
    # Integers order as the magnitudes of floats do, and the largest of either sign is found quickly.
    signed, infinity = array.view(f"i{array.itemsize}"), _INFINITY[kind]
    sign = 1 << 8 * array.itemsize - 1
    if signed.max() >= infinity or array.view(f"u{array.itemsize}").max() >= sign + infinity:
        raise ConfigError(f"{place} holds NaN or infinity, so the file is damaged.")


def stacked(tensors: Sequence[NDArray[Any] | Quantized]) -> Any:
    """The rows of each in turn, as a `Quantized` if any of them is one."""
    if len(tensors) == 1:
        return tensors[0]
    arrays = [tensor for tensor in tensors if not isinstance(tensor, Quantized)]
    if len(arrays) < len(tensors):
        return Quantized.stack([_as_quantized(tensor) for tensor in tensors])
    return np.concatenate(list(map(widened, arrays)) if len({each.dtype for each in arrays}) > 1 else arrays)


def _as_quantized(matrix: NDArray[Any] | Quantized) -> Quantized:
    if isinstance(matrix, Quantized):
        return matrix
    kind = next(kind for kind, dtype in FLOAT_TYPES.items() if matrix.dtype == dtype)
    return Quantized((StoredRows(kind, np.ascontiguousarray(matrix).view(np.uint8)),), matrix.shape[1])


def unused_weights(names: Iterable[str]) -> str | None:
    """Given the stored tensors that a model did not read, say why it must be refused, if it must."""
    if not (unused := [name for name in names if not name.endswith(_BUFFERS)]):
        return None
    more = f" and {len(unused) - 1} more" if len(unused) > 1 else ""
    return (
        f"its config.json has no use for the tensor {min(unused)}{more}, so it may be quantized or mismatched"
    )


def widened(array: _Tensor) -> _Tensor | NDArray[Any]:
    """Turn the bits of bfloat16 numbers into float32 ones, and leave anything else as it is."""
    if not isinstance(array, np.ndarray) or array.dtype != BFLOAT16_BITS:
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
