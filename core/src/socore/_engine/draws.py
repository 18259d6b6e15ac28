"""A request's sampling settings, as one `Draw` for each position."""

from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import blake2b

from attrs import evolve

from socore._engine.messages import Job
from socore._engine.writer import Draft
from socore._plugins.runner import Draw


class Draws:
    """A draw depends on the tokens and the attempt alone, so neither drafts nor load can change a reply."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._prompt = frozenset(job.prompt if job.sampling.repetition_penalty != 1 else ())
        self._attempt = 0
        self._counts: Counter[int] = Counter()
        self._counted = 0

    def along(self, written: Sequence[int], draft: Draft, attempt: int) -> list[Draw]:
        """Say how to pick each token after `written`, which only grows within one `attempt`."""
        if attempt != self._attempt:
            self._attempt, self._counts, self._counted = attempt, Counter(), 0
        self._counts.update(written[self._counted :])
        self._counted = len(written)
        return [self._draw(draft.tokens[:stop]) for stop in draft.stops]

    def _draw(self, drafted: Sequence[int]) -> Draw:
        sampling = self._job.sampling
        key = (sampling.seed, self._job.choice, self._counted + len(drafted), self._attempt)
        return Draw(
            temperature=sampling.temperature,
            uniform=_uniform(*key) if sampling.temperature else 0.0,
            top_k=sampling.top_k,
            top_p=sampling.top_p,
            min_p=sampling.min_p,
            repetition_penalty=sampling.repetition_penalty,
            repeated=self._prompt.union(self._counts, drafted) if sampling.repetition_penalty != 1 else (),
            bias=self._bias(drafted),
            logprobs=sampling.logprobs,
        )

    def _bias(self, drafted: Sequence[int]) -> Mapping[int, float]:
        sampling = self._job.sampling
        presence, frequency = sampling.presence_penalty, sampling.frequency_penalty
        if not (presence or frequency):
            return sampling.logit_bias
        counts = self._counts.copy()
        counts.update(drafted)
        bias = dict(sampling.logit_bias)
        for token, count in counts.items():
            bias[token] = bias.get(token, 0.0) - presence - frequency * count
        return bias


def afresh(draw: Draw) -> Draw:
    """The same draw, with a random number that is independent of what it gave."""
    return evolve(draw, uniform=_uniform(int(draw.uniform * 2**24))) if draw.temperature else draw


def _uniform(*key: int) -> float:
    """24 bits, so that it stays below 1 as a float32."""
    return int.from_bytes(blake2b(repr(key).encode(), digest_size=3).digest()) / 2**24
