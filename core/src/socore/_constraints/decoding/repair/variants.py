"""Values near a bad one, among which a repair looks for a good one."""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

_MAX_POSITIONS = 48
_MAX_PADDING = 256
_PIECES = ("a", "b", "A", *"0123456789", "_", "-", ".", " ", "A1", "a1", "aA1")
_PRINTABLE = [chr(code) for code in range(0x7E, 0x1F, -1)]
_OTHER_KINDS: tuple[Any, ...] = (True, False, 0, 1, 0.5, "a", None, [], {})


def words(pattern: str) -> list[str]:
    """Pick from a regex the text that a string might lack: its runs of letters, and its signs."""
    bare = re.sub(r"\\[A-Za-z]|\{[\d,]*\}|\(\?<?[=!:]|\w-\w", " ", pattern)
    return list(dict.fromkeys(re.findall(r"\w+|[^\w\s\\^$.|?*+()[\]{}]|(?<=\\)\W", bare)))


def near_strings(text: str, constants: Sequence[Any]) -> Iterator[list[str]]:
    """Yield groups of strings. Each keeps less of `text` than the one before."""
    known = [one for one in constants if isinstance(one, str)]
    signs = [one for one in known if len(one) == 1 and not one.isalnum()][:4]
    pieces = list(dict.fromkeys([*known[:16], *_PIECES, *(f"aA1{sign}" for sign in signs)]))
    lengths = [one for one in constants if type(one) is int and 0 <= one <= _MAX_PADDING]
    yield [text + piece for piece in pieces] + [
        text.ljust(n, c) for n in lengths for c in "a0" if n > len(text)
    ]
    recased = [text.lower(), text.upper(), text.capitalize(), re.sub(r"\W+", "_", text.lower())]
    yield [one for one in dict.fromkeys([*recased, text.strip()]) if one != text]
    found = list(re.finditer(r"\w+", text))  # a back-reference wants the last word to be an earlier one
    yield [text[: found[-1].start()] + word[0] + text[found[-1].end() :] for word in found[-8:-1]]
    late = range(len(text) - 1, max(len(text) - _MAX_POSITIONS, 0), -1)
    for at in dict.fromkeys([*late, *sorted((n for n in lengths if n < len(text)), reverse=True), 0]):
        head, tail = text[:at], text[at:]
        swapped = [head + piece + tail[len(piece) :] for piece in pieces]
        yield [head + tail[1:], head, *swapped, *(head + piece + tail for piece in pieces)]
    yield [one for one in known if one != text]
    for head, tail in ((text, ""), (text[:-1], ""), ("", text), ("", text[1:])):
        yield [head + char + tail for char in _PRINTABLE]
    yield [piece.ljust(n, piece[0]) for piece in pieces if piece for n in (1, *lengths[:4], 8, 16)]


def near_values(value: Any, constants: Sequence[Any]) -> Iterator[list[Any]]:
    """Yield groups of values to put in the place of a scalar, the nearest first."""
    if isinstance(value, str):
        yield from near_strings(value, constants)
    elif type(value) is int or (type(value) is float and math.isfinite(value)):
        yield from _near_numbers(value, [one for one in constants if type(one) in (int, float)])
    yield [*constants, *_OTHER_KINDS]


def _near_numbers(number: float, constants: list[float]) -> Iterator[list[float]]:
    exact = Decimal(repr(number))
    marks = [Decimal(repr(one)) for one in constants]
    near = {exact + step for step in (-2, -1, 1, 2, Decimal("0.5"))} | {Decimal(round(exact)), -exact}
    near |= {mark + step for mark in marks for step in (-1, 0, 1)}
    near |= {(a + b) / 2 for a, b in pairwise(marks)}
    near |= {mark * turn(exact / mark) for mark in marks if mark for turn in (math.floor, math.ceil)}
    for one in sorted(near - {exact}, key=lambda one: (abs(one - exact), one)):
        yield [int(one) if one == int(one) else float(one)]


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    if first[: len(second)] == second[: len(first)]:  # the usual case, with no loop in Python
        return min(len(first), len(second))
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))
