"""Takes ggml's blocks apart into integer codes and their scales, without changing a value."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from socore_native.library import GROUP, Coding

_Bytes = NDArray[Any]
"""Of uint8, which numpy's annotations lose in arithmetic."""

_SUPERBLOCK = 256
_NONLINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)


class Blocks(NamedTuple):
    """A line for each of the file's blocks, or after `split` for each row."""

    codes: _Bytes
    scales: NDArray[Any]
    """16 bits each: a float16, or a signed byte with a minimum's byte above it."""
    factors: NDArray[Any]
    """The float16 that nested scales are multiples of, and that of their minima."""


def _fields(packed: _Bytes, bits: int, run: int) -> _Bytes:
    """Each `run` of bytes has that many fields in its lowest bits, as many above them, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields: _Bytes = packed.reshape(len(packed), -1, 1, run) >> shifts & np.uint8(2**bits - 1)
    return fields.reshape(len(packed), -1)


def _plain(block: _Bytes, codes: _Bytes) -> Blocks:
    return Blocks(codes, block[:, :2], block[:, :0])


def _nested(codes: _Bytes, scales: _Bytes, minima: _Bytes | int, factors: _Bytes) -> Blocks:
    factors = np.pad(factors, ((0, 0), (0, 4 - factors.shape[1])))
    pairs = np.stack(np.broadcast_arrays(scales, np.uint8(minima)), axis=2)
    return Blocks(codes, pairs, np.tile(factors, _SUPERBLOCK // GROUP))


def _with_six_bit_scales(block: _Bytes, codes: _Bytes) -> Blocks:
    """Four scales and four minima have a byte each. The other eight have a nibble, and their spare bits."""
    scales, minima, nibbles = np.hsplit(block[:, 4:16], 3)
    return _nested(
        codes,
        np.hstack([scales & 63, nibbles & 15 | scales >> 6 << 4]),
        np.hstack([minima & 63, nibbles >> 4 | minima >> 6 << 4]),
        block[:, :4],
    )


def _q4_0(block: _Bytes) -> Blocks:
    return _plain(block, _fields(block[:, 2:], 4, 16))


def _q5_0(block: _Bytes) -> Blocks:
    return _plain(block, _fields(block[:, 6:], 4, 16) | _fields(block[:, 2:6], 1, 1) << 4)


def _q8_0(block: _Bytes) -> Blocks:
    return _plain(block, block[:, 2:])


def _q2_k(block: _Bytes) -> Blocks:
    return _nested(_fields(block[:, 16:80], 2, 32), block[:, :16] & 15, block[:, :16] >> 4, block[:, 80:])


def _q3_k(block: _Bytes) -> Blocks:
    codes = _fields(block[:, 32:96], 2, 32) | _fields(block[:, :32], 1, 32) << 2
    scales = _fields(block[:, 96:104], 4, 8) | _fields(block[:, 104:108], 2, 4) << 4
    return _nested(codes, scales - 32, 0, block[:, 108:])


def _q4_k(block: _Bytes) -> Blocks:
    return _with_six_bit_scales(block, _fields(block[:, 16:], 4, 32))


def _q5_k(block: _Bytes) -> Blocks:
    return _with_six_bit_scales(block, _fields(block[:, 48:], 4, 32) | _fields(block[:, 16:48], 1, 32) << 4)


def _q6_k(block: _Bytes) -> Blocks:
    codes = _fields(block[:, :128], 4, 64) | _fields(block[:, 128:192], 2, 32) << 4
    return _nested(codes, block[:, 192:208], 0, block[:, 208:])


def _iq4_xs(block: _Bytes) -> Blocks:
    scales = _fields(block[:, 4:8], 4, 1) | _fields(block[:, 2:4], 2, 1) << 4
    return _nested(_fields(block[:, 8:], 4, 16), scales - 32, 0, block[:, :2])


_TYPES: dict[str, tuple[int, Callable[[_Bytes], Blocks], Coding]] = {
    "Q4_0": (18, _q4_0, Coding(bits=4, block=32, zero=8)),
    "Q5_0": (22, _q5_0, Coding(bits=5, block=32, zero=16)),
    "Q8_0": (34, _q8_0, Coding(bits=8, block=32)),
    "Q2_K": (84, _q2_k, Coding(bits=2, block=16, nested=True, minima=True)),
    "Q3_K": (110, _q3_k, Coding(bits=3, block=16, zero=4, nested=True)),
    "Q4_K": (144, _q4_k, Coding(bits=4, block=32, nested=True, minima=True)),
    "Q5_K": (176, _q5_k, Coding(bits=5, block=32, nested=True, minima=True)),
    "Q6_K": (210, _q6_k, Coding(bits=6, block=16, zero=32, nested=True)),
    "IQ4_NL": (18, _q4_0, Coding(bits=4, block=32, mapped=True, map=_NONLINEAR)),
    "IQ4_XS": (136, _iq4_xs, Coding(bits=4, block=32, nested=True, mapped=True, map=_NONLINEAR)),
}
"""The bytes in a block, how to take it apart, and what its codes mean."""
CODINGS = {kind: coding for kind, (_, _, coding) in _TYPES.items()}


def split(kind: str, rows: _Bytes) -> Blocks:
    size, take_apart, _ = _TYPES[kind]
    parts = take_apart(rows.reshape(-1, size))
    codes, scales, factors = (np.ascontiguousarray(part).reshape(len(rows), -1) for part in parts)
    return Blocks(codes, scales.view(np.float16), factors.view(np.float16))
