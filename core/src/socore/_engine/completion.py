"""A generated reply: its thinking, if there is any, and then its answer, fed from the step loop."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve

from socore._config import EngineArgs
from socore._constraints.decoding.bitmask import Mask, has
from socore._constraints.decoding.token_text import TokenText
from socore._engine.draws import afresh, draws_along
from socore._engine.messages import Delta, Finished, Job, Token
from socore._engine.reply.actions import Background
from socore._engine.reply.answer import Answer, FreeAnswer, Redraw, Sample, Wait, Waits
from socore._engine.reply.buffer import ReplyBuffer
from socore._engine.reply.constrained import ConstrainedAnswer
from socore._engine.reply.finalize.confidence import ALTERNATIVES
from socore._engine.reply.limits import TokenLimits, no_token_allowed
from socore._engine.reply.scoring import Scoring
from socore._engine.reply.thought import Thought
from socore._engine.speculation.drafter import Drafter
from socore._engine.speculation.precedents import Precedents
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
        self._limits = TokenLimits(job, vocabulary)
        self._thought = job.thinking and Thought(job, job.thinking, vocabulary)
        self._answer: Answer | None = None
        self._writing: Waits[None] | None = None
        self._wait: Wait | None = Sample()
        self._dead_rows: list[int] = []
        self._drawn: list[Draw] = []
        self._drafter: Drafter | None = None
        if self._thought:
            self._after_thinking(self._thought)
        else:
            self._begin_answer()

    @property
    def tokens(self) -> list[int]:
        return (self._thought.tokens if self._thought else []) + (
            self._answer.buffer.generated if self._answer else []
        )

    @property
    def lookahead(self) -> int:
        return len(self._answer.buffer.lookahead) if self._answer else 0

    @property
    def forced(self) -> int:
        return self._constrained.forced if self._constrained else 0

    @property
    def masked(self) -> bool:
        masked = self._constrained is not None or self._limits.need_mask(self._position)
        return masked and not isinstance(self._wait, Scoring)

    def draft(self, allowance: Allowance) -> Draft:
        if isinstance(self._wait, Scoring):
            return self._wait.draft(allowance.rows)
        rows, constrained = min(allowance.rows, self._job.max_tokens - self._position - 1), self._constrained
        can_draft = constrained is None or constrained.guide.can_look_ahead
        if rows < 1 or not self._args.enable_speculation or not can_draft:
            return Draft()
        thought, answer = self._thought, self._answer
        if self._drafter is None:
            before = [*self._job.prompt, *(thought.tokens if thought and answer else ())]
            job = self._job if answer else evolve(self._job, prediction="")
            precedents = self._precedents if answer else Precedents()
            self._drafter = Drafter(job, before, self._vocabulary, constrained, precedents)
        text = answer.buffer.text if answer else thought.text if thought else b""
        return self._drafter.draft(
            text, evolve(allowance, rows=rows), answer.buffer.lookahead if answer else ()
        )

    def masks(self, draft: Draft) -> Mask:
        masks = np.full((len(draft.stops), self._vocabulary.mask_words), -1, np.int32)
        if self._constrained:
            self._constrained.masks.fill(draft, masks)
        else:
            for stop, row in zip(draft.stops, masks, strict=True):
                self._limits.apply(row, self._position + stop)
        self._dead_rows = [index for index, row in enumerate(masks) if not row.any()]
        masks[self._dead_rows, 0] = 1  # a runner needs something to pick
        return masks

    def draws(self, draft: Draft) -> list[Draw]:
        if isinstance(self._wait, Scoring):
            return self._wait.draws(draft)
        self._drawn = list(draws_along(self._job, self.tokens, draft, self._attempt))
        if (answer := self._constrained) is None:
            return self._drawn
        return [
            evolve(
                draw, logprobs=ALTERNATIVES if answer.masks.needs_top_logprobs(draft.tokens[:stop]) else None
            )
            for draw, stop in zip(self._drawn, draft.stops, strict=True)
        ]

    def commit(self, draft: Draft, picks: Sequence[Pick]) -> Commit:
        if isinstance(scoring := self._wait, Scoring):
            yield from scoring.commit(draft, picks)
            if scoring.done:
                self._resume(None)
            return
        answer, attempt, start = self._answer, self._attempt, self._position
        peeking = bool(self.lookahead)
        dead_rows, self._dead_rows = self._dead_rows, []
        reported: Mapping[int, Pick] = {}
        if self._constrained and self._job.sampling.logprobs is not None:
            # The log-probabilities that a caller gets are those under the constraint.
            reported = yield {
                row: (mask, evolve(self._drawn[row], token=pick.token))
                for row, (mask, pick) in enumerate(zip(self._constrained.masks.grammar, picks, strict=False))
                if has(mask, pick.token)
            }
        for row, (stop, free) in enumerate(zip(draft.stops, picks, strict=True)):
            on_course = self._answer is answer and self._attempt == attempt and isinstance(self._wait, Sample)
            if not on_course or (
                row and (bool(self.lookahead) != peeking or self.tokens[start:] != list(draft.tokens[:stop]))
            ):
                return
            if row in dead_rows and not self._constrained:
                raise no_token_allowed()
            self._feed(token := _token(reported.get(row, free), free), row)
            while isinstance(redraw := self._wait, Redraw):
                again = yield {row: (redraw.mask, afresh(self._drawn[row]))}
                self._resume(token := _token(again[row], free))
            if self._drafter and row < len(draft.kinds) and not isinstance(self._wait, Scoring):
                self._drafter.learn(draft.kinds[row], token.id == draft.tokens[stop])

    @property
    def needs_background_work(self) -> bool:
        return isinstance(self._wait, Background)

    def work_in_background(self) -> None:
        while self.needs_background_work:
            self._resume(None)

    def abandon(self) -> None:
        if self._constrained:
            self._constrained.reply.abandoned.set()

    def release(self) -> Delta | None:
        final, answer = self.outcome is not None, self._answer
        if final and answer:
            self._precedents.add(bytes(answer.buffer.text))
        if not (final or self._job.stream):
            return None
        reasoning = self._thought.release(final) if self._thought else ""
        text, tokens = answer.release(final) if answer else ("", ())
        return Delta(text=text, reasoning=reasoning, tokens=tuple(tokens)) if reasoning or tokens else None

    @property
    def _constrained(self) -> ConstrainedAnswer | None:
        return self._answer if isinstance(self._answer, ConstrainedAnswer) else None

    @property
    def _position(self) -> int:
        return self._answer.buffer.position if self._answer else self._reasoning_tokens

    @property
    def _attempt(self) -> int:
        return self._answer.buffer.attempt if self._answer else 0

    @property
    def _reasoning_tokens(self) -> int:
        return len(self._thought.tokens) if self._thought else 0

    def _feed(self, token: Token, row: int) -> None:
        if self._thought and not self._answer:
            self._thought.add(token)
            self._after_thinking(self._thought)
        else:
            self._resume((token, row))

    def _after_thinking(self, thought: Thought) -> None:
        if thought.closed:
            self._begin_answer()
        elif thought.skipped:
            self._thought = None
            self._begin_answer()
            for token in thought.undecided:
                if not self.outcome:
                    self._feed(token, 0)
        elif len(thought.tokens) == self._job.max_tokens:
            self._end(Finished(reason="length", completion_tokens=len(thought.tokens)))

    def _begin_answer(self) -> None:
        job, preceding, self._drafter = self._job, self._reasoning_tokens, None
        if job.constraint:
            repairs = self._args.structured_outputs_config.max_repairs
            self._answer = ConstrainedAnswer(job, job.constraint, self._limits, preceding, repairs)
        else:
            self._answer = FreeAnswer(
                job, ReplyBuffer(TokenText(), preceding, job.max_tokens), self._vocabulary
            )
        self._writing = self._answer.write()
        self._resume(None)

    def _resume(self, value: object) -> None:
        """Give the answer what it waits for, and let it write until it waits again."""
        assert self._answer and self._writing
        try:
            self._wait = self._writing.send(value)
        except StopIteration:
            self._wait = None
        if self._wait is None:
            self._end(self._answer.outcome())

    def _end(self, finished: Finished) -> None:
        predicted, self._wait = self._drafter.predicted if self._drafter else (0, 0), None
        self.outcome = evolve(finished, reasoning_tokens=self._reasoning_tokens, predicted=predicted)


def _token(pick: Pick, free: Pick) -> Token:
    """`free` is the row's first draw, which no grammar has masked."""
    if pick.token != free.token:
        free = Pick(pick.token, dict(free.top).get(pick.token, -math.inf), free.top)
    return Token(pick.token, pick.logprob, pick.top, free)
