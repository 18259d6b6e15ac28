"""An answer under a constraint: it asks the policies about each token, and carries out their actions."""

from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from operator import methodcaller
from typing import assert_never

from attrs import evolve

from socore._constraints.decoding.bitmask import has
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.json_place import JsonPlace
from socore._constraints.decoding.prepared import Prepared, encode_bytes
from socore._constraints.decoding.repair.variants import shared_length
from socore._engine.messages import Finished, Job, Token
from socore._engine.reply import actions
from socore._engine.reply.actions import EXACT, Action, Actions, Background, Change
from socore._engine.reply.answer import Answer, Redraw, Sample, Waits
from socore._engine.reply.buffer import ReplyBuffer
from socore._engine.reply.finalize.report import Decision, finalize
from socore._engine.reply.limits import TokenLimits
from socore._engine.reply.masks import StepMasks, backend_failed
from socore._engine.reply.overrides import is_refused, refusal
from socore._engine.reply.policies.order import policies_for
from socore._engine.reply.policies.policy import Policy, Sampled, earliest_hold
from socore._engine.reply.policies.repair import Repair
from socore._engine.reply.scoring import Scoring
from socore._engine.reply.view import ReplyView


class ConstrainedAnswer(Answer):
    """Each token is first drawn with no mask. One that the grammar refuses is drawn again under the mask,
    which gives each allowed token the chance that the mask alone would have given it.
    """

    def __init__(
        self, job: Job, prepared: Prepared, limits: TokenLimits, preceding: int, max_repairs: int
    ) -> None:
        self.guide = _guide_after_prefill(job, prepared)
        super().__init__(job, ReplyBuffer(self.guide, preceding, job.max_tokens))
        self.reply = ReplyView(job, prepared, self.guide, self.buffer, limits)
        self.forced = 0
        """How many tokens were written with no row of logits."""
        self._vocabulary = prepared.vocabulary
        self._repair = Repair(self.reply, max_repairs)
        self._policies = policies_for(self.reply, self._repair)
        self.masks = StepMasks(self.reply, self.buffer, self._policies)
        self._sampled: Sampled | None = None  # while its row of logits still follows the text
        self._steered = False

    def write(self) -> Waits[None]:
        yield from self._ask(methodcaller("on_start"))
        if not self.ended:
            yield from self._force()
        while not self.ended:
            if self.buffer.is_full:
                yield from self._ask(methodcaller("on_limit"))
                return
            self._sampled = sampled = self.masks.judge(*(yield Sample()))
            if (yield from self._ask(methodcaller("on_sample", sampled))):
                continue
            mask = self.masks.narrowed(sampled.mask)
            yield from self._accept(sampled.token if has(mask, sampled.token.id) else (yield Redraw(mask)))

    def forced_tokens(self) -> Iterator[int]:
        """The tokens that follow with no need to ask the model. The rule never depends on load."""
        allowed = takewhile(self.reply.limits.may_force, self.guide.forced_tokens())
        tokens: Iterator[int] = islice(allowed, max(0, self.buffer.capacity - len(self.guide.tokens)))
        for policy in self._policies:
            tokens = policy.limit_forced(tokens)
        return tokens

    def outcome(self) -> Finished:
        finished = super().outcome()
        edits, documents = finalize(self.reply, complete=self.ended, steered=self._steered)
        before = len(self.buffer.tokens)
        for edit in edits:
            self.buffer.splice(edit, self._vocabulary, self._job.sampling.logprobs)
        count = finished.completion_tokens + len(self.buffer.tokens) - before
        return evolve(
            finished,
            completion_tokens=min(count, self._job.max_tokens),
            repairs=self._repair.count,
            steered=self._steered,
            unchecked=self.guide.unchecked,
            documents=documents,
        )

    def _hold(self) -> int:
        return self.reply.token_start(earliest_hold(self._policies))

    def _ask(self, hook: Callable[[Policy], Actions[None]]) -> Waits[bool]:
        """Carry out the actions of the first policy that has any. False if none has."""
        for policy in self._policies:
            steps = hook(policy)
            if (action := next(steps, None)) is None:
                continue
            wrote = False
            while True:
                result = yield from self._carry_out(action)
                if isinstance(action, actions.Replace | actions.Finish):
                    wrote = bool(result and isinstance(action, actions.Replace) and action.tokens)
                try:
                    action = steps.send(result)
                except StopIteration:
                    break
            self.buffer.discard_lookahead()
            if wrote:
                yield from self._force()
            return True
        return False

    def _carry_out(self, action: Action) -> Waits[object]:
        """Return what the policy is sent."""
        buffer, sampled, self._sampled = self.buffer, self._sampled, None
        if not isinstance(action, actions.Peek):
            buffer.discard_lookahead()
        match action:
            case actions.Resample(change, mask):
                self._record(change)
                if sampled:
                    redraw = Redraw(self.masks.narrowed(sampled.mask) if mask is None else mask)
                    yield from self._accept((yield redraw))
            case actions.Replace(count, tokens, change):
                if count < len(buffer.tokens):
                    buffer.rollback(count)
                elif not tokens:
                    self._sampled = sampled
                self._record(change)
                for token in tokens:
                    if not (yield from self._append(token)):
                        return False
                return True
            case actions.Retreat(length, change):
                most = len(buffer.tokens) - self.guide.at_fault
                if length < self.reply.released or not self.guide.retreat(self.reply.released):
                    return False
                buffer.rollback(min(self.guide.tokens_before(length), most))
                self._record(change)
                return True
            case actions.Finish(change):
                self._record(change)
                yield from self._finish()
            case actions.ForceEnding(ids, changes):
                buffer.rollback(shared_length(self.guide.tokens, ids))
                self.guide.forget_repairs()
                for token in self.reply.certain(ids[len(buffer.tokens) :]):
                    self._write(token)
                    self.reply.note_document(self.guide.json_place())
                self.ended = self._steered = True
                for change in changes():
                    self._record(change)
            case actions.Peek(token):
                buffer.lookahead.append(token.id)
                return (yield Sample())[0]
            case actions.Score(options, exhaustive):
                yield (
                    scoring := Scoring(options, buffer, self._vocabulary.mask_words, exhaustive=exhaustive)
                )
                return scoring.scores
            case Background():
                yield action
            case _:
                assert_never(action)
        return None

    def _record(self, change: Change) -> None:
        if change is EXACT:
            return
        if is_refused(change, self._job.on_override, omitted=change.omit_from is not None):
            raise refusal(change)
        if self._job.on_override == "omit" and change.omit_from is None:
            change = change._replace(omit_from=change.document)
        self.buffer.note(change, len(self.buffer.text))

    def _accept(self, token: Token) -> Waits[None]:
        """Take a sampled token that the grammar allows."""
        stopped = token.id in self._job.stop_token_ids and self.guide.complete()
        if stopped or token.id in self._vocabulary.end_ids:
            yield from self._finish()
        elif (yield from self._append(token)):
            yield from self._force()

    def _force(self) -> Waits[None]:
        for token in self.reply.certain(list(self.forced_tokens())):
            before = self.guide.json_place()
            if not self.buffer.append(token, self._vocabulary.tokens[token.id]):
                break  # A repair, or the rules for keys, have excluded it.
            self.forced += 1
            if not (yield from self._inspect(before)):
                return
        if self._is_over():
            yield from self._finish()

    def _append(self, token: Token) -> Waits[bool]:
        """False if the answer does not simply go on from this token."""
        before = self.guide.json_place()
        self._write(token)
        return (yield from self._inspect(before))

    def _inspect(self, before: JsonPlace | None) -> Waits[bool]:
        """Look at the token that was just written at `before`."""
        self._sampled = None
        self.reply.note_document(self.guide.json_place())
        for start, stop in () if self.guide.at_fault or self._is_decided else self._stops.completed():
            if self.guide.could_end_at(start):
                self._end_at_stop(start, stop)
                return False
        return not (yield from self._ask(methodcaller("on_token", before)))

    def _write(self, token: Token) -> None:
        if not self.buffer.append(token, self._vocabulary.tokens[token.id]):
            raise backend_failed(self.reply.prepared, token.id)

    @property
    def _is_decided(self) -> bool:
        """A stop string must not turn the option that was decided on into a shorter one."""
        return self._job.decide and any(not one.path for one in self.reply.notes(Decision))

    def _is_over(self) -> bool:
        if self.buffer.is_full:
            return self.guide.exhausted() or self.guide.allows_only_the_end()
        was_sampled = self.buffer.tokens and self.buffer.tokens[-1].unmasked
        return self.guide.exhausted() and not (
            was_sampled and any(policy.awaits_next_token() for policy in self._policies)
        )

    def _finish(self) -> Waits[None]:
        self._sampled = None
        yield Background()
        if not (yield from self._ask(methodcaller("on_finish"))):
            self._end_by_token()


def _guide_after_prefill(job: Job, prepared: Prepared) -> Guide:
    """Go on from the job's prefill if it begins a valid answer."""
    guide, tokens = Guide(prepared), encode_bytes(prepared.vocabulary, job.prefill.encode())
    fits = all(guide.advance(token) and not guide.at_fault for token in tokens)
    return guide if fits else Guide(prepared)
