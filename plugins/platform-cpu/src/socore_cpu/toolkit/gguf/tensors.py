"""Reads one tensor of a GGUF file, as it is stored."""

import math
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType
from numpy.typing import NDArray

from socore.platform import ConfigError

from ..quantized import Quantized, StoredRows
from ..weights import FLOAT_TYPES, require_finite
from .header import StoredTensor

_KINDS = {kind.value: kind.name for kind in GGMLQuantizationType}
_SCALES = {
    **dict.fromkeys(("Q4_0", "Q5_0", "Q8_0", "IQ4_NL", "IQ4_XS"), (0,)),
    **dict.fromkeys(("Q4_1", "Q5_1", "Q4_K", "Q5_K"), (0, 1)),
    **dict.fromkeys(("Q3_K", "Q6_K"), (-1,)),
    "Q2_K": (-2, -1),
}
"""Which of a block's 16-bit words are floats. The rest of it is integers."""


def kind_of(stored: StoredTensor) -> str:
    return _KINDS.get(stored.ggml_type, f"number {stored.ggml_type}")


def stored_bytes(stored: StoredTensor) -> int:
    weights, size = GGML_QUANT_SIZES[GGMLQuantizationType(stored.ggml_type)]
    return int(math.prod(stored.shape) // weights * size)


def require_whole(name: str, stored: StoredTensor) -> None:
    weights, _ = GGML_QUANT_SIZES[GGMLQuantizationType(stored.ggml_type)]
    fits = stored.offset + stored_bytes(stored) <= stored.path.stat().st_size
    if not (fits and stored.shape and all(stored.shape)) or stored.shape[-1] % weights:
        raise ConfigError(f"{stored.path} is corrupted or incomplete: it does not hold all of {name}.")


def read_tensor(name: str, stored: StoredTensor) -> NDArray[Any] | Quantized:
    """No file is mapped, so a weight that was packed is not held twice."""
    if (kind := kind_of(stored)) not in (*FLOAT_TYPES, *_SCALES):
        raise ConfigError(f"{name} in {stored.path} has the type {kind}, which is not read.")
    require_whole(name, stored)
    data = np.fromfile(stored.path, np.uint8, stored_bytes(stored), offset=stored.offset)
    if kind in FLOAT_TYPES:
        array = data.view(FLOAT_TYPES[kind])
        require_finite(array, kind, f"{name} in {stored.path}")
        return array.reshape(stored.shape)
    _, size = GGML_QUANT_SIZES[GGMLQuantizationType[kind]]
    scales = data.view(np.float16).reshape(-1, size // 2)[:, _SCALES[kind]]
    require_finite(scales.ravel(), "F16", f"{name} in {stored.path}")
    rows = StoredRows(kind, data.reshape(math.prod(stored.shape[:-1]), -1))
    return (
        Quantized((rows,), stored.shape[-1])
        if len(stored.shape) == 2
        else rows.floats().reshape(stored.shape)
    )
