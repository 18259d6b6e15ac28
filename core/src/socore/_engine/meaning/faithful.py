"""An answer under a constraint that is drawn with no mask first, so that the model's own choice is known."""

import math
import weakref
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from attrs import evolve

from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._constraints.decoding.ending import shortest_ending
from socore._constraints.decoding.inspector import Fault
from socore._constraints.decoding.prepared import Prepared, encode_bytes
from socore._constraints.decoding.repair.variants import shared_length
from socore._engine.guided import GuidedAnswer
from socore._engine.meaning.conclusion import Conclusion, Decided
from socore._engine.meaning.confidence import span_confidence
from socore._engine.meaning.detour import Rewrite
from socore._engine.meaning.json_refusals import JsonRefusals
from socore._engine.meaning.overrides import Overrides
from socore._engine.meaning.quoted import Quoted
from socore._engine.meaning.text_refusals import TextRefusals, is_one_text
from socore._engine.meaning.token_sets import nothing
from socore._engine.messages import Document, Job, Token
from socore._engine.writer import Draft, OutputTokens
from socore._plugins.runner import Pick
from socore._plugins.vocabulary import Vocabulary

_MAX_OVERRUN = 16
"""The tokens that a value may run on for, once the model has tried to end it, before it is closed."""
_MAX_CLOSING = 32
"""In bytes. A value that lacks more than this is left to the model."""


