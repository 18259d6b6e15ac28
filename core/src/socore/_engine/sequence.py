"""A sequence's tokens, and the KV blocks that hold them."""

from array import array
from collections.abc import Iterable
from hashlib import blake2b

from socore._engine.blocks import BlockPool


class Sequence:
    """The last token never has KV yet: feeding it is what gives the logits for the next."""

    def __init__(self, prompt: Iterable[int], pool: BlockPool, block_size: int, salt: str | None) -> None:
        """A `salt` of None keeps the sequence out of the prefix cache."""
        self.tokens = list(prompt)
        self.prompt_length = len(self.tokens)
        self.computed = 0
        """How many tokens have their KV written."""
        self.cached: int | None = None
        """How many tokens of the prompt came from the prefix cache, when it was first admitted."""
        self.blocks: list[int] = []
        self._pool = pool
        self._block_size = block_size
        self._root = None if salt is None else blake2b(salt.encode(errors="surrogatepass")).digest()
        self._keys: list[bytes] = []  # of the leading blocks, which others may share and nobody may write

    @property
    def pending(self) -> int:
        return len(self.tokens) - self.computed

    def next_key(self) -> bytes | None:
        """Name the first block that is not shared yet by all that precedes it, if it has its tokens."""
        start = len(self._keys) * self._block_size
        if self._root is None or start + self._block_size >= len(self.tokens):
            return None
        tokens = array("i", self.tokens[start : start + self._block_size]).tobytes()
        return blake2b((self._keys[-1] if self._keys else self._root) + tokens, digest_size=16).digest()

    def adopt_prefix(self) -> None:
        """Start from whatever the cache holds. The sequence has no blocks yet."""
        while (key := self.next_key()) and (block := self._pool.adopt(key)) is not None:
            self.blocks.append(block)
            self._keys.append(key)
        self.computed = len(self.blocks) * self._block_size

    def blocks_short(self, length: int) -> int:
        """How many more blocks `length` tokens need."""
        return max(0, -(-length // self._block_size) - len(self.blocks))

    def reserve(self, length: int) -> None:
        self.blocks += [self._pool.allocate() for _ in range(self.blocks_short(length))]

    def advance(self, computed: int, lasting: int | None = None) -> None:
        """Record that the first `computed` tokens have their KV, and share the blocks that they fill.

        If only `lasting` tokens are to stay, the last of those will be fed again, and so is not shared.
        """
        self.computed = min(computed, len(self.tokens) - 1)
        whole = self.computed // self._block_size
        if whole < len(self._keys):  # rolled back into a shared block, which is left as it is
            self._drop_from(whole)
        if lasting is not None:
            whole = min(whole, (lasting - 1) // self._block_size)
        while len(self._keys) < whole and (key := self.next_key()):
            self._pool.publish(self.blocks[len(self._keys)], key)
            self._keys.append(key)

    def release(self) -> None:
        self._drop_from(0)

    def _drop_from(self, index: int) -> None:
        self._pool.release(self.blocks[index:])
        del self.blocks[index:], self._keys[index:]
        self.computed = index * self._block_size
