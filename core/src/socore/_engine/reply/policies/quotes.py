"""Keeps the values that have `x-quote` within the source.

The model writes such a value freely. One that the source lacks is left out if the schema allows. Only a value
that has to stay is written again, under a mask that follows the source.
"""

import json
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._constraints.decoding.checks.spans import as_json
from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.quotes.claims import Claim, is_named, place
from socore._constraints.decoding.quotes.masks import AnySpan, Listed, QuoteMask, read_open_string
from socore._constraints.decoding.quotes.matching import is_ambiguous, loss_at, may_match, value_at
from socore._constraints.decoding.quotes.source import Source
from socore._constraints.decoding.scanner import Cursor, Lexeme, State, leaves
from socore._engine.reply.actions import EXACT, Actions, Replace, Resample
from socore._engine.reply.coercion.forms import reading_forms
from socore._engine.reply.coercion.reader import with_confidence
from socore._engine.reply.finalize.quotes import (
    Staying,
    claim_of,
    may_leave_out,
    must_quote,
    no_quote,
    settle_all,
)
from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.policies.value_ends import closer
from socore._engine.reply.view import ReplyView

_LIKELY = math.log(0.1)
"""A quote with this log-probability is worth more than an empty field."""
_CERTAIN = math.log(0.8)
"""A quote with this log-probability gives way to no later one."""
_PLACES = 8


class _Masked(NamedTuple):
    """A value is being written again."""

    mask: QuoteMask


class _Unsettled(NamedTuple):
    """The text from `start` on may be edited when the reply is finished."""

    start: int


