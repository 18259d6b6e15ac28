"""A request's sampling settings, as one `Draw` for each position."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b

from socore._engine.messages import Job
from socore._plugins.runner import Draw


def make_draw(job: Job, written: Sequence[int], drafted: Sequence[int], attempt: int) -> Draw:
    """Say how to pick the token after `written` and `drafted`.

    It is a function of the tokens alone, so a rollback has no penalties to undo, and neither drafts nor
    other requests can change a reply.
    """
    sampling = job.sampling
    bias = sampling.logit_bias
    if sampling.presence_penalty or sampling.frequency_penalty:
        bias = dict(bias)
        for token, count in Counter([*written, *drafted]).items():
            bias[token] = (
                bias.get(token, 0.0) - sampling.presence_penalty - sampling.frequency_penalty * count
            )
    position = len(written) + len(drafted)
    return Draw(
        temperature=sampling.temperature,
        uniform=_uniform(sampling.seed, job.choice, position, attempt) if sampling.temperature else 0.0,
        top_k=sampling.top_k,
        top_p=sampling.top_p,
        min_p=sampling.min_p,
        repetition_penalty=sampling.repetition_penalty,
        repeated={*job.prompt, *written, *drafted} if sampling.repetition_penalty != 1 else (),
        bias=bias,
        logprobs=sampling.logprobs,
    )


def _uniform(*key: int) -> float:
    """24 bits, so that it stays below 1 as a float32."""
    return int.from_bytes(blake2b(repr(key).encode(), digest_size=3).digest()) / 2**24
