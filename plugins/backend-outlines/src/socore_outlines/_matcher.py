"""outlines-core's index and guide."""

import pickle
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import outlines_core  # type: ignore[import-untyped]
from numpy.typing import NDArray
from outlines_core import Guide, Index

from socore.backend import CompiledGrammar, Matcher, Vocabulary


def _opening(vocabulary: Vocabulary) -> int:
    """A token that opens every regex, and is never sent.

    With no anchor at its end, the library takes the first option that matches, and `a|ab` never reaches `ab`.
    It refuses the anchor where the text may be empty. It also builds states for a search from every place
    where the regex could begin, and a control character leaves none inside JSON.
    """
    return next(vocabulary.starting_with(b""))


@lru_cache(maxsize=4)
def _tokens(vocabulary: Vocabulary) -> outlines_core.Vocabulary:
    ids: dict[bytes, list[int]] = {}
    for token in vocabulary.starting_with(b""):
        ids.setdefault(vocabulary.tokens[token], []).append(token)
    return outlines_core.Vocabulary(vocabulary.end_ids[0], ids)


def build_index(regex: str, vocabulary: Vocabulary) -> Index:
    opening = "".join(rf"\x{byte:02x}" for byte in vocabulary.tokens[_opening(vocabulary)])
    try:
        return Index(rf"{opening}(?:{regex})\z", _tokens(vocabulary))
    except ValueError as error:  # it may quote the whole regex
        raise ValueError(" ".join(str(error).split())[:300]) from None


def load_index(data: bytes) -> Index:
    return pickle.loads(data)  # only ever the bytes of `serialize`, from the server's own worker


class OutlinesGrammar(CompiledGrammar):
    def __init__(self, index: Index, vocabulary: Vocabulary, max_rollback: int) -> None:
        self.index = index
        self.end_ids = vocabulary.end_ids
        self._opening = _opening(vocabulary)
        self.max_rollback = max_rollback

    def matcher(self) -> "OutlinesMatcher":
        return OutlinesMatcher(self, [self._opening])

    def serialize(self) -> bytes:
        return pickle.dumps(self.index)


class OutlinesMatcher(Matcher):
    """A guide cannot be copied, and remembers few states, so the tokens are kept to walk again."""

    def __init__(self, grammar: OutlinesGrammar, tokens: list[int]) -> None:
        self._grammar = grammar
        self._tokens = tokens
        self._guide = self._walk()

    def _walk(self) -> Guide:
        guide = Guide(self._grammar.index, self._grammar.max_rollback)
        for token in self._tokens:
            guide.advance(token, False)
        return guide

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        if not row.flags.c_contiguous:
            raise ValueError("A mask row must be contiguous.")
        self._guide.write_mask_into(row.ctypes.data, row.size, row.itemsize)
        if self._guide.is_finished():  # the library knows only the first end token
            for token in self._grammar.end_ids:
                row.view(np.uint32)[token >> 5] |= 1 << (token & 31)

    def accept(self, token: int) -> bool:
        if not self._guide.accepts_tokens([token]):
            return False
        self._guide.advance(token, False)
        self._tokens.append(token)
        return True

    def test_tokens(self, tokens: Sequence[int]) -> int:
        state = self._guide.get_state()
        for count, token in enumerate(tokens):
            state = self._grammar.index.get_next_state(state, token)
            if state is None:
                return count
        return len(tokens)

    def rollback(self, count: int) -> None:
        del self._tokens[len(self._tokens) - count :]
        if count <= self._guide.get_allowed_rollback():
            self._guide.rollback_state(count)
        else:
            self._guide = self._walk()
