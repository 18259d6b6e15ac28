"""An answer under a constraint: masks, forced tokens, repairs and the way to a timely end."""

from collections.abc import Iterator
from itertools import islice, takewhile

from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.inspector import Fault
from socore._constraints.decoding.prepared import Prepared, encode_bytes
from socore._constraints.decoding.repair.variants import shared_length
from socore._engine.answer import Answer
from socore._engine.messages import Job, Token
from socore._engine.steering import Steering
from socore._engine.whitespace import breaks_are_layout, limit_blank_tokens
from socore._engine.writer import Draft, OutputTokens
from socore._errors import GenerationError
from socore._plugins.vocabulary import Vocabulary

_DEAD_ENDS_PER_REPAIR = 8


class GuidedAnswer(Answer):
    """Between steps, the guide, the transcript and the output hold the same tokens."""

    def __init__(
        self, job: Job, vocabulary: Vocabulary, output: OutputTokens, prepared: Prepared, max_repairs: int
    ) -> None:
        super().__init__(job, vocabulary, output)
        self.guide = Guide(prepared, vocabulary)
        self._prepared = prepared
        self._max_repairs = max_repairs
        self._take_prefill()
        self._base = len(output.tokens) - len(self.guide.tokens)
        self._budget = job.max_tokens - self._base
        self._ends_only = pack(vocabulary.end_ids, vocabulary.mask_words)
        self._fault: Fault | None = None
        self._limits_blanks = breaks_are_layout(prepared.constraint)
        self._steering = Steering(
            prepared, self._budget, self._allowed, len(self.guide.tokens), self.abandoned
        )
        self._dead_ends = 0

    def begin(self) -> None:
        self._force()

    @property
    def masked(self) -> bool:
        return True

    @property
    def steers(self) -> bool:
        return self._job.finish_within_budget

    @property
    def can_draft(self) -> bool:
        return self.guide.can_look_ahead

    def fill_masks(self, draft: Draft, masks: Mask) -> None:
        start = len(self.guide.tokens)
        if self.steers and start == self._budget:
            self._steering.conclude(self.guide.tokens)
        elif self.steers and self._job.stream:
            self._steering.secure(self.guide.tokens, self._settled())
        with self.guide.looking_ahead():
            for stop, row in zip(draft.stops, masks, strict=True):
                for token in draft.tokens[len(self.guide.tokens) - start : stop]:
                    self._check(self.guide.step(token), token)
                self.guide.fill_mask(row)
                if self._job.sampling.logprobs is not None:  # Otherwise the key rules wait for a refusal.
                    self.guide.narrow(row)
                self._narrow(row, stop)
                if self._limits_blanks:
                    limit_blank_tokens(row, self.guide.tokens, self._vocabulary)

    def forced_tokens(self) -> Iterator[int]:
        """The tokens that follow with no need to ask the model. The rule never depends on load."""
        welcome = takewhile(self._is_welcome, self.guide.forced_tokens())
        return islice(welcome, max(0, self._budget - len(self.guide.tokens)))

    def add(self, token: Token) -> None:
        stopped = token.id in self._job.stop_token_ids and self.guide.complete()
        if stopped or token.id in self._vocabulary.end_ids:
            self.errand = self._finish
            return
        if self._take(token):
            self._force()

    def dead_end(self) -> None:
        if self._fault is None:
            super().dead_end()
        else:
            self.guide.drop_replacements()
            self._back_out(self._fault, len(self.guide.text))

    def steer(self) -> None:
        whole = self._steering.whole
        if whole is None:
            return
        kept = shared_length(self.guide.tokens, whole)
        self._rewind(kept)
        self.guide.forget_repairs()
        self._stops = []
        for token in whole[kept:]:
            self._check(self.guide.advance(token), token)
            self._append(self._certain(token), self._vocabulary.tokens[token])
        self.ended = self.steered = True

    def _take_prefill(self) -> None:
        """Go on from the job's prefill if it begins a valid answer. It counts as released."""
        tokens = encode_bytes(self._vocabulary, self._job.prefill.encode())
        if not all(self.guide.advance(token) and not self.guide.at_fault for token in tokens):
            self.guide = Guide(self._prepared, self._vocabulary)
        for token in self.guide.tokens:
            self.transcript.append(Token(token), self._vocabulary.tokens[token])
        self.transcript.release(len(self.transcript.text))

    def _is_welcome(self, token: int) -> bool:
        """Whether the request's own settings let a token be written without a draw."""
        allowed = self._allowed is None or has(self._allowed, token)
        return allowed and self._job.sampling.logit_bias.get(token, 0) >= 0

    def _certain(self, token: int) -> Token:
        return Token.certain(token, self._job.sampling.logprobs)

    def _narrow(self, row: Mask, ahead: int) -> None:
        complete = has(row, self._vocabulary.end_ids[0])
        if complete:
            row |= self._enders
        grammatical = row.copy()
        self._limit(row, ahead)
        if self._job.ignore_eos:
            row &= ~self._ends_only
        if not complete:
            # Where the text is incomplete, a stop token is only text.
            row |= grammatical & self._enders & (-1 if self._allowed is None else self._allowed)
        elif not row.any():
            row |= self._ends_only

    def _force(self) -> None:
        for token in list(self.forced_tokens()):
            if not self.guide.advance(token):  # a repair has excluded it
                break
            self._output.forced += 1
            if not self._keep(self._certain(token)):
                return
        if self._is_over():
            self.errand = self._finish

    def _is_over(self) -> bool:
        return self.guide.exhausted() or (len(self.guide.tokens) == self._budget and self._nothing_left())

    def _nothing_left(self) -> bool:
        row = self._ends_only.copy()
        self.guide.fill_mask(row)
        return bool(row.any() and not (row & ~self._ends_only).any())

    def _take(self, token: Token) -> bool:
        self._check(self.guide.advance(token.id), token.id)
        return self._keep(token)

    def _keep(self, token: Token) -> bool:
        """Record a token that the guide has taken. False if the answer does not simply go on from it."""
        if self.guide.at_fault:
            self.errand = self._diagnose
            return False
        self._append(token, self._vocabulary.tokens[token.id])
        return not self.ended

    def _diagnose(self) -> None:
        if fault := self.guide.fault:
            self._repair(fault)

    def _finish(self) -> None:
        if fault := self.guide.finish():
            self._repair(fault)
        else:
            self.ended = self.ended_by_token = True

    def _repair(self, fault: Fault) -> None:
        if self.repairs == self._max_repairs:
            raise self._give_up(fault)
        self.repairs += 1
        self._fault = fault
        self.guide.apply_fault(fault)
        self._back_out(fault, fault.start)

    def _back_out(self, fault: Fault, length: int) -> None:
        """Go back to `length` bytes, or further if exclusions leave no way on from there."""
        self.attempt += 1
        self._dead_ends += 1
        released = self.transcript.offset(self.transcript.released)
        stuck = self._dead_ends > (self.repairs + 1) * _DEAD_ENDS_PER_REPAIR
        if stuck or length < released or not self.guide.retreat(released):
            raise self._give_up(fault)
        self._rewind(min(self.guide.tokens_before(length), len(self.transcript.tokens)))

    def _rewind(self, count: int) -> None:
        self.guide.rewind(count)
        self.transcript.rewind(count)
        self._output.rewind(self._base + count)
        self._steering.rewind(count)

    def _give_up(self, fault: Fault) -> GenerationError:
        return GenerationError(
            f"The model's reply still broke `{fault.keyword}` at {fault.pointer or 'the root'} "
            f"after {self.repairs} repairs: {fault.message}",
            pointer=fault.pointer,
        )

    def _check(self, accepted: bool, token: int) -> None:
        if not accepted:
            raise GenerationError(
                f"Backend {self._prepared.backend} allowed token {token} and then refused it.",
                code="backend_failed",
            )

    def _could_end_at(self, length: int) -> bool:
        return self.guide.could_end_at(length)

    def _settled(self) -> int:
        return self.guide.tokens_before(self.guide.settled)

    def _lasting(self) -> int:
        return min(self._settled(), self._steering.kept) if self.steers else self._settled()
