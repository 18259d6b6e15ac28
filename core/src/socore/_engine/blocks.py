"""Accounting for KV blocks, with a cache of the full ones. It holds no tensors."""

from collections import OrderedDict
from collections.abc import Sequence


class BlockPool:
    """A block is held by sequences, or idle with its contents cached, or free."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._holders = [0] * size
        self._free = list(reversed(range(size)))  # a stack, so that untouched memory stays untouched
        self._idle: OrderedDict[int, None] = OrderedDict()  # next to be evicted first
        self._block_of: dict[bytes, int] = {}
        self._key_of: dict[int, bytes] = {}

    @property
    def available(self) -> int:
        return len(self._free) + len(self._idle)

    def allocate(self) -> int:
        if self._free:
            block = self._free.pop()
        else:
            block, _ = self._idle.popitem(last=False)
            del self._block_of[self._key_of.pop(block)]
        self._holders[block] = 1
        return block

    def adopt(self, key: bytes) -> int | None:
        """Hold the cached block with these contents, if there is one. It must not be written to."""
        block = self._block_of.get(key)
        if block is not None:
            self._idle.pop(block, None)
            self._holders[block] += 1
        return block

    def publish(self, block: int, key: bytes) -> None:
        """Offer a full block to other sequences."""
        if self._block_of.setdefault(key, block) == block:
            self._key_of[block] = key

    def release(self, blocks: Sequence[int]) -> None:
        # Last block first: a prefix is of use without its continuation, but not the other way round.
        for block in reversed(blocks):
            self._holders[block] -= 1
            if self._holders[block]:
                continue
            if block in self._key_of:
                self._idle[block] = None
            else:
                self._free.append(block)
