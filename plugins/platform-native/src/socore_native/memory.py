"""Memory that the kernels point into."""

import mmap
from contextlib import suppress
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from numpy.typing import NDArray

from socore.platform import ConfigError

_CACHE_LINE = 64
_REGION = 128 * 2**20


class Arena:
    """Hands out zeroed huge pages. Memory costs nothing until written, and goes with the arena."""

    def __init__(self) -> None:
        self._regions: list[mmap.mmap] = []
        self._next = self._end = 0

    def take(self, size: int) -> int:
        """Return the address of `size` bytes that begin on a cache line."""
        if self._next + size > self._end:
            self._grow(max(size, _REGION))
        address = self._next
        self._next += size + -size % _CACHE_LINE
        return address

    def keep(self, values: NDArray[Any]) -> int:
        """Return the address of a float32 copy of `values`."""
        return self.keep_bytes(values.astype(np.float32).tobytes())

    def keep_bytes(self, data: bytes) -> int:
        address = self.take(len(data))
        (c_char * len(data)).from_address(address).raw = data
        return address

    def _grow(self, size: int) -> None:
        try:
            region = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        except OSError as error:
            raise ConfigError(
                f"Too little memory: {size / 2**20:,.0f} MiB were refused ({error}). "
                "Lower --kv-cache-memory-bytes, or use --quantization int8."
            ) from None
        with suppress(OSError, AttributeError):  # macOS has no huge pages, and Linux may lack them
            region.madvise(mmap.MADV_HUGEPAGE)
        self._regions.append(region)
        self._next = addressof(c_char.from_buffer(region))
        self._end = self._next + size
