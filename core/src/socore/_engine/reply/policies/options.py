"""`decide`: scores the options of a choice or an enum whole, and writes the likeliest."""

import json
from collections.abc import Mapping
from typing import Any

from socore._constraints.decoding.checks.spans import as_json
from socore._constraints.decoding.json_place import Path
from socore._constraints.decoding.scanner import BLANKS
from socore._engine.reply.actions import EXACT, Actions, Finish
from socore._engine.reply.choosing import Ending, answer_ending, shares_of, value_ending
from socore._engine.reply.finalize.report import Decision
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.policies.value_ends import end_value
from socore._plugins.constraint import choice_options
from socore._plugins.pointer import as_pointer


def option_name(value: Any) -> str:
    """How an option of an enum is named in a request's priors and in a reply."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Options(Policy):
    def on_start(self) -> Actions[None]:
        """A choice is scored before its first token."""
        reply = self.reply
        texts = {option: option.encode() for option in choice_options(reply.prepared.constraint)}
        if shares := (yield from self._shares(texts, (), answer_ending)):
            reply.note(Decision(0, (), shares), 0)
            best = texts[max(shares, key=shares.__getitem__)]
            if reply.job.decide and reply.can_write(best) and (yield reply.rewrite(best, EXACT)):
                yield Finish(EXACT)

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        """Score an enum if the token would begin one of its options, or go on after their opening quote."""
        reply, guide, token = self.reply, self.reply.guide, sampled.token.id
        place = guide.json_place() if reply.job.decide else None
        if not (place and place.at_value and len(place.expectation.listed) > 1) or guide.repairing:
            return
        if any(one[:2] == (place.document_start, place.path) for one in reply.notes(Decision)):
            return
        text, data = reply.text, reply.vocabulary.tokens[token]
        if place.value_start is not None:
            heads = [text[: place.value_start]]
        elif data.lstrip(BLANKS)[:1] in (b"", b"]") and guide.fits([token]):
            return
        else:
            heads = [text + data[: len(data) - len(data.lstrip(BLANKS))], text, text + b" "]
        for head in heads:
            texts = {option_name(value): head + as_json(value) for value in place.expectation.listed}
            texts = {name: whole for name, whole in texts.items() if reply.can_write(whole)}
            if shares := (yield from self._shares(texts, place.path, value_ending)):
                # The model closes the string itself, in a token that may hold the separator too.
                best = texts[max(shares, key=shares.__getitem__)].removesuffix(b'"')
                goes_on = yield reply.rewrite(best, EXACT)
                if guide.text.startswith(best):
                    reply.note(Decision(place.document_start, place.path, shares), len(best))
                if goes_on:
                    end_value(reply, guide.json_place())
                return

    def _shares(self, texts: Mapping[str, bytes], path: Path, ending: Ending) -> Actions[dict[str, float]]:
        job, any_item = self.reply.job, as_pointer(["*" if isinstance(step, int) else step for step in path])
        priors = job.priors.get(as_pointer(path)) or job.priors.get(any_item)
        return (yield from shares_of(self.reply, texts, ending, priors, exhaustive=job.confidence))
