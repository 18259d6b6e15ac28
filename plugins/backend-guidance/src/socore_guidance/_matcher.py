"""llguidance's matcher, with its silent failures turned into exceptions."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from socore.backend import CompiledGrammar, Constraint, Matcher, Vocabulary
from socore_guidance._tree import translate

_MAX_FORCED_BYTES = 100_000
"""Forced text is tokenised whole, with the GIL held."""


def parser_limits(options: Mapping[str, Any]) -> LLParserLimits:
    limits = {name: value for name, value in options.items() if name != "unicode_escapes"}
    # Verbose errors quote the reply so far, and would carry it into the logs.
    return LLParserLimits(**limits, verbose_errors=False)


def brief(error: str) -> str:
    """Cut a library error, which may quote a whole grammar, to one line."""
    return " ".join(error.removesuffix("<non-verbose/>").split())[:300]


class _TokenizerSource:
    """The attributes that `TokenizerWrapper` reads."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.eos_token_id = vocabulary.end_ids[0]
        # A token with no bytes would be accepted anywhere.
        self.tokens = [data or b"<unused %d>" % token for token, data in enumerate(vocabulary.tokens)]
        self.special_token_ids = sorted(vocabulary.special_ids)
        self._encode = vocabulary.encode

    def __call__(self, text: bytes) -> list[int]:
        return self._encode(text.decode())


@lru_cache(maxsize=4)
def _tokenizer(vocabulary: Vocabulary) -> LLTokenizer:
    wrapper = TokenizerWrapper(_TokenizerSource(vocabulary))
    return LLTokenizer(wrapper, eos_token=list(vocabulary.end_ids), slices=LLTokenizer.json_slices())


class GuidanceGrammar(CompiledGrammar):
    """A matcher at the start. Its copies share one lexer, so each reply makes later masks cheaper."""

    def __init__(self, constraint: Constraint, vocabulary: Vocabulary, options: Mapping[str, Any]) -> None:
        self._arguments = (_tokenizer(vocabulary), grammar := translate(constraint, options, vocabulary))
        self._limits = parser_limits(options)
        self._start = self._build()
        self.names_special_tokens = "<[" in grammar
        # Some grammars fail only when they are first used. The lexer has no limits until its first mask.
        trial = self.matcher()
        trial.fill_mask(np.empty(vocabulary.mask_words, np.int32))
        trial.forced_tokens()

    def _build(self) -> LLMatcher:
        start = LLMatcher(*self._arguments, log_level=0, limits=self._limits)
        if start.is_error():
            raise ValueError(brief(start.get_error()))
        return start

    def matcher(self) -> "GuidanceMatcher":
        if self.worn_out:  # for a request that had this grammar before it wore out
            self._start, self.worn_out = self._build(), False
        return GuidanceMatcher(self._start.deep_copy(), self)


class GuidanceMatcher(Matcher):
    """The library never raises: it keeps an error for good and allows only the end, so every call asks."""

    def __init__(self, inner: LLMatcher, grammar: GuidanceGrammar) -> None:
        self._inner = inner
        self._grammar = grammar
        self._tokens: list[int] = []
        # The library caches its last mask by parser row, and keeps it when a rollback rewrites that row.
        # So masks come from a copy that only moves forward, and `_inner` never has one to cache.
        self._masking: LLMatcher | None = None
        self._masked_tokens: list[int] = []

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        if not row.flags.c_contiguous:
            raise ValueError("A mask row must be contiguous.")
        count = len(self._masked_tokens)
        if self._masking is None or self._tokens[:count] != self._masked_tokens:
            self._masking = self._inner.deep_copy()
        elif count < len(self._tokens):
            self._masking.consume_tokens(self._tokens[count:])
        self._masked_tokens = self._tokens.copy()
        self._masking.unsafe_compute_mask_ptr(row.ctypes.data, row.nbytes)
        self._check(self._masking)

    def accept(self, token: int) -> bool:
        accepted = self._inner.try_consume_tokens([token])
        self._check(self._inner)
        if accepted:
            self._tokens.append(token)
        return bool(accepted)

    def test_tokens(self, tokens: Sequence[int]) -> int:
        count = self._inner.validate_tokens(tokens)  # type: ignore[arg-type]  # any sequence will do
        self._check(self._inner)
        return count

    def rollback(self, count: int) -> None:
        if not self._inner.rollback(count):
            self._check(self._inner)
        del self._tokens[len(self._tokens) - count :]

    def forced_tokens(self) -> Sequence[int]:
        # Asking for forced bytes commits the parser to them, and it cannot mask ahead of a special token.
        inner = self._inner.deep_copy() if self._grammar.names_special_tokens else self._inner
        # Under `no_forcing` the library tokenises only the bytes that were asked for first.
        forced = inner.compute_ff_bytes()
        if len(forced) > _MAX_FORCED_BYTES:
            self._grammar.worn_out = True  # each byte took a state
            raise RuntimeError(f"the constraint dictates over {_MAX_FORCED_BYTES} bytes in a row")
        tokens = inner.compute_ff_tokens() if forced else ()
        self._check(inner)
        return tokens

    def exhausted(self) -> bool:
        return self._inner.is_stopped() and self._inner.is_accepting()

    def _check(self, inner: LLMatcher) -> None:
        if inner.is_error():
            error = brief(inner.get_error())
            self._grammar.worn_out |= "lexer error" in error  # which fails every copy for good
            raise RuntimeError(f"llguidance failed: {error}")
