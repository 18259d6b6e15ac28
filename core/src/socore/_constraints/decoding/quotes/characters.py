"""What quoting needs to know of each character of a text: its folded form, and where words begin and end."""

import re
import unicodedata
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache

import numpy as np
import regex
from numpy.typing import NDArray

BLOCK = 4096
"""Characters that are changed at a time. `str.translate` is much quicker where all are ASCII."""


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
    if text.isascii() or not re.search(r"[\u05d0-\u064a]", text):
        return []
    return [end for found in _PREFIXES.finditer(text) for group in (1, 2, 3, 4) for end in found.ends(group)]


@lru_cache(maxsize=2**14)
def letters(character: str) -> str:
    """Give the folded form of a letter or a digit without its accents, and nothing for anything else."""
    return _NOT_LETTERS.sub("", fold(character))


@lru_cache(maxsize=2**14)
def _classify(character: str) -> _Class:
    return next((found for pattern, found in _CLASSES if pattern.match(character)), _Class.OTHER)


class Table(dict[int, str | None]):
    """For `str.translate`. It asks `change` about each distinct character once."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change

    def __missing__(self, code: int) -> str | None:
        return self.setdefault(code, self._change(chr(code)) or None)


def word_boundaries(text: str) -> NDArray[np.bool_]:
    """Say for each offset, the end included, whether a quote may begin or end there."""
    table = Table(lambda character: chr(_classify(character)))
    blocks = (text[start : start + BLOCK].translate(table).encode() for start in range(0, len(text), BLOCK))
    classes = np.frombuffer(b"".join(blocks), np.uint8)
    inside = (classes == _Class.MARK.value) | (classes == _Class.JOINER.value)
    in_word = classes == _Class.WORD.value
    attached, flags = np.flatnonzero(inside), np.flatnonzero(classes == _Class.FLAG.value)
    in_word[attached] = in_word[np.maximum(_run_starts(attached) - 1, 0)]
    inside[flags] = (flags - _run_starts(flags)) % 2 == 1
    inside[1:] |= (in_word[:-1] & in_word[1:]) | (classes[:-1] == _Class.JOINER.value)
    inside[:1] = False
    return np.append(~inside, True)


def _run_starts(offsets: NDArray[np.intp]) -> NDArray[np.intp]:
    """Give each offset the first of the consecutive ones that it is among."""
    return np.maximum.accumulate(np.where(np.diff(offsets, prepend=-2) > 1, offsets, 0))
