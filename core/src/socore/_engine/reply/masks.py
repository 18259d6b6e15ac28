"""The masks of one step of a constrained answer, and what they say of a sampled token."""

from collections.abc import Sequence

import numpy as np

from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._constraints.decoding.prepared import Prepared
from socore._engine.messages import Token
from socore._engine.reply.buffer import ReplyBuffer
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.view import ReplyView
from socore._engine.reply.whitespace import breaks_are_layout, limit_blank_tokens
from socore._engine.writer import Draft
from socore._errors import GenerationError


class StepMasks:
    def __init__(self, reply: ReplyView, buffer: ReplyBuffer, policies: Sequence[Policy]) -> None:
        job, vocabulary = reply.job, reply.vocabulary
        self.grammar: Mask = np.empty((0, vocabulary.mask_words), np.int32)
        """What the grammar allows in each row. The step samples under wider masks."""
        self._reply = reply
        self._buffer = buffer
        self._policies = policies
        self._limits_blanks = breaks_are_layout(reply.prepared.constraint)
        # A token that the request pushes for, or has asked to ignore, says nothing of what the model meant.
        pushed = [token for token, bias in job.sampling.logit_bias.items() if bias > 0]
        self._meaningful = ~pack([*pushed, *vocabulary.end_ids * job.ignore_eos], vocabulary.mask_words)

    def fill(self, draft: Draft, masks: Mask) -> None:
        """Fill each row with what the grammar allows, and with the tokens that a policy probes for."""
        for policy in self._policies:
            policy.beside_forward_pass()
        self._fill_from_grammar(draft, masks)
        self.grammar = masks.copy()
        for stop, row, grammatical in zip(draft.stops, masks, self.grammar, strict=True):
            ahead = b"".join(self._reply.vocabulary.tokens[token] for token in draft.tokens[:stop])
            row[:] = -1 if self._buffer.lookahead else 0
            for policy in () if self._buffer.lookahead else self._policies:
                if (probed := policy.probe_mask(ahead)) is not None:
                    row |= probed
            row &= self._meaningful
            self._reply.limits.apply(row, self._buffer.position + stop)
            row |= grammatical

    def needs_top_logprobs(self, ahead: Sequence[int]) -> bool:
        ahead = () if self._buffer.lookahead else ahead
        return self._reply.job.confidence or any(
            policy.needs_top_logprobs(ahead) for policy in self._policies
        )

    def judge(self, token: Token, row: int) -> Sampled:
        """The rules for keys are costly, so they narrow the mask only once a token has been turned down."""
        guide, vocabulary, mask = self._reply.guide, self._reply.vocabulary, self.grammar[row]
        if has(mask, token.id) and has(self.narrowed(mask), token.id) and guide.admits(token.id):
            return Sampled(token, mask, refused=False)
        allowed = mask.copy()
        guide.narrow(allowed)
        if has(allowed, vocabulary.end_ids[0]):
            allowed |= mask & self._reply.limits.ending
        if has(allowed, token.id) or guide.repairing or not allowed.any():
            return Sampled(token, allowed, refused=False)
        return Sampled(
            token, allowed, refused=token.id in vocabulary.special_ids or not guide.fits([token.id])
        )

    def narrowed(self, mask: Mask) -> Mask:
        narrower = (policy.narrow(mask) for policy in self._policies)
        return next((each for each in narrower if each is not None), mask)

    def _fill_from_grammar(self, draft: Draft, masks: Mask) -> None:
        reply, guide, start = self._reply, self._reply.guide, len(self._buffer.tokens)
        with guide.looking_ahead():
            for stop, row in zip(draft.stops, masks, strict=True):
                for token in () if self._buffer.lookahead else draft.tokens[len(guide.tokens) - start : stop]:
                    if not guide.step(token):
                        raise backend_failed(reply.prepared, token)
                guide.fill_mask(row)
                if reply.job.sampling.logprobs is not None:  # Otherwise the key rules wait for a refusal.
                    guide.narrow(row)
                reply.limits.apply_to_grammar(row, self._buffer.position + stop)
                if self._limits_blanks:
                    limit_blank_tokens(row, guide.tokens, reply.vocabulary)


def backend_failed(prepared: Prepared, token: int) -> GenerationError:
    return GenerationError(
        f"Backend {prepared.backend} allowed token {token} and then refused it.", code="backend_failed"
    )
