"""Asks the model which of some whole values it finds likeliest."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

from socore._constraints.decoding.bitmask import Mask
from socore._constraints.decoding.prepared import encode_bytes, single_bytes
from socore._engine.reply.actions import EXACT, Actions, Replace, Score
from socore._engine.reply.scoring import Option
from socore._engine.reply.token_sets import closing_a_string, end_tokens, ending_a_number, ending_a_word
from socore._engine.reply.view import ReplyView
from socore._plugins.vocabulary import Vocabulary

_MAX_LISTED = 400
"""The characters of the longest list of options that the model is told in the middle of its reply."""

Ending: TypeAlias = Callable[[bytes, Vocabulary], tuple[bytes, tuple[int, Mask] | None]]
"""Splits a text into what is scored token by token, and the tokens that may end it, after one of them."""


def value_ending(text: bytes, vocabulary: Vocabulary) -> tuple[bytes, tuple[int, Mask] | None]:
    if text.endswith(b'"'):
        return text[:-1], (single_bytes(vocabulary)[ord('"')], closing_a_string(vocabulary))
    is_number = text[-1:].isdigit()
    return text, (single_bytes(vocabulary)[ord(",")], ending_a_number(vocabulary)) if is_number else None


def answer_ending(text: bytes, vocabulary: Vocabulary) -> tuple[bytes, tuple[int, Mask]]:
    return text, (vocabulary.end_ids[0], end_tokens(vocabulary))


def word_ending(text: bytes, vocabulary: Vocabulary) -> tuple[bytes, tuple[int, Mask]]:
    return text, (vocabulary.end_ids[0], ending_a_word(vocabulary))


def shares_of(
    reply: ReplyView,
    texts: Mapping[str, bytes],
    ending: Ending,
    priors: Mapping[str, float] | None = None,
    *,
    exhaustive: bool = False,
    hint: bytes = b"",
) -> Actions[dict[str, float]]:
    """Return each option's share, or nothing if none can be scored.

    `texts` are the reply so far as each would make it. The model sees `hint` between the text and the option.
    """
    text, options = reply.text, []
    for name, whole in texts.items():
        scored, end = ending(whole, reply.vocabulary)
        tokens = encode_bytes(reply.vocabulary, hint + scored[len(text) :])
        if scored.startswith(text) and len(tokens) <= reply.room + 1 and (tokens or end):
            options.append(Option(name, tokens, end, math.log((priors or {}).get(name, 1))))
    if not options:
        return {}
    scores = yield Score(options, exhaustive)
    best = max(scores.values())
    weights = {name: math.exp(scores[name] - best) if name in scores else 0.0 for name in texts}
    total = sum(weights.values())
    return {name: weight / total for name, weight in weights.items()}


def choose(
    reply: ReplyView, start: int, texts: Mapping[str, bytes], ending: Ending, said: str = ""
) -> Actions[str]:
    """Roll back to the value at `start`, and name its likeliest option, which the caller is to write.

    If the model `said` something else, it is reminded of that, and told the options if its prompt lacks any.
    """
    if len(texts) == 1:
        return next(iter(texts))
    yield Replace(reply.guide.tokens_before(start), (), EXACT)
    prompt = b"".join(reply.vocabulary.tokens[token] for token in reply.job.prompt)
    seen = all(name.strip('"').encode() in prompt for name in texts if name != "null")
    among = "" if seen or len(listed := ", ".join(texts)) > _MAX_LISTED else f" of {listed}"
    hint = f" {said}, which{among} is the option".encode() if said else b""
    shares = (yield from shares_of(reply, texts, ending, hint=hint)) or (
        yield from shares_of(reply, texts, ending)
    )
    return max(texts, key=lambda name: shares.get(name, 0))
