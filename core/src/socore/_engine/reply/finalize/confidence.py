"""How sure the model was of each value in a JSON reply, by its log-probabilities with no mask."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from socore._constraints.decoding.json_place import Path
from socore._constraints.decoding.scanner import leaves
from socore._engine.messages import Token
from socore._plugins.runner import Pick
from socore._plugins.vocabulary import Vocabulary

ALTERNATIVES = 20
"""How many alternatives each token needs in `Token.unmasked`."""

_MORE_NUMBER = frozenset(b"0123456789.eE")


def leaf_confidence(tokens: Sequence[Token], vocabulary: Vocabulary, start: int) -> dict[Path, float]:
    """Rate each finished leaf of the JSON at `start`."""
    rating = _Rating(tokens, vocabulary)
    return {
        tuple(leaf.location.path()): rating.of(leaf.start, leaf.end) for leaf in leaves(rating.text, start)
    }


def span_confidence(tokens: Sequence[Token], vocabulary: Vocabulary, start: int, end: int) -> float:
    """Rate one value, which began before these tokens if `start` is negative."""
    return _Rating(tokens, vocabulary).of(start, end)


class _Rating:
    def __init__(self, tokens: Sequence[Token], vocabulary: Vocabulary) -> None:
        pieces = [vocabulary.tokens[token.id] for token in tokens]
        self.text = b"".join(pieces)
        self._starts = [0, *accumulate(map(len, pieces))]
        self._tokens = tokens
        self._vocabulary = vocabulary

    def of(self, start: int, end: int) -> float:
        """Give the probability of a value, given the text before it.

        Tokens hold layout as well as values. So the alternatives to a token count against the value only
        where they would have made it another one.
        """
        text, starts = self.text, self._starts
        last = end if text[end - 1 : end].isdigit() else end - 1  # The token after a number is what ends it.
        probability = 1.0
        for index in range(max(bisect_right(starts, start) - 1, 0), bisect_left(starts, last + 1)):
            if index < len(self._tokens) and (pick := self._tokens[index].unmasked):
                lead = text[starts[index] : start] if starts[index] <= start else None
                value = _Remainder(lead, text[max(starts[index], start) : end], open_ended=last == end)
                probability *= value.support(pick, self._vocabulary)
        return probability


class _Remainder:
    """What is left of a leaf at one token. `lead` is the layout before it, or None once it has begun."""

    def __init__(self, lead: bytes | None, rest: bytes, *, open_ended: bool) -> None:
        self._lead = None if lead is None else re.compile(rb"\s*" + rb"\s*".join(_marks(lead)) + rb"\s*")
        self._rest = rest
        self._open_ended = open_ended

    def support(self, pick: Pick, vocabulary: Vocabulary) -> float:
        """The probability of this value, among the tokens that decide for it or against it."""
        agreeing, undecided = math.exp(pick.logprob or 0.0), 0.0
        chosen = self._value(vocabulary.tokens[pick.token]) or b""
        for other, logprob in pick.top:
            if other == pick.token:
                continue
            value = b"" if other in vocabulary.special_ids else self._value(vocabulary.tokens[other])
            if value is not None and self._agrees(value, len(chosen)):
                agreeing += math.exp(logprob)
            elif value is None or self._rest.startswith(value):
                undecided += math.exp(logprob)
        return agreeing / max(1 - undecided, agreeing) if agreeing else 0.0

    def _value(self, data: bytes) -> bytes | None:
        """The part of a token from the value on, or None if it lays the text out in another way."""
        if self._lead is None:
            return data
        lead = self._lead.match(data)
        return data[lead.end() :] if lead else None

    def _agrees(self, value: bytes, at_least: int) -> bool:
        if value.startswith(self._rest):
            following = value[len(self._rest) : len(self._rest) + 1]
            return not (self._open_ended and following and following[0] in _MORE_NUMBER)
        return len(value) >= at_least and self._rest.startswith(value)


def _marks(layout: bytes) -> list[bytes]:
    return [re.escape(bytes([byte])) for byte in b"".join(layout.split())]