class Quotes(Policy):
    def __init__(self, reply: ReplyView, source: Source) -> None:
        super().__init__(reply)
        self._source = source
        self._tries: Counter[tuple[int, Path]] = Counter()  # It must outlive the rollbacks that it counts.

    def needs_top_logprobs(self, ahead: Sequence[int]) -> bool:
        """Of two values that claim the same words, the likelier stays."""
        now = self.reply.guide.json_place(b"".join(self.reply.vocabulary.tokens[token] for token in ahead))
        quoting = now is not None and now.at_value and now.expectation.quote
        return now is not None and quoting and may_leave_out(now.path, now.rules.expectation)

    def narrow(self, mask: Mask) -> Mask | None:
        if (quotes := self._mask) is None:
            return None
        within = mask & quotes.allowed(self.reply.text, self.reply.vocabulary)
        return within if within.any() else mask

    def hold(self) -> int | None:
        now, holds = self.reply.guide.json_place(), [one.start for one in self.reply.notes(_Unsettled)]
        if now and now.at_value and now.expectation.quote:
            holds.append(now.location.previous_end)
        return min(holds, default=None)

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        """If the token takes an optional string out of the source, take a likely one that keeps it in."""
        reply, token, pieces = self.reply, sampled.token, self.reply.vocabulary.tokens
        now = reply.guide.json_place()
        if sampled.refused and self._mask:  # The source, and not the model, says how this value goes on.
            yield Resample(EXACT)
            return
        if not (now and token.unmasked and now.cursor.state == State.IN_VALUE and now.expectation.quote):
            return
        if reply.job.on_override not in ("auto", "report") or self._mask or b'"' in pieces[token.id]:
            return
        written = reply.guide.text[now.cursor.opened :]

        def stays_in(other: int) -> bool:
            begun = read_open_string(written + pieces[other])[0]
            return bool(begun.strip()) and may_match(begun, self._source, now.expectation)

        if stays_in(token.id) or not may_leave_out(now.path, now.rules.expectation):
            return
        likely = (other for other, logprob in token.unmasked.top if logprob >= _LIKELY)
        quotes = (
            one for one in likely if b'"' not in pieces[one] and stays_in(one) and reply.guide.admits(one)
        )
        if (quote := next(quotes, None)) is not None and has(sampled.mask, quote):
            first = read_open_string(written + pieces[token.id])[0] + "..."
            override = Override(
                now.document_start, now.path, "The model's first choice is not in the source.", first
            )
            yield Resample(override, pack([quote], reply.vocabulary.mask_words))

    def on_token(self, before: JsonPlace | None) -> Actions[None]:
        reply, guide = self.reply, self.reply.guide
        if before is None and guide.root_rules:
            before = JsonPlace(Cursor(), None, guide.root_rules)
        for value in reply.finished_since(before) if before and before.rules.expectation.has_quotes else ():
            assert before
            if must_quote(value, guide.text, before.rules.expectation) and (
                yield from self._check_finished(before, value)
            ):
                return
        if (now := guide.json_place()) and now.cursor.state == State.IN_VALUE and now.expectation.quote:
            yield from self._check_begun(now)

    def on_finish(self) -> Actions[None]:
        settled = settle_all(self.reply, self._source)
        for start, each in settled.documents.items():
            for value in each.unsettled:
                within = JsonPlace(Cursor(start), None, self.reply.documents[start])
                yield from self._write_again(within, tuple(value.location.path()), value.start)
                return
        self.reply.note(settled)

    @property
    def _mask(self) -> QuoteMask | None:
        """That of the value which is being written again, until the text has passed it."""
        if (masked := self.reply.last_note(_Masked)) is None:
            return None
        guide, start = self.reply.guide, masked.mask.start
        inside = len(guide.text) <= start or ((now := guide.json_place()) and now.value_start == start)
        return masked.mask if inside else None

    def _check_begun(self, now: JsonPlace) -> Actions[None]:
        """Cut a string short as soon as the source cannot have it."""
        reply, start = self.reply, now.cursor.opened
        if self._mask or may_match(
            read_open_string(reply.guide.text[start:])[0], self._source, now.expectation
        ):
            return
        if not may_leave_out(now.path, now.rules.expectation):
            yield from self._write_again(now, now.path, start)
            return
        if now.container and now.path[-1] not in now.rules.expectation.at(now.path[:-1]).keys:
            return  # In a list or a map, the model alone says whether more follows, or it might never end.
        # It will be left out, so it need not be finished. Emptying it would teach the model to say nothing.
        for ending in (b'",', b'"' + closer(now)) if now.container else (b'"',):
            if reply.can_write(whole := reply.text + ending):
                yield reply.rewrite(whole, EXACT)
                return

    def _check_finished(self, before: JsonPlace, value: Lexeme) -> Actions[bool]:
        """Give a value the source's letters, and note whether it stays. True if that changed the text."""
        reply, root, document = self.reply, before.rules.expectation, before.document_start
        path, claim = tuple(value.location.path()), claim_of(reply, value, root, self._source)
        if not claim.spans and (yield from self._respell(document, value, root)):
            return True
        rivals, optional = self._rivals(document, claim), may_leave_out(path, root)
        if not optional:  # It may have the words of an optional value that a stream has sent.
            rivals = [other for other in rivals if not may_leave_out(tuple(other.path), root)]
        clashes = claim.spans and self._clashes([*rivals, claim]) > self._clashes(rivals)
        if not optional and (not claim.spans or (clashes and not self._tries[document, path])):
            yield from self._write_again(before, path, value.start)
            return True
        if optional and (clashes or not self._is_certain(claim, root)):
            reply.note(_Unsettled(value.location.previous_end), value.end)
        else:
            reply.note(Staying(document, claim._replace(strength=math.inf)), value.end)
        if (
            claim.spans
            and not reply.is_overridden(document, path)
            and (doubt := self._doubt(claim, root.at(path)))
        ):
            yield Replace(len(reply.tokens), (), Override(document, path, doubt, claim.written))
        return False

    def _respell(self, document: int, value: Lexeme, root: Expectation) -> Actions[bool]:
        reply, source, text = self.reply, self._source, self.reply.text
        claim = claim_of(reply, value, root, source, exact=False)
        if not claim.spans:
            return False
        span = place([*self._rivals(document, claim), claim], source)[-1].span
        own = as_json(value_at(span, claim.written, source, root.at(claim.path)))
        if can := reply.can_write(respelt := text[: value.start] + own + text[value.end :]):
            yield with_confidence(reply, reply.rewrite(respelt, EXACT), (), value.start, value.end)
        return can

    def _is_certain(self, claim: Claim, root: Expectation) -> bool:
        """Whether an optional value has so good a claim that a stream need not wait for the later ones."""
        if not claim.spans or self.reply.notes(_Unsettled) or self.reply.job.on_override == "omit":
            return False
        if claim.shares_words or any(
            is_named(claim.path, span, self._source) for span in claim.spans[:_PLACES]
        ):
            return True
        others = root.at(claim.path[:-1]).keys
        named = (is_named([key], span, self._source) for key in others for span in claim.spans[:_PLACES])
        return claim.strength >= _CERTAIN and not any(named)

    def _doubt(self, claim: Claim, expectation: Expectation) -> str | None:
        """Say what the model supplied for a number or a date that the source leaves open."""
        source, span = self._source, claim.spans[0]
        if source[span] == claim.written and "number" not in expectation.kinds:
            return None
        fitting = [each for each in source.values.at(*span) if reading_forms(each, expectation)]
        if len(fitting) > 1 and all(is_ambiguous(each, source) for each in claim.spans[:_PLACES]):
            return f"The source's {source[span]} has two readings, and this is the model's."
        return loss_at(span, claim.written, source, expectation)

    def _rivals(self, document: int, claim: Claim) -> list[Claim]:
        staying = self.reply.notes(Staying)
        return [other for start, other in staying if (start, other.record) == (document, claim.record)]

    def _clashes(self, claims: list[Claim]) -> int:
        return sum(one.shared for one in place(claims, self._source))

    def _write_again(self, within: JsonPlace, path: Path, start: int) -> Actions[None]:
        """Roll back to the value at `start`, and keep it within the words that no other value has."""
        reply, document, expectation = self.reply, within.document_start, within.rules.expectation.at(path)
        self._tries[document, path] += 1
        text, tries = reply.text, self._tries[document, path]
        kept = max(reply.token_start(start), reply.prefill)
        if tries > 2 or kept < reply.released:
            raise no_quote(path)
        leaf = next((one for one in leaves(text, document) if one.start == start), None)
        own = str(json.loads(text[start : leaf.end])) if leaf else read_open_string(text[start:])[0] + "..."
        reason = "The value is not in the source, or another field uses that span."
        yield Replace(reply.guide.tokens_before(kept), (), Override(document, path, reason, own))
        others = [] if expectation.shares_words else self._rivals(document, Claim(path, "", (), 0))
        far = self._source.far_from(f"{own} {reply.job.prompt_text.text}")
        for source in map(
            self._source.without, ([*far, *(one.span for one in place(others, self._source))], far)
        ):
            if expectation.free_text and tries == 1 and source.text.strip():
                reply.note(_Masked(AnySpan(text, start, source)))
                return
            if (listed := Listed(text, start, source, expectation)).values:
                reply.note(_Masked(listed))
                return
        raise no_quote(path, "Only an excerpt of so long a source was searched." if far else listed.bound)