class FaithfulAnswer(GuidedAnswer):
    """A token that the grammar takes is kept. A refused one is read for its meaning, and drawn again.

    Drawing again under the mask gives each allowed token the chance that the mask alone would have given it.
    On a detour the output runs ahead of the guide and the transcript.
    """

    def __init__(
        self, job: Job, vocabulary: Vocabulary, output: OutputTokens, prepared: Prepared, max_repairs: int
    ) -> None:
        super().__init__(job, vocabulary, output, prepared, max_repairs)
        guide = self.guide
        self._overrides = Overrides(job, guide)
        # A cycle would keep the whole request, matcher and all, until a full garbage collection.
        can_write = partial(FaithfulAnswer.can_write, weakref.proxy(self))
        self._json = JsonRefusals(guide, self._overrides, vocabulary, can_write, self._budget)
        one_text = is_one_text(prepared.constraint)
        self._text = TextRefusals(guide, self._overrides, prepared) if one_text else None
        # A token that the request pushes for, or has asked to ignore, says nothing of what the model meant.
        pushed = [token for token, bias in job.sampling.logit_bias.items() if bias > 0]
        self._meaningful = ~pack([*pushed, *vocabulary.end_ids * job.ignore_eos], vocabulary.mask_words)
        self._closing: Sequence[int] = ()
        self._last_was_forced = True

    @property
    def can_draft(self) -> bool:
        return super().can_draft and not self.on_detour and self._json.overrun() is None

    def fill_masks(self, draft: Draft, masks: Mask) -> None:
        super().fill_masks(draft, masks)
        self.grammar_masks = masks.copy()
        for stop, row, grammatical in zip(draft.stops, masks, self.grammar_masks, strict=True):
            telling = self._telling(b"".join(self._vocabulary.tokens[token] for token in draft.tokens[:stop]))
            row[:] = self._meaningful if telling is None else self._meaningful & telling
            self._limit(row, stop)
            row |= grammatical
        if self._json.overrun() == _MAX_OVERRUN:
            self._closing = self._shortest_closing()

    def rates(self, ahead: Sequence[int]) -> bool:
        """Whether the draw that follows these drafted tokens needs its alternatives."""
        return self._job.confidence

    def forced_tokens(self) -> Iterator[int]:
        """Stop short of any token that could hide the model's own value."""
        ahead, before = b"", None
        for token in super().forced_tokens():
            if not (self._text or self.guide.repairing):
                before = before or self.guide.json_place()
                ahead += self._vocabulary.tokens[token]
                after = self.guide.json_place(ahead)
                if (before and self._json.observes(before)) or (after and self._json.is_inside(after)):
                    return
                before = after
            yield token

    def offer(self, token: Token, row: int) -> Mask | None:
        assert self.grammar_masks is not None
        mask = self.grammar_masks[row]
        welcome = has(mask, token.id) and has(self._narrowed(mask), token.id) and self.guide.admits(token.id)
        if not welcome:
            mask = self._under_key_rules(mask)
        if not mask.any():
            self.dead_end()
        elif self._closing:
            closing, self._closing = self._closing, ()
            self._write([self._certain(each) for each in closing])
        elif self.on_detour or not (has(mask, token.id) or self._is_only_masked(token.id)):
            return (
                self._refused_in_text(self._text, token, mask) if self._text else self._refused(token, mask)
            )
        elif has(narrowed := mask if welcome else self._narrowed(mask), token.id):
            self.add(token)
        else:
            return narrowed
        return None

    def steer(self) -> None:
        own = bytes(self.guide.text)
        super().steer()
        if self.steered:
            self._overrides.record_ending(own)

    def write_whole(self, text: bytes) -> None:
        """Make `text` the answer, and end it there."""
        if all(self._take(self._certain(token)) for token in self._retokenized(text)[1]):
            self.errand = self._finish

    def conclude(self, decided: Sequence[Decided]) -> tuple[Document, ...]:
        """Make the last changes to the text, and describe its values."""
        conclusion = Conclusion(self._job, self._vocabulary, self.transcript, complete=self.ended)
        return conclusion.documents(self._overrides, self._quotes(), decided)

    def _quotes(self) -> Mapping[int, Quoted]:
        """For each document that has any, by its start."""
        return {}

    @property
    def on_detour(self) -> bool:
        return len(self._output.tokens) > self._base + len(self.guide.tokens)

    @property
    def _room(self) -> int:
        """How many more tokens a detour may take. The last place is kept for the reply."""
        return self._job.max_tokens - len(self._output.tokens) - 1

    def _telling(self, ahead: bytes) -> Mask | None:
        """The tokens to offer beside the grammar's, after the text `ahead`. None means all."""
        if self._text or self.on_detour or (self._job.call_triggers and not (self.guide.text or ahead)):
            return None
        place = self.guide.json_place(ahead)
        return self._json.telling(place) if place else nothing(self._vocabulary)

    def _under_key_rules(self, mask: Mask) -> Mask:
        narrowed = mask.copy()
        self.guide.narrow(narrowed)
        return narrowed | (mask & self._enders) if has(narrowed, self._vocabulary.end_ids[0]) else narrowed

    def _is_only_masked(self, token: int) -> bool:
        """Whether a repair, or the way in which a backend cuts text into tokens, is what bars the token."""
        ordinary = token not in self._vocabulary.special_ids
        return self.guide.repairing or (ordinary and self.guide.fits([token]))

    def _narrowed(self, mask: Mask) -> Mask:
        return (self._text or self._json).narrowed(mask)

    def _refused(self, token: Token, mask: Mask) -> Mask | None:
        place = self.guide.json_place()
        if place is None:
            return self._without_calls(token.id, mask)
        rewrite = self._json.refused(place, token, self._room)
        if self._json.detour:
            self._output.tokens.append(token.id)
            return None
        attempt, length = self.attempt, len(self.guide.text)
        self._leave_detour()
        if rewrite:
            self.rewrite(rewrite)
        in_place = (attempt, length) == (self.attempt, len(self.guide.text)) and not (
            self.ended or self.errand
        )
        return self._narrowed(mask) if in_place else None

    def _refused_in_text(self, refusals: TextRefusals, token: Token, mask: Mask) -> Mask | None:
        narrowed = refusals.refused(token.id, mask, self._room)
        if refusals.in_doubt:
            self._output.tokens.append(token.id)
        elif self.on_detour:
            self._leave_detour()
            self.errand = self._finish
        else:
            return narrowed
        return None

    def _without_calls(self, token: int, mask: Mask) -> Mask:
        """A model that begins with something other than a tool call means to answer."""
        vocabulary, triggers = self._vocabulary, self._job.call_triggers
        if self.guide.text or not triggers or vocabulary.tokens[token].isspace():
            return mask
        alike = (each for trigger in triggers for each in vocabulary.starting_with(trigger[:1]))
        calling = (
            each
            for each in (*alike, *self._prepared.special_ids)
            if any(
                vocabulary.tokens[each].startswith(one[: len(vocabulary.tokens[each])]) for one in triggers
            )
        )
        answering = mask & ~pack(calling, len(mask))
        return answering if answering.any() else mask

    def _leave_detour(self) -> None:
        if self.on_detour:
            self._output.rewind(self._base + len(self.guide.tokens))
            self.attempt += 1

    def _retokenized(self, text: bytes) -> tuple[int, list[int]]:
        """Return how many tokens may stay if the reply is to be `text`, and those that follow them."""
        count = self.guide.tokens_before(shared_length(self.guide.text, text))
        return count, encode_bytes(self._vocabulary, text[self.transcript.offset(count) :])

    def can_write(self, text: bytes, following: bytes = b"") -> bool:
        count, tokens = self._retokenized(text)
        within = self.transcript.released <= count <= self._budget - len(tokens)
        return within and all(map(self._is_welcome, tokens)) and self.guide.writable(text + following)

    def rewrite(self, rewrite: Rewrite) -> None:
        count, ids = self._retokenized(rewrite.text)
        tokens = [self._certain(each) for each in ids]
        if tokens and rewrite.tokens:
            own, base = [*self.transcript.tokens[count:], *rewrite.tokens], self.transcript.offset(count)
            support = span_confidence(own, self._vocabulary, rewrite.start - base, rewrite.end - base)
            tokens[-1] = evolve(tokens[-1], unmasked=Pick(ids[-1], math.log(support or math.ulp(0))))
        if count < len(self.guide.tokens):
            self._rewind(count)
            self.attempt += 1
        if rewrite.override:
            self._overrides.record(rewrite.override)
        if all(map(self._take, tokens)):
            self._json.rewritten(rewrite)
            if tokens:
                self._force()

    def _write(self, tokens: Sequence[Token]) -> None:
        if all(map(self._take, tokens)):
            self._force()

    def _shortest_closing(self) -> Sequence[int]:
        """The few tokens that close the unfinished value, if a few are enough."""
        guide, place = self.guide, self.guide.json_place()
        ending = (
            shortest_ending(self._prepared, self._vocabulary, guide.tokens, self._budget, self.abandoned)
            or ()
        )
        ahead = b""
        for count, token in enumerate(ending[: max(self._room, 0)], 1):
            ahead += self._vocabulary.tokens[token]
            after = guide.json_place(ahead)
            if len(ahead) > _MAX_CLOSING or not self._is_welcome(token):
                break
            if not (place and after and after.value_start == place.value_start):
                return ending[:count]
        return ()

    def _append(self, token: Token, data: bytes) -> None:
        super()._append(token, data)
        self._last_was_forced = token.unmasked is None
        self._overrides.note_document()

    def _is_over(self) -> bool:
        """A number that the grammar ends takes one more step, to see whether the model ends it too."""
        if not super()._is_over():
            return False
        if self._last_was_forced or len(self.guide.tokens) == self._budget:
            return True
        if self._text:
            return not self._text.may_go_on()
        place = self.guide.json_place()
        return not (place and self._json.observes(place))

    def _repair(self, fault: Fault) -> None:
        text = bytes(self.guide.text)
        super()._repair(fault)
        if fault.keyword != "whitespace":
            self._overrides.record_repair(fault, text)

    def _rewind(self, count: int) -> None:
        super()._rewind(count)
        self._overrides.rewind()
        (self._text or self._json).rewind()

    def _settled(self) -> int:
        place = self.guide.json_place()
        held = min(self._overrides.held(place), self._json.held(place) if place else len(self.guide.text))
        return min(super()._settled(), self.guide.tokens_before(held))
