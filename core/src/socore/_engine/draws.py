"""A request's sampling settings, as one `Draw` for each position."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b

from attrs import evolve

from socore._engine.messages import Job, Sampling
from socore._engine.writer import Draft
from socore._plugins.runner import Draw


def draws_along(job: Job, written: Sequence[int], draft: Draft, attempt: int) -> Iterator[Draw]:
    """A draw depends on the tokens and the attempt alone, so neither drafts nor load can change a reply."""
    sampling = job.sampling
    seen = frozenset([*job.prompt, *written] if sampling.repetition_penalty != 1 else ())
    counts = Counter(written if sampling.presence_penalty or sampling.frequency_penalty else ())
    for stop in draft.stops:
        key = (sampling.seed, job.choice, len(written) + stop, attempt)
        yield Draw(
            temperature=sampling.temperature,
            uniform=_uniform(*key) if sampling.temperature else 0.0,
            top_k=sampling.top_k,
            top_p=sampling.top_p,
            min_p=sampling.min_p,
            repetition_penalty=sampling.repetition_penalty,
            repeated=seen.union(draft.tokens[:stop]) if seen else (),
            bias=_bias(sampling, counts, draft.tokens[:stop]),
            logprobs=sampling.logprobs,
        )


def _bias(sampling: Sampling, counts: Counter[int], drafted: Sequence[int]) -> Mapping[int, float]:
    presence, frequency = sampling.presence_penalty, sampling.frequency_penalty
    if not (presence or frequency):
        return sampling.logit_bias
    bias = dict(sampling.logit_bias)
    for token, count in (counts + Counter(drafted)).items():
        bias[token] = bias.get(token, 0.0) - presence - frequency * count
    return bias


def afresh(draw: Draw) -> Draw:
    """The same draw, with a random number that is independent of what it gave."""
    return evolve(draw, uniform=_uniform(int(draw.uniform * 2**24))) if draw.temperature else draw


def _uniform(*key: int) -> float:
    """24 bits, so that it stays below 1 as a float32."""
    return int.from_bytes(blake2b(repr(key).encode(), digest_size=3).digest()) / 2**24
