"""Limits runs of whitespace tokens, which a model writes when the token that it prefers is masked.

The grammar bounds a run in characters, but a model may spend a token on each of them, in every gap.
"""

from collections.abc import Sequence
from functools import lru_cache

from socore._constraints.decoding.bitmask import Mask, pack
from socore._plugins.constraint import Constraint, FreeText, Grammar, Regex, StructuralTag, nodes
from socore._plugins.vocabulary import Vocabulary

_BLANK_TOKENS = 4
"""A line break and its indent take one or two."""


def breaks_are_layout(constraint: Constraint) -> bool:
    """Whether a line break that the constraint leaves to the model can only be JSON's layout."""
    return not any(isinstance(node, FreeText | Grammar | Regex | StructuralTag) for node in nodes(constraint))


def limit_blank_tokens(row: Mask, tokens: Sequence[int], vocabulary: Vocabulary) -> None:
    """After a run of blank tokens outside a string, allow no more of them if anything else may come."""
    run = tokens[-_BLANK_TOKENS:]
    if len(run) < _BLANK_TOKENS or not all(vocabulary.tokens[token].isspace() for token in run):
        return
    blanks, breaks = _blanks(vocabulary)
    others = row & ~blanks
    if (row & breaks).any() and others.any():
        row[:] = others


@lru_cache(maxsize=4)
def _blanks(vocabulary: Vocabulary) -> tuple[Mask, Mask]:
    """The tokens that are all whitespace, and those of them that no JSON string can hold."""
    blanks = [token for token, data in enumerate(vocabulary.tokens) if data.isspace()]
    breaks = [token for token in blanks if vocabulary.tokens[token].strip(b" ")]
    return pack(blanks, vocabulary.mask_words), pack(breaks, vocabulary.mask_words)
