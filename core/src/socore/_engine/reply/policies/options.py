"""`decide`: scores the options of a choice or an enum whole, and writes the likeliest."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from socore._constraints.decoding.bitmask import Mask
from socore._constraints.decoding.checks.spans import as_json
from socore._constraints.decoding.json_place import Path
from socore._constraints.decoding.prepared import encode_bytes, single_bytes
from socore._constraints.decoding.scanner import BLANKS
from socore._engine.reply.actions import EXACT, Actions, Finish, Score
from socore._engine.reply.finalize.report import Decision
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.policies.value_ends import end_value
from socore._engine.reply.scoring import Option
from socore._engine.reply.token_sets import closing_a_string, end_tokens, ending_a_number
from socore._plugins.constraint import Choice, Literal
from socore._plugins.pointer import as_pointer


def option_name(value: Any) -> str:
    """How an option of an enum is named in a request's priors and in a reply."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Options(Policy):
    def on_start(self) -> Actions[None]:
        """A choice is scored before its first token."""
        reply, constraint = self.reply, self.reply.prepared.constraint
        options = constraint.options if isinstance(constraint, Choice) else ()
        texts = {each.text: each.text.encode() for each in options if isinstance(each, Literal)}
        ending = reply.vocabulary.end_ids[0], end_tokens(reply.vocabulary)
        if len(texts) < len(options) or not (shares := (yield from self._score(texts, (), lambda _: ending))):
            return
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
        values = {option_name(value): value for value in place.expectation.listed}
        for head in heads:
            wholes = {name: head + as_json(value) for name, value in values.items()}
            texts = {
                name: whole.removesuffix(b'"') for name, whole in wholes.items() if reply.can_write(whole)
            }
            if shares := (yield from self._score(texts, place.path, lambda name: self._ending(values[name]))):
                best = texts[max(shares, key=shares.__getitem__)]
                goes_on = yield reply.rewrite(best, EXACT)
                if guide.text.startswith(best):
                    reply.note(Decision(place.document_start, place.path, shares), len(best))
                if goes_on:
                    end_value(reply, guide.json_place())
                return

    def _score(
        self, texts: Mapping[str, bytes], path: Path, ending: Callable[[str], tuple[int, Mask] | None]
    ) -> Actions[dict[str, float]]:
        """Return each option's share. `texts` are the replies so far with each, less a closing quote."""
        reply, job, text, priors = self.reply, self.reply.job, self.reply.text, self._priors(path)
        room = reply.room + 1 + max(job.room - job.max_tokens, 0)
        options = []
        for name, whole in texts.items():
            tokens = encode_bytes(reply.vocabulary, whole[len(text) :])
            if whole.startswith(text) and len(tokens) <= room and (tokens or ending(name)):
                options.append(Option(name, tokens, ending(name), math.log(priors.get(name, 1))))
        if not options:
            return {}
        scores = yield Score(options, exhaustive=job.confidence)
        best = max(scores.values())
        weights = {name: math.exp(scores[name] - best) if name in scores else 0.0 for name in texts}
        total = sum(weights.values())
        return {name: weight / total for name, weight in weights.items()}

    def _priors(self, path: Path) -> Mapping[str, float]:
        any_item = as_pointer(["*" if isinstance(step, int) else step for step in path])
        return self.reply.job.priors.get(as_pointer(path)) or self.reply.job.priors.get(any_item, {})

    def _ending(self, value: object) -> tuple[int, Mask] | None:
        vocabulary = self.reply.vocabulary
        if isinstance(value, str):
            return single_bytes(vocabulary)[ord('"')], closing_a_string(vocabulary)
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return (single_bytes(vocabulary)[ord(",")], ending_a_number(vocabulary)) if is_number else None
