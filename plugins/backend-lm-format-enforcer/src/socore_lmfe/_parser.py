"""A `CharacterLevelParser` for spelt-out rules.

The library's JSON parser admits trailing commas and control characters, and its regex parser cannot reach a
character that takes several tokens. This one reads bytes, each given as the Latin-1 character of its value.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

from lmformatenforcer import CharacterLevelParser, LMFormatEnforcerException  # type: ignore[import-untyped]

from socore.backend import rules

_MAX_STEPS = 200_000
_UTF8_LIMITS = (0, 0x80, 0x800, 0x10000, 0x110000)

Stack = tuple[Any, int, "Stack"] | None
"""What is left to read: an expression, how far into it, and the rest. None is the end of the text."""


class Parser(CharacterLevelParser):  # type: ignore[misc]  # the library has no type information
    """One state of an automaton that is built as it is walked. `known` holds the states found so far."""

    def __init__(self, stacks: frozenset[Stack], known: dict[frozenset[Stack], "Parser"]) -> None:
        # The base class would read its settings from the environment for each state, and none applies here.
        self.stacks = stacks
        self._known = known
        self._next: dict[str, Parser] = {}
        self._ways: dict[str, list[Stack]] = {}
        self._complete = False
        for stack in _unfold(stacks):
            if stack is None:
                self._complete = True
                continue
            top, at, rest = stack
            if isinstance(top, frozenset):
                for byte in top:
                    self._ways.setdefault(byte, []).append(rest)
            else:
                self._ways.setdefault(chr(top[at]), []).append(
                    (top, at + 1, rest) if at + 1 < len(top) else rest
                )
        self._allowed = frozenset(self._ways)

    def at(self, stacks: Iterable[Stack]) -> "Parser":
        key = frozenset(stacks)
        return self._known.get(key) or self._known.setdefault(key, Parser(key, self._known))

    def add_character(self, new_character: str) -> "Parser":
        if new_character not in self._next:
            self._next[new_character] = self.at(self._ways[new_character])
        return self._next[new_character]

    def get_allowed_characters(self) -> frozenset[str]:
        """The library only intersects these with a node's children, which a set makes quick."""
        return self._allowed

    def can_end(self) -> bool:
        return self._complete


def _unfold(stacks: Iterable[Stack]) -> Iterator[Stack]:
    """Yield every way to go on, opened up until bytes or a set of bytes is on top."""
    pending, seen = list(stacks), set()
    while pending:
        stack = pending.pop()
        if stack in seen:
            continue
        seen.add(stack)
        if len(seen) > _MAX_STEPS:
            raise LMFormatEnforcerException(f"the text can go on in over {_MAX_STEPS} ways")
        if stack is None or isinstance(stack[0], bytes | frozenset):
            yield stack
        else:
            pending += open_up(*stack)


def open_up(top: rules.Expression, at: int, rest: Stack) -> Iterator[Stack]:
    match top:
        case str():
            yield (top.encode(), 0, rest) if top else rest
        case rules.Characters(ranges):
            for byte_sets in _encodings(ranges):
                stack = rest
                for byte_set in reversed(byte_sets):
                    stack = (byte_set, 0, stack)
                yield stack
        case rules.Series(parts):
            yield parts[at], 0, (top, at + 1, rest) if at + 1 < len(parts) else rest
        case rules.Either(options):
            yield from ((option, 0, rest) for option in options)
        case rules.Times(part, least, most):
            if at >= least:
                yield rest
            if at != most:
                # With no limit, counting stops at the least, so that a loop comes back to the same state.
                yield part, 0, (top, min(at + 1, most or least), rest)
        case rules.Rule(body):
            yield body, 0, rest


@lru_cache(maxsize=1024)
def _encodings(ranges: tuple[tuple[int, int], ...]) -> list[list[frozenset[str]]]:
    """The UTF-8 forms of some characters, each as the set of bytes allowed at every position."""
    return [
        byte_sets
        for low, high in ranges
        for start, stop in pairwise(_UTF8_LIMITS)
        if low < stop and high >= start
        for byte_sets in _split(max(low, start), min(high, stop - 1))
    ]


def _split(low: int, high: int) -> Iterator[list[frozenset[str]]]:
    """Cut a range of one encoded length where needed, until its bytes vary independently."""
    first, last = chr(low).encode(), chr(high).encode()
    for tail in ((1 << 6 * count) - 1 for count in range(1, len(first))):
        if low | tail != high | tail and (low & tail or ~high & tail):
            cut = low | tail if low & tail else (high & ~tail) - 1
            yield from _split(low, cut)
            yield from _split(cut + 1, high)
            return
    yield [frozenset(map(chr, range(a, b + 1))) for a, b in zip(first, last, strict=True)]
