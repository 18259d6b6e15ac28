"""What a backend hands to the engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@frozen
class Unsupported:
    """Something in a constraint that a backend does not enforce."""

    feature: str
    """A schema keyword, or the ability that the backend lacks."""
    pointer: str = ""
    """For a keyword, its JSON pointer in the schema that was given, such as `/properties/a/pattern`."""
    reason: str = ""


class Matcher(ABC):
    """One sequence's place in a grammar.

    One thread uses it at a time, though not always the same one. It raises when its library fails: it
    never turns a failure into an end token. The last four methods are called only where the backend
    declares the ability of the same name.
    """

    @abstractmethod
    def fill_mask(self, row: NDArray[np.int32]) -> None:
        """Overwrite `row` with a set bit for each token that may come next.

        The end tokens are set exactly when the text so far is complete. The core clears the special
        tokens that the constraint does not name.
        """

    @abstractmethod
    def accept(self, token: int) -> bool:
        """Advance by `token`, or return False and stay unchanged. It is never given an end token."""

    def exhausted(self) -> bool:
        """Say that only an end token may come next, where that is cheap to know. It saves a forward pass."""
        return False

    def test_tokens(self, tokens: Sequence[int]) -> int:
        """Count how many of `tokens` would be accepted in turn, without advancing."""
        raise NotImplementedError

    def rollback(self, count: int) -> None:
        """Take back the last `count` accepted tokens, however many they are."""
        raise NotImplementedError

    def forced_tokens(self) -> Sequence[int]:
        """Return the text that must come next, tokenised as the tokenizer would, without advancing.

        A tail that could merge with what follows is left off.
        """
        raise NotImplementedError


class CompiledGrammar(ABC):
    """A compiled constraint, shared by every sequence that uses it."""

    worn_out: bool = False
    """Set it when a failure has spoilt what the matchers share. The next request then compiles afresh."""
    memory_bytes: int | None = None
    """What it holds, if its library says. Otherwise the cache estimates that from its serialised size."""

    @abstractmethod
    def matcher(self) -> Matcher:
        """Return a matcher at the start of the text."""

    def serialize(self) -> bytes | None:
        """Return bytes for the backend's `deserialize` hook, or None to be compiled again in the server."""
        return None
