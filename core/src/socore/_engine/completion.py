"""A generated reply: its thinking, if there is any, and then its answer."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve

from socore._config import EngineArgs
from socore._constraints.decoding.bitmask import Mask, has
from socore._engine.answer import Answer
from socore._engine.decisions.decider import Decider
from socore._engine.decisions.scoring import Scoring
from socore._engine.drafts.drafter import Drafter
from socore._engine.drafts.precedents import Precedents
from socore._engine.draws import Draws, afresh
from socore._engine.guided import GuidedAnswer
from socore._engine.meaning.confidence import ALTERNATIVES
from socore._engine.meaning.faithful import FaithfulAnswer
from socore._engine.meaning.quoting import QuotingAnswer
from socore._engine.messages import Delta, Finished, Job, Token
from socore._engine.thought import Thought
from socore._engine.writer import Allowance, Commit, Draft, Writer
from socore._plugins.runner import Draw, Pick
from socore._plugins.vocabulary import Vocabulary


class Completion(Writer):
    def __init__(self, job: Job, vocabulary: Vocabulary, args: EngineArgs, precedents: Precedents) -> None:
        super().__init__()
        self._job = job
        self._vocabulary = vocabulary
        self._args = args
        self._precedents = precedents
        self._thought = job.thinking and Thought(job, job.thinking, vocabulary)
        self._undecided: list[Token] = []  # which may yet turn out to be the answer
        self._reasoning_tokens = 0
        self._dead_rows: list[int] = []
        self._draws = Draws(job)
        self._drawn: list[Draw] = []
        self._drafter: Drafter | None = None
        self._decider: Decider | None = None
        # While the model thinks, an empty answer stands in to apply the request's own masks.
        self._answer = Answer(job, vocabulary, self.output)
        if self._thought:
            self._think(self._thought, None)
        else:
            self._begin_answer()
        self._conclude()

    @property
    def masked(self) -> bool:
        return self._answer.masked and not self._scoring

    def draft(self, allowance: Allowance) -> Draft:
        if self._scoring:
            return self._scoring.draft(allowance.rows)
        rows = min(allowance.rows, self._job.max_tokens - len(self.output.tokens) - 1)
        guided = self._answer if isinstance(self._answer, GuidedAnswer) else None
        if rows < 1 or not self._args.enable_speculation or not self._answer.can_draft:
            return Draft()
        if self._drafter is None:
            before = [*self._job.prompt, *self.output.tokens[: self._reasoning_tokens]]
            job, precedents = self._job, self._precedents
            if self._open_thought:
                job, precedents = evolve(job, prediction=""), Precedents()
            self._drafter = Drafter(job, before, self._vocabulary, guided, precedents)
        thought = self._open_thought
        text = thought.text if thought else self._answer.transcript.text
        return self._drafter.draft(text, evolve(allowance, rows=rows))

    def masks(self, draft: Draft) -> Mask:
        masks = np.empty((len(draft.stops), self._vocabulary.mask_words), np.int32)
        self._answer.fill_masks(draft, masks)
        self._dead_rows = [index for index, row in enumerate(masks) if not row.any()]
        masks[self._dead_rows, 0] = 1  # a runner needs something to pick
        return masks

    def draws(self, draft: Draft) -> list[Draw]:
        if self._scoring:
            return self._scoring.draws(draft)
        self._drawn = self._draws.along(self.output.tokens, draft, self._answer.attempt)
        if not isinstance(answer := self._answer, FaithfulAnswer):
            return self._drawn
        rows = zip(self._drawn, draft.stops, strict=True)
        return [
            evolve(draw, logprobs=ALTERNATIVES if answer.rates(draft.tokens[:stop]) else None)
            for draw, stop in rows
        ]

    def commit(self, draft: Draft, picks: Sequence[Pick]) -> Commit:
        if not (self._decider and (scoring := self._scoring)):
            yield from self._write(draft, picks)
            return
        yield from scoring.commit(draft, picks)
        if scoring.done:
            self._decider.settle()
            self._conclude()

    def _write(self, draft: Draft, picks: Sequence[Pick]) -> Commit:
        tokens, start = self.output.tokens, len(self.output.tokens)
        answer, attempt = self._answer, self._answer.attempt
        dead_rows, self._dead_rows = self._dead_rows, []
        if start == self._job.max_tokens:
            answer.steer()
            self._end()
            return
        reported: Mapping[int, Pick] = {}
        if answer.grammar_masks is not None and self._job.sampling.logprobs is not None:
            # The log-probabilities that a caller gets are those under the constraint.
            reported = yield {
                row: (mask, evolve(self._drawn[row], token=pick.token))
                for row, (mask, pick) in enumerate(zip(answer.grammar_masks, picks, strict=False))
                if has(mask, pick.token)
            }
        for row, (stop, free) in enumerate(zip(draft.stops, picks, strict=True)):
            on_course = self._answer is answer and answer.attempt == attempt and not answer.errand
            if self.outcome or not on_course or tokens[start:] != list(draft.tokens[:stop]):
                return
            token = _token(reported.get(row, free), free)
            if row in dead_rows:
                answer.dead_end()
            elif thought := self._open_thought:
                self._think(thought, token)
            elif self._decider and self._decider.intercepts(token.id):
                return
            elif (mask := answer.offer(token, row)) is not None:
                again = yield {row: (mask, afresh(self._drawn[row]))}
                token = _token(again[row], free)
                answer.add(token)
            if self._drafter and row < len(draft.kinds):
                self._drafter.learn(draft.kinds[row], token.id == draft.tokens[stop])
            self._conclude()

    @property
    def has_errand(self) -> bool:
        return self._answer.errand is not None

    def run_errand(self) -> None:
        answer = self._answer
        while errand := answer.errand:
            answer.errand = None
            errand()
        self._conclude()

    def abandon(self) -> None:
        self._answer.abandoned.set()

    def release(self) -> Delta | None:
        final = self.outcome is not None
        if final:
            self._precedents.add(bytes(self._answer.transcript.text))
        if not (final or self._job.stream):
            return None
        reasoning = self._thought.release(final) if self._thought else ""
        text, tokens = self._answer.release(final)
        return Delta(text=text, reasoning=reasoning, tokens=tuple(tokens)) if reasoning or tokens else None

    @property
    def _scoring(self) -> Scoring | None:
        return self._decider.scoring if self._decider else None

    @property
    def _open_thought(self) -> Thought | None:
        return self._thought if self._thought and not self._thought.closed else None

    def _think(self, thought: Thought, token: Token | None) -> None:
        tokens = self.output.tokens
        ends = token and (token.id in self._vocabulary.end_ids or token.id in self._job.stop_token_ids)
        if token and not thought.opened:
            self._undecided.append(token)
        if token and not ends:
            tokens += thought.add(token.id)
        if not thought.closed and thought.opened and (ends or thought.spent(len(tokens))):
            tokens += thought.close()
        del tokens[self._job.max_tokens :]
        if thought.closed:
            self._begin_answer()
        elif not thought.opened and (ends or thought.skipped or len(tokens) == self._job.max_tokens):
            self._thought = None
            self.output.rewind(0)
            self._begin_answer()
            for early in self._undecided:
                if not self._answer.ended:
                    self._answer.add(early)

    def _begin_answer(self) -> None:
        job, output = self._job, self.output
        self._reasoning_tokens = len(output.tokens)
        self._drafter = None
        if job.constraint:
            repairs = self._args.structured_outputs_config.max_repairs
            kind = QuotingAnswer if job.source else FaithfulAnswer
            self._answer = answer = kind(job, self._vocabulary, output, job.constraint, repairs)
            if job.decide or job.confidence:
                self._decider = Decider(job, answer, output, self._vocabulary)
            (self._decider or answer).begin()
        else:
            self._answer = Answer(job, self._vocabulary, output)

    def _conclude(self) -> None:
        answer = self._answer
        if self._scoring or answer.errand:
            return
        if answer.ended or (len(self.output.tokens) == self._job.max_tokens and not answer.steers):
            self._end()

    def _end(self) -> None:
        answer, count = self._answer, len(self.output.tokens)
        decided = self._decider.decided() if self._decider else []
        self.outcome = Finished(
            reason="stop" if answer.ended else "length",
            stop=answer.stop if answer.ended and not answer.ended_by_token else None,
            completion_tokens=min(count + answer.ended_by_token, self._job.max_tokens),
            reasoning_tokens=count if self._open_thought else self._reasoning_tokens,
            repairs=answer.repairs,
            predicted=self._drafter.predicted if self._drafter else (0, 0),
            steered=answer.steered,
            unchecked=isinstance(answer, GuidedAnswer) and answer.guide.unchecked,
            documents=answer.conclude(decided) if isinstance(answer, FaithfulAnswer) else (),
        )


def _token(pick: Pick, free: Pick) -> Token:
    """`free` is the row's first draw, which no grammar has masked."""
    if pick.token != free.token:
        free = Pick(pick.token, dict(free.top).get(pick.token, -math.inf), free.top)
    return Token(pick.token, pick.logprob, pick.top, free)
