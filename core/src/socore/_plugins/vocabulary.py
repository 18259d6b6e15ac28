"""A tokenizer as backends see it."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property

from attrs import field, frozen


@frozen(eq=False, slots=False)
class Vocabulary:
    """The bytes of every token. It pickles, and hashes by identity so that set-up can be cached on it."""

    tokens: tuple[bytes, ...] = field(repr=False)
    """One entry for each logit. A special token has its text, an id that the tokenizer lacks has none."""
    special_ids: frozenset[int] = field(repr=False)
    """Ids that never stand for text: control tokens, end tokens and unused ids."""
    end_ids: tuple[int, ...]
    """Every token that ends a reply."""
    encode: Callable[[str], list[int]] = field(repr=False)
    """Tokenise text that continues other text: nothing is added, and no special token comes out."""

    @property
    def mask_words(self) -> int:
        """The length of a mask row. Token `t` is bit `t % 32` of word `t // 32`."""
        return (len(self.tokens) + 31) // 32

    def starting_with(self, prefix: bytes) -> Iterator[int]:
        """Yield the ordinary tokens whose bytes begin with `prefix`, in byte order."""
        ordered = self._ordered
        for index in range(bisect_left(ordered, prefix, key=self.tokens.__getitem__), len(ordered)):
            if not self.tokens[ordered[index]].startswith(prefix):
                return
            yield ordered[index]

    @cached_property
    def _ordered(self) -> list[int]:
        return sorted(set(range(len(self.tokens))) - self.special_ids, key=self.tokens.__getitem__)
