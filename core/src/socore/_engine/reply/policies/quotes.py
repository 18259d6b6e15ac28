"""Keeps the values that have `x-quote` within the source.

The model writes such a value freely. One that the source lacks is left out if the schema allows. Only a value
that has to stay is written again, under a mask that follows the source.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.quotes.claims import Claim, place
from socore._constraints.decoding.quotes.masks import AnySpan, Listed, QuoteMask, read_open_string
from socore._constraints.decoding.quotes.matching import may_match
from socore._constraints.decoding.quotes.source import Source
from socore._constraints.decoding.scanner import Cursor, Kind, Lexeme, ScanError, State, scan
from socore._engine.reply.actions import EXACT, Actions, Replace, Resample
from socore._engine.reply.finalize.quotes import (
    claim_of,
    may_leave_out,
    must_quote,
    no_quote,
    settle_all,
)
from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.view import ReplyView

_LIKELY = math.log(0.1)
"""A quote with this log-probability is worth more than an empty field."""


class _Masked(NamedTuple):
    """A value is being written again."""

    mask: QuoteMask


class _Staying(NamedTuple):
    """A finished value that cannot be left out."""

    document: int
    claim: Claim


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
        if not (now and token.unmasked and now.cursor.state == State.IN_VALUE and now.expectation.quote):
            return
        if reply.job.on_override != "report" or self._mask or b'"' in pieces[token.id]:
            return
        written = reply.guide.text[now.cursor.opened :]

        def stays_in(other: int) -> bool:
            begun = read_open_string(written + pieces[other])[0]
            return bool(begun.strip()) and may_match(begun, self._source)

        if stays_in(token.id) or not may_leave_out(now.path, now.rules.expectation):
            return
        likely = (other for other, logprob in token.unmasked.top if logprob >= _LIKELY)
        quotes = (
            one for one in likely if b'"' not in pieces[one] and stays_in(one) and reply.guide.admits(one)
        )
        if (quote := next(quotes, None)) is not None and has(sampled.mask, quote):
            override = Override(now.document_start, now.path, "the model's first choice was no quote")
            yield Resample(override, pack([quote], reply.vocabulary.mask_words))

    def on_token(self, before: JsonPlace | None) -> Actions[None]:
        guide, finished = self.reply.guide, list[Lexeme]()
        if before is None and guide.root_rules:
            before = JsonPlace(Cursor(), None, guide.root_rules)
        if before and before.rules.expectation.has_quotes:
            with suppress(ScanError):
                finished += (value for value in scan(guide.text, before.cursor) if value.kind is Kind.VALUE)
            for value in finished:
                if not self._may_stay(before, value):
                    yield from self._write_again(before, tuple(value.location.path()), value.start)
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
        if self._mask or may_match(read_open_string(reply.guide.text[start:])[0], self._source):
            return
        if not may_leave_out(now.path, now.rules.expectation):
            yield from self._write_again(now, now.path, start)
            return
        # It will be left out, so it need not be finished. Emptying it would teach the model to say nothing.
        for ending in (b'",', b'"}') if now.container and now.container.is_object else ():
            if reply.can_write(whole := reply.text + ending):
                yield reply.rewrite(whole, EXACT)
                return

    def _may_stay(self, before: JsonPlace, value: Lexeme) -> bool:
        """Note a finished value. False if it has to be written again."""
        reply, text, root = self.reply, self.reply.guide.text, before.rules.expectation
        document, path = before.document_start, tuple(value.location.path())
        if not must_quote(value, text, root):
            return True
        if may_leave_out(path, root):
            reply.note(_Unsettled(value.location.previous_end), value.end)
            return True
        claim = claim_of(value, text, root, self._source)
        others = self._rivals(document, claim)
        clashes = claim.spans and self._clashes([*others, claim]) > self._clashes(others)
        if not claim.spans or (clashes and not self._tries[document, path]):
            return False
        reply.note(_Staying(document, claim), value.end)
        if text[value.start] == ord('"') and any(self._source[span] != claim.written for span in claim.spans):
            reply.note(_Unsettled(value.start), value.end)
        return True

    def _rivals(self, document: int, claim: Claim) -> list[Claim]:
        staying = self.reply.notes(_Staying)
        return [other for start, other in staying if (start, other.record) == (document, claim.record)]

    def _clashes(self, claims: list[Claim]) -> int:
        return sum(one.shared for one in place(claims, self._source))

    def _write_again(self, within: JsonPlace, path: Path, start: int) -> Actions[None]:
        """Roll back to the value at `start`, and keep it within the words that no other value has."""
        reply, document, expectation = self.reply, within.document_start, within.rules.expectation.at(path)
        self._tries[document, path] += 1
        text, tries = reply.text, self._tries[document, path]
        if tries > 2 or reply.token_start(start) < reply.released:
            raise no_quote(path)
        override = Override(document, path, "the source has no words left that are the model's")
        yield Replace(reply.guide.tokens_before(start), (), override)
        others = [] if expectation.shares_words else self._rivals(document, Claim(path, "", (), 0))
        for source in (self._source.without(one.span for one in place(others, self._source)), self._source):
            if expectation.free_text and tries == 1 and source.text.strip():
                reply.note(_Masked(AnySpan(text, start, source)))
                return
            if (listed := Listed(text, start, source, expectation)).values:
                reply.note(_Masked(listed))
                return
        raise no_quote(path)
