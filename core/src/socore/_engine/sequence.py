"""A sequence's tokens, and the KV blocks that hold them."""

from array import array
from collections import abc
from hashlib import blake2b

from socore._constraints.decoding.repair.variants import shared_length
from socore._engine.blocks import BlockPool
from socore._engine.messages import Job


class Sequence:
    """The last token never has KV yet: feeding it is what gives the logits for the next."""

    def __init__(self, job: Job, pool: BlockPool, block_size: int, *, shared: bool) -> None:
        """Unless it is `shared`, the sequence keeps out of the prefix cache."""
        self.request: abc.Hashable = job if job.request is None else job.request
        self.priority = job.priority
        self.arrival = self.passed_over = 0
        self.decoding = False
        """Whether its prompt has been read, since it last got a batch slot."""
        self.tokens = list(job.prompt)
        self.prompt_length = len(self.tokens)
        self.computed = 0
        """How many tokens have their KV written."""
        self.cached: int | None = None
        """How many tokens of the prompt came from the prefix cache, when it was first admitted."""
        self.blocks: list[int] = []
        self._images = job.images
        self._pool = pool
        self._block_size = block_size
        self._root = job.cache_key if shared else None
        self._found = 0  # tokens in the cache, when it last looked
        self._keys: list[bytes] = []  # of the leading blocks, which others may share and nobody may write

    @property
    def pending(self) -> int:
        return len(self.tokens) - self.computed

    @property
    def left(self) -> int:
        """About how many tokens it has to compute, whether or not it has blocks."""
        return self.pending if self.blocks else len(self.tokens) - self._found

    def next_key(self) -> bytes | None:
        """Name the first block that is not shared yet by all that precedes it, if it has its tokens."""
        start = len(self._keys) * self._block_size
        if self._root is None or start + self._block_size >= len(self.tokens):
            return None
        end = start + self._block_size
        key = blake2b(self._last_key, digest_size=16)
        key.update(array("i", self.tokens[start:end]))
        for span in self._images:
            if start <= span.start < end:
                key.update(span.key + span.start.to_bytes(4))
        return key.digest()

    def chunk(self, wanted: int, most: int) -> int:
        """How many tokens to bring: `wanted`, unless that ends among patches that attend to each other."""
        end = self.computed + min(wanted, self.pending)
        for span in self._images:
            if span.patches.bidirectional and span.start < end < span.end:
                end = span.end if span.end - self.computed <= most else max(span.start, self.computed)
        return end - self.computed

    def adopt_prefix(self) -> None:
        """Start from whatever the cache holds. The sequence has no blocks yet."""
        while (key := self.next_key()) and (block := self._pool.adopt(key)) is not None:
            self.blocks.append(block)
            self._keys.append(key)
        self.computed = self._found = len(self.blocks) * self._block_size

    def begin(self) -> None:
        """Take the prompt's blocks, and copy one that begins as the first of those does."""
        source, tokens = self._pool.latest_after(self._last_key)
        self.reserve(len(self.tokens))
        if same := shared_length(tokens, self._next_text()[: self.pending - 1]):
            self._pool.copy(source, self.blocks[len(self._keys)])
            self.computed += same

    def blocks_short(self, length: int) -> int:
        """How many more blocks `length` tokens need."""
        return max(0, -(-length // self._block_size) - len(self.blocks))

    def reserve(self, length: int) -> None:
        self.blocks += [self._pool.allocate() for _ in range(self.blocks_short(length))]

    def fork(self, back: int, tokens: abc.Sequence[int], fed: int) -> tuple[int, list[int], list[int]] | None:
        """Put `tokens` in place of the last `back`, in new blocks that the caller must release.

        Returns the position from which to feed, at least `fed` tokens to feed, and the block table. It is
        None if blocks are short, or if what precedes `tokens` has no KV yet.
        """
        root = len(self.tokens) - back
        start = root + shared_length(self.tokens[root : self.computed], tokens[:-fed])
        whole, rest = divmod(start, self._block_size)
        needed = -(-(root + len(tokens)) // self._block_size) - whole
        if self.computed < root or needed > self._pool.available:
            return None
        blocks = self.blocks[:whole] + [self._pool.allocate() for _ in range(needed)]
        if rest:
            self._pool.copy(self.blocks[whole], blocks[whole])
        return start, list(tokens[start - root :]), blocks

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
            self._pool.publish(self.blocks[len(self._keys)], key, self._last_key, self._next_text())
            self._keys.append(key)

    def release(self) -> None:
        self._drop_from(0)

    @property
    def _last_key(self) -> bytes:
        return self._keys[-1] if self._keys else self._root or b""

    def _next_text(self) -> list[int]:
        """The tokens of the first block that is not shared yet, up to any image, which they do not tell."""
        start = len(self._keys) * self._block_size
        images = (span.start for span in self._images if span.start >= start)
        return self.tokens[start : min([start + self._block_size, *images])]

    def _drop_from(self, index: int) -> None:
        self._pool.release(self.blocks[index:])
        del self.blocks[index:], self._keys[index:]
        self.computed = index * self._block_size
