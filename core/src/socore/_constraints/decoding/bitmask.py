"""Packed sets of tokens: token `t` is bit `t % 32` of word `t // 32`."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.int32]


def pack(tokens: Iterable[int], words: int) -> Mask:
    bits = np.zeros(words * 32, np.bool_)
    bits[np.fromiter(tokens, np.intp)] = True
    return np.packbits(bits, bitorder="little").view(np.int32)


def unpack(mask: Mask) -> list[int]:
    bits = np.unpackbits(mask.view(np.uint8), bitorder="little").view(np.bool_)
    tokens: list[int] = np.flatnonzero(bits).tolist()
    return tokens


def has(mask: Mask, token: int) -> bool:
    return bool(int(mask[token >> 5]) >> (token & 31) & 1)
