"""Masks from lm-format-enforcer's `TokenEnforcer`, which walks a tree of tokens beside a parser."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NoReturn

import numpy as np
from lmformatenforcer import TokenEnforcer, TokenEnforcerTokenizerData  # type: ignore[import-untyped]
from numpy.typing import NDArray

from socore.backend import CompiledGrammar, Matcher, Vocabulary, rules
from socore_lmfe._parser import Parser, Stack, open_up

_PLAIN = re.compile(r'[^\x00-\x1f"\\\ufffd]+')
_MAX_STATES = 5_000
_MAX_MASKS = 256


def _fail(tokens: list[int]) -> NoReturn:
    # The library decodes here only to log an error, which it would then turn into an end-only mask.
    raise RuntimeError("lm-format-enforcer failed while working out a mask")


class _Tokens:
    """The vocabulary in two trees. Inside a JSON string the large one, of plain text, need not be walked."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.end_ids = list(vocabulary.end_ids)
        self.texts = {t: vocabulary.tokens[t].decode("latin-1") for t in vocabulary.starting_with(b"")}
        self.plain_lengths = np.zeros(vocabulary.mask_words * 32, np.int64)
        """Characters in each token that needs no escaping in a string, and 0 for the others."""
        plain: list[tuple[int, str, bool]] = []
        other: list[tuple[int, str, bool]] = []
        for token, text in self.texts.items():
            if match := _PLAIN.fullmatch(vocabulary.tokens[token].decode(errors="replace")):
                self.plain_lengths[token] = match.end()
            (plain if match else other).append((token, text, True))
        # The library's bitmasks are set through torch one bit at a time, so lists are quicker.
        self.plain, self.other = (
            TokenEnforcerTokenizerData(tokens, _fail, [], False, len(vocabulary.tokens))
            for tokens in (plain, other)
        )

    def mask(self, parser: Parser) -> NDArray[np.int32]:
        room, elsewhere = _string_room(parser)
        allowed = (self.plain_lengths > 0) & (self.plain_lengths <= room)
        allowed[_walk(self.other, parser)] = True
        if room < sys.maxsize:
            allowed[_walk(self.plain, elsewhere)] = True
        allowed[self.end_ids] = parser.can_end()
        return np.packbits(allowed, bitorder="little").view(np.int32)


_tokens = lru_cache(maxsize=4)(_Tokens)


def _walk(tree: TokenEnforcerTokenizerData, parser: Parser) -> list[int]:
    tokens: list[int] = TokenEnforcer(tree, parser).get_allowed_tokens([]).allowed_tokens
    return tokens


def _string_room(parser: Parser) -> tuple[int, Parser]:
    """How many characters of any kind may come next in a string, and a parser for the other ways on."""
    room, elsewhere = 0, []
    for stack in chain.from_iterable(map(_innermost, parser.stacks)):
        match stack:
            case (rules.Times(rules.STRING_CHARACTER, _, most), int(count), _):
                room = max(room, sys.maxsize if most is None else most - count)
            case _:
                elsewhere.append(stack)
    return room, parser.at(elsewhere)


def _innermost(stack: Stack, depth: int = 4) -> Iterator[Stack]:
    """Open the few wrappers that stand between a quotation mark and the characters of its string."""
    if stack and depth and isinstance(stack[0], rules.Rule | rules.Series):
        for opened in open_up(*stack):
            yield from _innermost(opened, depth - 1)
    else:
        yield stack


class EnforcerGrammar(CompiledGrammar):
    def __init__(self, expression: rules.Expression, vocabulary: Vocabulary) -> None:
        self.tokens = _tokens(vocabulary)
        self.mask = lru_cache(maxsize=_MAX_MASKS)(self.tokens.mask)
        self._root = frozenset({(expression, 0, None)})
        self._known: dict[frozenset[Stack], Parser] = {}
        self._start = Parser(self._root, self._known)
        self.mask(self._start)  # while a deadline still applies

    def matcher(self) -> "EnforcerMatcher":
        if len(self._known) > _MAX_STATES:  # the old states go when the replies that use them end
            self._known = {}
            self._start = Parser(self._root, self._known)
            self.mask.cache_clear()
        return EnforcerMatcher(self, [self._start])


class EnforcerMatcher(Matcher):
    def __init__(self, grammar: EnforcerGrammar, parsers: list[Parser]) -> None:
        self._grammar = grammar
        self._parsers = parsers
        """The state at the start and after each token."""

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        row[:] = self._grammar.mask(self._parsers[-1])

    def accept(self, token: int) -> bool:
        if token not in self._grammar.tokens.texts:
            return False
        parser = self._parsers[-1]
        for byte in self._grammar.tokens.texts[token]:
            if byte not in parser.get_allowed_characters():
                return False
            parser = parser.add_character(byte)
        self._parsers.append(parser)
        return True

    def test_tokens(self, tokens: Sequence[int]) -> int:
        ahead = type(self)(self._grammar, self._parsers[-1:])
        return next((count for count, token in enumerate(tokens) if not ahead.accept(token)), len(tokens))

    def rollback(self, count: int) -> None:
        del self._parsers[len(self._parsers) - count :]

    def exhausted(self) -> bool:
        return self._parsers[-1].can_end() and not self._parsers[-1].get_allowed_characters()
