"""Masks of the tokens that end a value, each worked out once for a vocabulary."""

from collections.abc import Callable
from functools import lru_cache

from socore._constraints.decoding.bitmask import Mask, pack
from socore._constraints.decoding.scanner import BLANKS
from socore._plugins.vocabulary import Vocabulary


@lru_cache(maxsize=16)
def beginning_with(vocabulary: Vocabulary, byte: int) -> Mask:
    """Whitespace may come first."""
    return _where(vocabulary, lambda data: data.lstrip(BLANKS)[:1] == bytes([byte]))


@lru_cache(maxsize=4)
def closing_a_string(vocabulary: Vocabulary) -> Mask:
    return pack(vocabulary.starting_with(b'"'), vocabulary.mask_words)


@lru_cache(maxsize=4)
def ending_a_number(vocabulary: Vocabulary) -> Mask:
    return _where(vocabulary, lambda data: data[:1] not in b"0123456789.eE")


@lru_cache(maxsize=4)
def ending_a_word(vocabulary: Vocabulary) -> Mask:
    return end_tokens(vocabulary) | _where(vocabulary, lambda data: data[:1] in b"\n.,;<")


@lru_cache(maxsize=4)
def instead_of_a_key(vocabulary: Vocabulary) -> Mask:
    """The end of the object or of the reply, or more digits of a number that has a comma in it."""
    return end_tokens(vocabulary) | _where(
        vocabulary, lambda data: data.strip(BLANKS) in (b"}", b"},", b"```") or data.isdigit()
    )


@lru_cache(maxsize=4)
def end_tokens(vocabulary: Vocabulary) -> Mask:
    return pack(vocabulary.end_ids, vocabulary.mask_words)


@lru_cache(maxsize=4)
def everything(vocabulary: Vocabulary) -> Mask:
    return ~pack((), vocabulary.mask_words)


def _where(vocabulary: Vocabulary, test: Callable[[bytes], bool]) -> Mask:
    return pack((token for token, data in enumerate(vocabulary.tokens) if test(data)), vocabulary.mask_words)
