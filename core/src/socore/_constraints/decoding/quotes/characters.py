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
_NOT_LETTERS = regex.compile(
    r"[^\p{L}\p{N}\p{M}]|[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u0652\ufe00-\ufe0f]"
)
_TYPOGRAPHIC = str.maketrans("\u2010\u2012\u2013\u2212\u2018\u2019\u201c\u201d\u201e", '----\'\'"""')
# Hebrew and Arabic write "and", "in", "to" and "the" on to the next word.
_PREFIXES = regex.compile(
    r"\b(?:([\u05d1\u05d4\u05d5\u05db\u05dc\u05de\u05e9]){1,3}"
    r"|([\u0648\u0641])?([\u0628\u0643\u0644])?(\u0627?\u0644)?)(?=[\p{Hebrew}\p{Arabic}]{2})"
)
_SIGNIFICANT = regex.compile(
    r"(?<=\d)[.,:/](?=\d)|(?<![\p{Latin}\d.-])(?:-(?=\p{Sc}?\.?\d)|\.(?=\d))|(?<=\d\.\d+|^\p{L}{1,2})-$"
    r"|(?<=\p{L})#(?!\w)|[%\u2030@\p{Sc}]|(?![|~])\p{Sm}|\d+"
    r"|\((?=\p{Sc}?[\d,.]+[.,]\d+ ?\p{Sc}?\))"
)
_GROUPING = regex.compile(r"(?<=(?<![\d.])[1-9]\d{0,2}(?:,\d{3})*),(?=\d{3}(?!\d))")
_LONG_CODE = regex.compile(r"\d(?:[-() ]{0,2}\d){8,}")


@lru_cache(maxsize=2**14)
def fold(character: str) -> str:
    """Give the form that is the same in any case, width or typography. All whitespace is a space."""
    if character.isspace():
        return " "
    is_mark = character in "™℠" or unicodedata.category(character) == "Sk"
    plain = character if is_mark else unicodedata.normalize("NFKC", character)
    return unicodedata.normalize("NFD", plain.casefold()).translate(_TYPOGRAPHIC)


@lru_cache(maxsize=2**10)
def significant(text: str) -> list[str]:
    """List the numbers of a text, and the signs, separators and symbols that carry meaning.

    Two texts with the same letters and digits say the same if this is the same too. The commas of thousands
    do not count, and nor do the gaps in a telephone or account number.
    """
    plain = "".join(map(fold, regex.sub(r"(?<=\d)\p{No}", r"+\g<0>", text.strip())))
    plain = _LONG_CODE.sub(lambda code: regex.sub(r"\D", "", code[0]), _GROUPING.sub("", plain))
    return _SIGNIFICANT.findall(plain)


def after_prefixes(text: str) -> list[int]:
    """List the offsets inside words at which a quote may begin."""
    if text.isascii() or not regex.search(r"[\u05d0-\u064a]", text):
        return []
    return [end for found in _PREFIXES.finditer(text) for group in (1, 2, 3, 4) for end in found.ends(group)]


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
