"""Finds the places in an answer where there is a decision to make, and writes what was decided."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from socore._constraints.decoding.bitmask import Mask, pack
from socore._constraints.decoding.checks.spans import as_json
from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.prepared import encode_bytes, single_bytes
from socore._constraints.decoding.scanner import BLANKS
from socore._engine.decisions.scoring import Option, Scoring
from socore._engine.meaning.conclusion import Decided
from socore._engine.meaning.detour import Rewrite
from socore._engine.meaning.faithful import FaithfulAnswer
from socore._engine.meaning.token_sets import closing_a_string, ending_a_number
from socore._engine.messages import Job
from socore._engine.writer import OutputTokens
from socore._plugins.constraint import Choice, Literal
from socore._plugins.pointer import as_pointer
from socore._plugins.vocabulary import Vocabulary


def option_name(value: Any) -> str:
    """How an option of an enum is named in a request's priors and in a reply."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class _Question(NamedTuple):
    place: JsonPlace | None
    """None for a choice."""
    texts: Mapping[str, bytes]
    """The whole reply so far as each option would make it, without a closing quote."""


class Decider:
    def __init__(
        self, job: Job, answer: FaithfulAnswer, output: OutputTokens, vocabulary: Vocabulary
    ) -> None:
        self.scoring: Scoring | None = None
        self._job = job
        self._answer = answer
        self._output = output
        self._vocabulary = vocabulary
        self._question = _Question(None, {})
        self._made: list[tuple[bytes, Decided]] = []  # each with the text that it stands in

    def decided(self) -> list[Decided]:
        """The decisions that no rollback has undone."""
        return [decided for text, decided in self._made if self._answer.guide.text.startswith(text)]

    def begin(self) -> None:
        """Begin the answer, which for a choice means scoring it first."""
        assert self._job.constraint
        constraint, end_ids = self._job.constraint.constraint, self._vocabulary.end_ids
        options = constraint.options if isinstance(constraint, Choice) else ()
        texts = {each.text: each.text.encode() for each in options if isinstance(each, Literal)}
        ending = end_ids[0], pack(end_ids, self._vocabulary.mask_words)
        if len(texts) < len(options) or not self._ask(_Question(None, texts), lambda _: ending):
            self._answer.begin()

    def intercepts(self, token: int) -> bool:
        """Start scoring if the drawn `token` would begin an option of an enum, or go on after its quote."""
        guide, data = self._answer.guide, self._vocabulary.tokens[token]
        place = guide.json_place() if self._job.decide and not self._answer.on_detour else None
        if not (place and place.at_value and len(place.expectation.listed) > 1) or guide.repairing:
            return False
        if any((one.document, one.path) == (place.document_start, place.path) for one in self.decided()):
            return False
        text, first = bytes(guide.text), data.lstrip(BLANKS)[:1]
        if place.value_start is not None:
            heads = [text[: place.value_start]]
        elif first in (b"", b"]") and guide.fits([token]):
            return False
        else:
            heads = [text + data[: len(data) - len(data.lstrip(BLANKS))], text, text + b" "]
        values = {option_name(value): value for value in place.expectation.listed}
        for head in heads:
            texts = {name: head + as_json(value) for name, value in values.items()}
            texts = {
                name: whole.removesuffix(b'"')
                for name, whole in texts.items()
                if self._answer.can_write(whole)
            }
            if self._ask(_Question(place, texts), lambda name: self._ending(values[name])):
                return True
        return False

    def settle(self) -> None:
        """Act on the scores, once the scoring is done."""
        assert self.scoring
        scores, (place, texts), self.scoring = self.scoring.scores, self._question, None
        names = [name for name in texts if name in scores]
        best = max(names, key=scores.__getitem__)
        weights = {name: math.exp(scores[name] - scores[best]) if name in scores else 0.0 for name in texts}
        total = sum(weights.values())
        shares = {name: weight / total for name, weight in weights.items()}
        if place:
            self._made.append((texts[best], Decided(place.document_start, place.path, shares)))
            self._answer.rewrite(Rewrite(texts[best], ends_value=True))
            return
        self._made.append((b"", Decided(0, (), shares)))
        if self._job.decide and self._answer.can_write(texts[best]):
            self._answer.write_whole(texts[best])
        else:
            self._answer.begin()

    def _ask(self, question: _Question, ending: Callable[[str], tuple[int, Mask] | None]) -> bool:
        text, priors = (
            bytes(self._answer.guide.text),
            self._priors(question.place.path if question.place else ()),
        )

        def options() -> Iterator[Option]:
            for name, whole in question.texts.items():
                tokens = encode_bytes(self._vocabulary, whole[len(text) :])
                fits = len(self._output.tokens) + len(tokens) <= max(self._job.room, self._job.max_tokens)
                if whole.startswith(text) and fits and (tokens or ending(name)):
                    yield Option(name, tokens, ending(name), math.log(priors.get(name, 1)))

        if found := list(options()):
            words, exhaustive = self._vocabulary.mask_words, self._job.confidence
            self.scoring, self._question = (
                Scoring(found, self._output, words, exhaustive=exhaustive),
                question,
            )
        return bool(found)

    def _priors(self, path: Path) -> Mapping[str, float]:
        any_item = as_pointer(["*" if isinstance(step, int) else step for step in path])
        return self._job.priors.get(as_pointer(path)) or self._job.priors.get(any_item, {})

    def _ending(self, value: object) -> tuple[int, Mask] | None:
        vocabulary = self._vocabulary
        if isinstance(value, str):
            return single_bytes(vocabulary)[ord('"')], closing_a_string(vocabulary)
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return (single_bytes(vocabulary)[ord(",")], ending_a_number(vocabulary)) if is_number else None
