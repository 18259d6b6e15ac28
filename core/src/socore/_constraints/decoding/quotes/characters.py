"""What quoting needs to know of each character of a text: its folded form, and where words begin and end."""

import unicodedata
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache

import numpy as np
import regex
from numpy.typing import NDArray


class _Class(IntEnum):
    OTHER = 0
    WORD = 1
    MARK = 2
    """It belongs to the character before it."""
    JOINER = 3
    FLAG = 4
    """Half of a flag."""


# Korean has spaces, but writes its particles on to the word that one would quote.
_UNSPACED = r"[\p{Line_Break=SA}\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Yi}\p{Tibetan}]"
_CLASSES = [
    (regex.compile("\u200d"), _Class.JOINER),
    (
        regex.compile(r"[\p{M}\p{Grapheme_Cluster_Break=Extend}\p{Hangul_Syllable_Type=V}\p{hst=T}]"),
        _Class.MARK,
    ),
    (regex.compile(r"\p{Regional_Indicator}"), _Class.FLAG),
    (regex.compile(rf"(?!{_UNSPACED})[\p{{L}}\p{{N}}_]"), _Class.WORD),
]
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{N}\p{M}]|[\u0300-\u036f\ufe00-\ufe0f]")


@lru_cache(maxsize=2**14)
def fold(character: str) -> str:
    """Give the form that is the same in any case, composed or not. All whitespace is a space."""
    return " " if character.isspace() else unicodedata.normalize("NFD", character.casefold())


@lru_cache(maxsize=2**14)
def letters(character: str) -> str:
    """Give the folded form of a letter or a digit without its accents, and nothing for anything else."""
    return _NOT_LETTERS.sub("", fold(character))


@lru_cache(maxsize=2**14)
def _classify(character: str) -> _Class:
    return next((found for pattern, found in _CLASSES if pattern.match(character)), _Class.OTHER)


class Characters:
    """A text as arrays. Python looks at each distinct character once, and numpy does the rest."""

    def __init__(self, text: str) -> None:
        codes = _code_points(text).astype(np.intp)
        counts = np.bincount(codes)
        distinct = np.flatnonzero(counts)
        self._indices = (np.cumsum(counts > 0) - 1)[codes]
        self._distinct = [chr(code) for code in distinct.tolist()]

    def mapped(self, change: Callable[[str], str]) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
        """Change every character. Return the new code points, and the offset that each came from."""
        changed = [change(character) for character in self._distinct]
        sizes = np.array([len(each) for each in changed], np.intp)
        lengths = sizes[self._indices]
        origins = np.repeat(np.arange(len(lengths)), lengths)
        shifts = np.cumsum(sizes)[self._indices] - np.cumsum(lengths)
        return _code_points("".join(changed))[np.arange(len(origins)) + shifts[origins]], origins

    def boundaries(self) -> NDArray[np.bool_]:
        """Say for each offset, the end included, whether a quote may begin or end there."""
        classes = np.array([_classify(each) for each in self._distinct], np.uint8)[self._indices]
        offsets = np.arange(len(classes))
        attached = (classes == _Class.MARK) | (classes == _Class.JOINER)
        in_word = classes[np.maximum.accumulate(np.where(attached, 0, offsets))] == _Class.WORD
        flags_before = offsets - np.maximum.accumulate(np.where(classes == _Class.FLAG, -1, offsets)) - 1
        inside = attached | ((classes == _Class.FLAG) & (flags_before % 2 == 1))
        inside[1:] |= (in_word[:-1] & in_word[1:]) | (classes[:-1] == _Class.JOINER)
        inside[:1] = False
        return np.append(~inside, True)


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
