"""A text as the tagger reads it: words, which a value begins and ends with, and windows of tokens."""

from collections.abc import Iterator
from typing import NamedTuple

import regex
from tokenizers import Tokenizer

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+|\p{{N}}+|(\S)\1{{2,}}|\S", regex.V1
)
_WINDOW = 510
"""Encoders of BERT's kind take 512 tokens, of which two are special."""
_MARGIN = 64
"""Tokens of context on each side of a window, whose own tags come from its neighbours."""
_LONGEST_WORD = 40


class Word(NamedTuple):
    start: int
    end: int


class Window(NamedTuple):
    tokens: list[int]
    words: range
    """The indices of the words that are tagged in this window."""
    positions: list[int]
    """Where each of them begins in `tokens`."""


def split_words(text: str) -> list[Word]:
    return [Word(*found.span()) for found in _WORD.finditer(text)]


def windows(text: str, words: list[Word], tokenizer: Tokenizer) -> Iterator[Window]:
    # Text in capitals takes far more tokens, and is unlike what the encoder has seen.
    is_capitals = sum(map(str.isupper, text)) > 2 * sum(map(str.islower, text))
    pieces, firsts, previous = list[str](), [], 0
    for start, end in words:
        if "\n" in text[previous:start]:
            pieces.append("\n")
        word = text[start:end][:_LONGEST_WORD]
        firsts.append(len(pieces))
        pieces.append(" " * (start > previous or not start) + (word.capitalize() if is_capitals else word))
        previous = end
    encoding = tokenizer.encode(pieces, is_pretokenized=True)
    opening, *tokens, closing = encoding.ids
    starts = {piece: at for at, piece in reversed(list(enumerate(encoding.word_ids[1:-1])))}
    # A word that the tokenizer drops, such as a control character, is read from the token before it.
    positions = [0]
    for piece in firsts:
        positions.append(starts.get(piece, positions[-1]))
    del positions[0]
    first = 0
    while first < len(words):
        left = max(min(positions[first] - _MARGIN, len(tokens) - _WINDOW), 0)
        right = left + _WINDOW
        last = first + 1
        while last < len(words) and (right >= len(tokens) or positions[last] < right - _MARGIN):
            last += 1
        inside = [at - left + 1 for at in positions[first:last]]
        yield Window([opening, *tokens[left:right], closing], range(first, last), inside)
        first = last
