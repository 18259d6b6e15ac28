"""The limits that a request itself puts on each token, with or without a constraint."""

from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._engine.messages import Job
from socore._errors import GenerationError
from socore._plugins.vocabulary import Vocabulary


class TokenLimits:
    def __init__(self, job: Job, vocabulary: Vocabulary) -> None:
        words, allowed = vocabulary.mask_words, job.sampling.allowed_token_ids
        self.allowed = None if allowed is None else pack(allowed, words)
        self.ending = pack([*vocabulary.end_ids, *job.stop_token_ids], words)
        """The end tokens and the request's stop tokens."""
        self._job = job
        self._end_id = vocabulary.end_ids[0]
        self._ends = pack(vocabulary.end_ids, words)

    def need_mask(self, position: int) -> bool:
        return self.allowed is not None or position < self._job.min_tokens

    def apply(self, row: Mask, position: int) -> None:
        """Narrow the mask for the token at `position` after the prompt."""
        if self.allowed is not None:
            row &= self.allowed
        if position < self._job.min_tokens:
            row &= ~self.ending

    def apply_to_grammar(self, row: Mask, position: int) -> None:
        """Narrow a grammar's mask. Where the text is incomplete, a stop token is only text."""
        complete = has(row, self._end_id)
        if complete:
            row |= self.ending
        grammatical = row.copy()
        self.apply(row, position)
        if self._job.ignore_eos:
            row &= ~self._ends
        if not complete:
            row |= grammatical & self.ending & (-1 if self.allowed is None else self.allowed)
        elif not row.any():
            row |= self._ends

    def may_force(self, token: int) -> bool:
        """Whether a token may be written without being sampled."""
        allowed = self.allowed is None or has(self.allowed, token)
        return allowed and self._job.sampling.logit_bias.get(token, 0) >= 0


def no_token_allowed() -> GenerationError:
    return GenerationError(
        "No token is allowed here: allowed_token_ids, min_tokens and the constraint exclude each other.",
        code="no_token_allowed",
    )
