"""How sure the model was: of each value in a JSON reply, and of each option of a choice."""

import asyncio
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from socore._constraints.decoding.scanner import NUMBER, Cursor, Kind, ScanError, scan
from socore._engine.messages import Token
from socore._plugins.vocabulary import Vocabulary

ALTERNATIVES = 20
"""How many alternatives `leaf_confidence` wants with each token."""
MAX_OPTIONS = 256
"""Each option is scored by a job of its own."""

_MORE_NUMBER = frozenset(b"0123456789.eE")


def leaf_confidence(tokens: Sequence[Token], vocabulary: Vocabulary) -> dict[str, float]:
    """Give the probability of each leaf, by JSON pointer, given the text before it.

    Tokens hold layout as well as values. So the alternatives to a token count against a leaf only where
    they would have made it another value. Text that is cut short gives the leaves that it finished.
    """
    pieces = [vocabulary.tokens[token.id] for token in tokens]
    text = b"".join(pieces)
    starts = [0, *accumulate(map(len, pieces))]
    confidence = {}
    for pointer, start, end in _leaves(text):
        # The token after a number is what ends it.
        last = end if text[end - 1 : end].isdigit() else end - 1
        probability = 1.0
        for index in range(bisect_right(starts, start) - 1, min(bisect_left(starts, last + 1), len(tokens))):
            lead, rest = text[starts[index] : start], text[max(starts[index], start) : end]
            value = _Remainder(lead if starts[index] <= start else None, rest, open_ended=last == end)
            probability *= value.support(tokens[index], vocabulary)
        confidence[pointer] = probability
    return confidence


class _Remainder:
    """What is left of a leaf at one token. `lead` is the layout before it, or None once it has begun."""

    def __init__(self, lead: bytes | None, rest: bytes, *, open_ended: bool) -> None:
        self._lead = None if lead is None else re.compile(rb"\s*" + rb"\s*".join(_marks(lead)) + rb"\s*")
        self._rest = rest
        self._open_ended = open_ended

    def support(self, token: Token, vocabulary: Vocabulary) -> float:
        """The probability of this value, among the tokens that decide for it or against it."""
        agreeing, undecided = math.exp(token.logprob or 0.0), 0.0
        chosen = self._value(vocabulary.tokens[token.id]) or b""
        for other, logprob in token.top:
            if other == token.id:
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


def _leaves(text: bytes) -> Iterator[tuple[str, int, int]]:
    """Yield the pointer and the span of each scalar and each empty container."""
    empty = False
    with suppress(ScanError):
        for kind, start, end, location, _ in scan(text, Cursor(), final=bool(NUMBER.fullmatch(text))):
            if kind is Kind.VALUE and (empty or text[start] not in b"{["):
                yield location.pointer, start, end
            empty = kind is Kind.OPENING or (empty and kind is Kind.BLANKS)


async def option_confidence(
    options: Sequence[str],
    vocabulary: Vocabulary,
    score: Callable[[tuple[int, ...]], Awaitable[Sequence[Token]]],
) -> dict[str, float]:
    """Give each option's share of the probability that the model writes one of them and stops.

    The end token counts, so an option gains nothing from being the start of another.
    """

    async def logprob(option: str) -> float:
        tokens = await score((*vocabulary.encode(option), vocabulary.end_ids[0]))
        return sum(token.logprob or 0.0 for token in tokens)

    # The first job leaves the prompt in the prefix cache for the others.
    logprobs = [await logprob(options[0])]
    others = [asyncio.ensure_future(logprob(option)) for option in options[1:]]
    try:
        logprobs += await asyncio.gather(*others)
    finally:
        for task in others:
            task.cancel()
    best = max(logprobs)
    weights = [math.exp(each - best) for each in logprobs]
    total = sum(weights)
    return {option: weight / total for option, weight in zip(options, weights, strict=True)}
