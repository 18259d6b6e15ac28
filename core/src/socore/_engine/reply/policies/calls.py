"""Where a reply is either tool calls or an answer, a model that begins with anything else means to answer."""

from socore._constraints.decoding.bitmask import Mask, pack
from socore._engine.reply.actions import EXACT, Actions, Resample
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.token_sets import everything


class CallOrAnswer(Policy):
    def probe_mask(self, ahead: bytes) -> Mask | None:
        return None if self.reply.guide.text or ahead else everything(self.reply.vocabulary)

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        reply, pieces, triggers = self.reply, self.reply.vocabulary.tokens, self.reply.job.call_triggers
        if not sampled.refused or reply.guide.text or pieces[sampled.token.id].isspace():
            return
        alike = (token for trigger in triggers for token in reply.vocabulary.starting_with(trigger[:1]))
        calling = (
            token
            for token in (*alike, *reply.prepared.special_ids)
            if any(pieces[token].startswith(trigger[: len(pieces[token])]) for trigger in triggers)
        )
        if (answering := sampled.mask & ~pack(calling, len(sampled.mask))).any():
            yield Resample(EXACT, answering)
