"""How sure the model was of each option of a choice."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence

from socore._engine.messages import Token
from socore._plugins.vocabulary import Vocabulary

MAX_OPTIONS = 256
"""Each option is scored by a job of its own."""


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
