"""Accounting for KV blocks, with a cache of the full ones. It holds no tensors."""

from collections import OrderedDict
from collections.abc import Sequence


class BlockPool:
    """A block is held by sequences, or idle with its contents cached, or free."""

    def __init__(self, size: int, *, can_copy: bool = False) -> None:
        self.size, self.can_copy = size, can_copy
        self._holders = [0] * size
        self._free = list(reversed(range(size)))  # a stack, so that untouched memory stays untouched
        self._idle: OrderedDict[int, None] = OrderedDict()  # next to be evicted first
        self._block_of: dict[bytes, int] = {}
        self._key_of: dict[int, bytes] = {}
        self._opening: dict[int, tuple[bytes, Sequence[int]]] = {}  # the key before it, and its text
        self._latest_after: dict[bytes, int] = {}
        self._copies: list[tuple[int, int]] = []

    @property
    def available(self) -> int:
        return len(self._free) + len(self._idle)

    def allocate(self) -> int:
        if self._free:
            block = self._free.pop()
        else:
            block, _ = self._idle.popitem(last=False)
            del self._block_of[self._key_of.pop(block)]
            if self._latest_after.get(previous := self._opening.pop(block)[0]) == block:
                del self._latest_after[previous]
        self._holders[block] = 1
        return block

    def adopt(self, key: bytes) -> int | None:
        """Hold the cached block with these contents, if there is one. It must not be written to."""
        block = self._block_of.get(key)
        if block is not None:
            self._idle.pop(block, None)
            self._holders[block] += 1
        return block

    def publish(self, block: int, key: bytes, previous: bytes, tokens: Sequence[int]) -> None:
        """Offer a full block to other sequences. It follows the key `previous`, and begins with `tokens`."""
        if self._block_of.setdefault(key, block) == block:
            self._key_of[block], self._opening[block] = key, (previous, tokens)
            self._latest_after[previous] = block

    def latest_after(self, key: bytes) -> tuple[int, Sequence[int]]:
        """The block that last followed `key` and its first tokens, or no tokens if none can be copied."""
        block = self._latest_after.get(key)
        return (block, self._opening[block][1]) if self.can_copy and block is not None else (0, ())

    def copy(self, source: int, target: int) -> None:
        """Have the next step begin with this copy. Nothing is written before that, so `source` may go."""
        self._copies.append((source, target))

    def take_copies(self) -> Sequence[tuple[int, int]]:
        copies, self._copies = self._copies, []
        return tuple(copies)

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
