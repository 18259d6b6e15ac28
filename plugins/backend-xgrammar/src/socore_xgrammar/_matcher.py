"""xgrammar's compiler and matcher."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import xgrammar
from numpy.typing import NDArray

from socore.backend import CompiledGrammar, Constraint, Matcher, Vocabulary, rules
from socore_xgrammar._dictated import dictates_little
from socore_xgrammar._translate import tag_format

_LOG_PREFIX = re.compile(r"\[[\d:]+\] \S+:\d+: |Check failed: .*? is false: ")
_MAX_SERIALISED_SOURCE = 3_000
"""The serialised form grows with the square of a grammar's size, so a larger one is compiled again."""
_MERGING_TOKENS = 4
"""How many tokens at the end of forced text might merge with what follows."""


@lru_cache(maxsize=4)
def _tokenizer(vocabulary: Vocabulary) -> xgrammar.TokenizerInfo:
    # A special token is allowed where its bytes are, and cannot be named if it has none. No text has 0xFF.
    tokens = [
        b"\xff%d" % token if token in vocabulary.special_ids else data
        for token, data in enumerate(vocabulary.tokens)
    ]
    return xgrammar.TokenizerInfo(tokens, stop_token_ids=list(vocabulary.end_ids))


@lru_cache(maxsize=4)
def _compiler(vocabulary: Vocabulary, **options: Any) -> xgrammar.GrammarCompiler:
    return xgrammar.GrammarCompiler(
        _tokenizer(vocabulary), cache_enabled=options["cache_limit_bytes"] > 0, **options
    )


def _cause(error: Exception) -> str:
    """Return a library error as one line, without the C++ source that raised it."""
    # A message that quotes half of a character fails to decode on its way out of the library.
    text = error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)
    return " ".join(_LOG_PREFIX.sub("", text).split())[:300]


class XGrammar(CompiledGrammar):
    def __init__(
        self, inner: xgrammar.CompiledGrammar, vocabulary: Vocabulary, *, portable: bool, jumps: bool
    ) -> None:
        self._inner = inner
        self._vocabulary = vocabulary
        self._portable = portable
        self.memory_bytes = inner.memory_size_bytes
        self._jumps = jumps

    @classmethod
    def compile(cls, constraint: Constraint, vocabulary: Vocabulary, options: Mapping[str, Any]) -> Self:
        expression = rules.spell(constraint)
        tag = json.dumps({"type": "structural_tag", "format": tag_format(expression, vocabulary)})
        try:
            inner = _compiler(vocabulary, **options).compile_structural_tag(tag)
        except (RuntimeError, ValueError) as error:
            raise ValueError(_cause(error)) from None
        # Serialising works out every mask, which is what dynamic compilation is there to avoid.
        portable = len(tag) <= _MAX_SERIALISED_SOURCE and not options["enable_dynamic_compilation"]
        return cls(inner, vocabulary, portable=portable, jumps=dictates_little(expression))

    @classmethod
    def load(cls, data: bytes, vocabulary: Vocabulary) -> Self:
        inner = xgrammar.CompiledGrammar.deserialize_json(data[1:].decode(), _tokenizer(vocabulary))
        return cls(inner, vocabulary, portable=True, jumps=bool(data[0]))

    def serialize(self) -> bytes | None:
        return bytes([self._jumps]) + self._inner.serialize_json().encode() if self._portable else None

    def matcher(self) -> "XGrammarMatcher":
        return XGrammarMatcher(xgrammar.GrammarMatcher(self._inner), self._vocabulary, jumps=self._jumps)


class XGrammarMatcher(Matcher):
    def __init__(self, inner: xgrammar.GrammarMatcher, vocabulary: Vocabulary, *, jumps: bool) -> None:
        self._inner = inner
        self._vocabulary = vocabulary
        self._jumps = jumps

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        self._inner.fill_next_token_bitmask(row)

    def accept(self, token: int) -> bool:
        return bool(self._inner.accept_token(token))

    def test_tokens(self, tokens: Sequence[int]) -> int:
        count = 0
        while count < len(tokens) and self._inner.accept_token(tokens[count]):
            count += 1
        self._inner.rollback(count)
        return count

    def rollback(self, count: int) -> None:
        self._inner.rollback(count)

    def forced_tokens(self) -> Sequence[int]:
        if not self._jumps:
            return ()
        # The library's own forced tokens are not the ones that the tokenizer would choose.
        try:
            text = self._inner.find_jump_forward_string()
        except UnicodeDecodeError:  # the forced bytes begin or end inside a character
            return ()
        tokens = self._vocabulary.encode(text) if text else []
        tokens = tokens[: self.test_tokens(tokens)]
        for kept in range(max(len(tokens) - _MERGING_TOKENS, 0), len(tokens)):
            if self._could_merge(tokens[:kept], b"".join(self._vocabulary.tokens[t] for t in tokens[kept:])):
                return tokens[:kept]
        return tokens

    def _could_merge(self, before: list[int], tail: bytes) -> bool:
        if not len(longer := _longer_tokens(self._vocabulary, tail)):
            return False
        ahead, row = self._inner.fork(), np.empty(self._vocabulary.mask_words, np.int32)
        for token in before:
            ahead.accept_token(token)
        ahead.fill_next_token_bitmask(row)
        return bool((row[longer // 32] >> longer % 32 & 1).any())


@lru_cache(maxsize=4096)
def _longer_tokens(vocabulary: Vocabulary, start: bytes) -> NDArray[np.int32]:
    """A single letter begins thousands, which are too many to try one by one."""
    return np.array([t for t in vocabulary.starting_with(start) if vocabulary.tokens[t] != start], np.int32)
