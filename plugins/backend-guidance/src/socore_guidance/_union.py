"""Options that the library's greedy lexer cannot hold open together, followed by a matcher each.

A tool call that opens with the text `{"name"` would otherwise swallow the `{"` of a JSON answer beside it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from socore.backend import Choice, CompiledGrammar, Concat, Constraint, JsonSchema, Literal, Matcher, Repeat


def rivals(constraint: Constraint) -> Sequence[Constraint]:
    """Split a choice between JSON values and text that begins like one. Anything else stays whole."""
    if isinstance(constraint, Choice):
        values = tuple(option for option in constraint.options if isinstance(option, JsonSchema))
        others = Choice(tuple(option for option in constraint.options if not isinstance(option, JsonSchema)))
        if values and _opens_like_json(others):
            return Choice(values), others
    return (constraint,)


def _opens_like_json(node: Constraint) -> bool:
    match node:
        case Literal(text):
            return text.startswith(("{", "["))
        case Concat(parts):
            return any(_opens_like_json(part) for part in [p for p in parts if p != Literal("")][:1])
        case Choice(options):
            return any(map(_opens_like_json, options))
        case Repeat(part):
            return _opens_like_json(part)
    return False


class UnionGrammar(CompiledGrammar):
    def __init__(self, options: Sequence[CompiledGrammar]) -> None:
        self._options = options

    def matcher(self) -> "UnionMatcher":
        return UnionMatcher({option.matcher(): 0 for option in self._options})


class UnionMatcher(Matcher):
    def __init__(self, missed: dict[Matcher, int]) -> None:
        self._missed = missed
        """For each option, how many tokens have come since it was ruled out."""

    def _live(self) -> list[Matcher]:
        return [option for option, missed in self._missed.items() if not missed]

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        first, *others = self._live()
        first.fill_mask(row)
        for option in others:
            more = np.empty_like(row)
            option.fill_mask(more)
            row |= more

    def accept(self, token: int) -> bool:
        accepting = [option for option in self._live() if option.accept(token)]
        if accepting:
            for option in self._missed.keys() - accepting:
                self._missed[option] += 1
        return bool(accepting)

    def test_tokens(self, tokens: Sequence[int]) -> int:
        return max(option.test_tokens(tokens) for option in self._live())

    def rollback(self, count: int) -> None:
        for option, missed in self._missed.items():
            option.rollback(max(count - missed, 0))
            self._missed[option] = max(missed - count, 0)

    def forced_tokens(self) -> Sequence[int]:
        first, *others = self._live()
        return () if others else first.forced_tokens()

    def exhausted(self) -> bool:
        return all(option.exhausted() for option in self._live())
