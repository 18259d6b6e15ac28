"""An answer in which some values must be quotes of the source.

The model writes such a value freely. One that the source lacks is left out if the schema allows. Only a value
that has to stay is written again, under a mask that follows the source.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from socore._constraints.decoding.bitmask import Mask, has, pack
from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.prepared import Prepared
from socore._constraints.decoding.quotes.claims import Claim, place
from socore._constraints.decoding.quotes.masks import AnySpan, Listed, QuoteMask, read_open_string
from socore._constraints.decoding.quotes.matching import may_match
from socore._constraints.decoding.scanner import Cursor, Kind, Lexeme, ScanError, State, scan
from socore._engine.meaning.confidence import span_confidence
from socore._engine.meaning.detour import Rewrite
from socore._engine.meaning.faithful import FaithfulAnswer
from socore._engine.meaning.overrides import Override
from socore._engine.meaning.quoted import Quoted, claim_of, may_leave_out, must_quote, settle
from socore._engine.messages import Job, Token
from socore._engine.writer import OutputTokens
from socore._errors import GenerationError
from socore._plugins.pointer import as_pointer
from socore._plugins.vocabulary import Vocabulary

_LIKELY = math.log(0.1)
"""A quote with this log-probability is worth more than an empty field."""


class QuotingAnswer(FaithfulAnswer):
    def __init__(
        self, job: Job, vocabulary: Vocabulary, output: OutputTokens, prepared: Prepared, max_repairs: int
    ) -> None:
        super().__init__(job, vocabulary, output, prepared, max_repairs)
        assert job.source
        self._source = job.source
        self._before = self.guide.json_place()
        """The place before the last token."""
        self._mask: QuoteMask | None = None
        self._tries: dict[tuple[int, Path], int] = {}
        self._staying: list[tuple[int, int, Claim]] = []  # each after its document and its end
        self._undecided: list[tuple[int, int]] = []  # the first byte that may change, and since when
        self._quoted: Mapping[int, Quoted] | None = None

    def rates(self, ahead: Sequence[int]) -> bool:
        """Of two values that claim the same words, the likelier stays."""
        if super().rates(ahead):
            return True
        now = self.guide.json_place(b"".join(self._vocabulary.tokens[token] for token in ahead))
        quoting = now is not None and now.at_value and now.expectation.quote
        return now is not None and quoting and may_leave_out(now.path, now.rules.expectation)

    def offer(self, token: Token, row: int) -> Mask | None:
        assert self.grammar_masks is not None
        if (quote := self._likely_quote(token)) is None or not has(self.grammar_masks[row], quote):
            return super().offer(token, row)
        now = self.guide.json_place()
        assert now
        self._overrides.record(
            Override(now.document_start, now.path, "the model's first choice was no quote")
        )
        return pack([quote], self._vocabulary.mask_words)

    def _likely_quote(self, token: Token) -> int | None:
        """If `token` would take an optional string out of the source, a likely token that keeps it in."""
        now, pieces = self._before, self._vocabulary.tokens
        if not (now and token.unmasked and now.cursor.state == State.IN_VALUE and now.expectation.quote):
            return None
        if self._job.on_override != "report" or self.on_detour or self._mask or b'"' in pieces[token.id]:
            return None
        written = self.guide.text[now.cursor.opened :]

        def stays_in(other: int) -> bool:
            begun = read_open_string(written + pieces[other])[0]
            return bool(begun.strip()) and may_match(begun, self._source)

        if stays_in(token.id) or not may_leave_out(now.path, now.rules.expectation):
            return None
        likely = (other for other, logprob in token.unmasked.top if logprob >= _LIKELY)
        return next(
            (one for one in likely if b'"' not in pieces[one] and stays_in(one) and self.guide.admits(one)),
            None,
        )

    def _keep(self, token: Token) -> bool:
        before = self._before
        if not super()._keep(token):
            return False
        self._before = now = self.guide.json_place()
        if self._mask and self._has_passed(self._mask, now):
            self._mask = None
        if before is None and self.guide.root_rules:
            before = JsonPlace(Cursor(), None, self.guide.root_rules)
        if before and before.rules.expectation.has_quotes:
            with suppress(ScanError):
                for value in scan(self.guide.text, before.cursor):
                    if value.kind is Kind.VALUE and not self._check_finished(before, value):
                        return False
        return not (now and now.cursor.state == State.IN_VALUE) or self._check_begun(now)

    def _has_passed(self, mask: QuoteMask, now: JsonPlace | None) -> bool:
        return len(self.guide.text) > mask.start and not (now and now.value_start == mask.start)

    def _check_begun(self, now: JsonPlace) -> bool:
        """Cut a string short as soon as the source cannot have it. False if that changed the text."""
        start, text, expectation = now.cursor.opened, self.guide.text, now.expectation
        if self._mask or not expectation.quote:
            return True
        if may_match(read_open_string(text[start:])[0], self._source):
            return True
        if not may_leave_out(now.path, now.rules.expectation):
            self._write_again(now, now.path, start)
            return False
        # It will be left out, so it need not be finished. Emptying it would teach the model to say nothing.
        for ending in (b'",', b'"}') if now.container and now.container.is_object else ():
            if self.can_write(whole := bytes(text) + ending):
                self.rewrite(Rewrite(whole))
                return False
        return True

    def _check_finished(self, before: JsonPlace, value: Lexeme) -> bool:
        text, root, path = self.guide.text, before.rules.expectation, tuple(value.location.path())
        if not must_quote(value, text, root):
            return True
        document = before.document_start
        if may_leave_out(path, root):
            self._undecided.append((value.location.previous_end, value.end))
            return True
        claim = claim_of(value, text, root, self._source)
        others = [
            other for start, _, other in self._staying if (start, other.record) == (document, claim.record)
        ]
        first_try = (document, path) not in self._tries
        if not claim.spans or (first_try and self._clashes([*others, claim]) > self._clashes(others)):
            self._write_again(before, path, value.start)
            return False
        self._staying.append((document, value.end, claim))
        if text[value.start] == ord('"') and any(self._source[span] != claim.written for span in claim.spans):
            self._undecided.append((value.start, value.end))
        return True

    def _clashes(self, claims: list[Claim]) -> int:
        return sum(one.shared for one in place(claims, self._source))

    def _write_again(self, within: JsonPlace, path: Path, start: int) -> None:
        """Roll back to the value at `start`, and keep it within the words that no other value has."""
        key, expectation = (within.document_start, path), within.rules.expectation.at(path)
        tries = self._tries[key] = self._tries.get(key, 0) + 1
        text, count = bytes(self.guide.text), self.guide.tokens_before(start)
        if tries > 2 or count < self.transcript.released:
            raise _no_quote(path)
        self._rewind(count)
        self.attempt += 1
        self._overrides.record(Override(key[0], path, "the source has no words left that are the model's"))
        record = Claim(path, "", (), 0).record
        others = [
            claim for document, _, claim in self._staying if (document, claim.record) == (key[0], record)
        ]
        taken = [] if expectation.shares_words else [one.span for one in place(others, self._source)]
        for source in (self._source.without(taken), self._source):
            if expectation.free_text and tries == 1 and source.text.strip():
                self._mask = AnySpan(text, start, source)
                return
            if (listed := Listed(text, start, source, expectation)).values:
                self._mask = listed
                return
        raise _no_quote(path)

    def _narrowed(self, mask: Mask) -> Mask:
        if self._mask is None:
            return super()._narrowed(mask)
        within = mask & self._mask.allowed(bytes(self.guide.text), self._vocabulary)
        return within if within.any() else mask

    def _rewind(self, count: int) -> None:
        super()._rewind(count)
        length = len(self.guide.text)
        self._before, self._mask = self.guide.json_place(), None
        self._staying = [each for each in self._staying if each[1] <= length]
        self._undecided = [each for each in self._undecided if each[1] <= length]

    def _finish(self) -> None:
        attempt = self.attempt
        super()._finish()
        if self.attempt != attempt:
            return
        quoted = self._settle()
        for start, each in quoted.items():
            for value in each.unsettled:
                self.ended = self.ended_by_token = False
                within = JsonPlace(Cursor(start), None, self._overrides.documents[start])
                self._write_again(within, tuple(value.location.path()), value.start)
                return
        self._quoted = quoted

    def _quotes(self) -> Mapping[int, Quoted]:
        quoted = self._quoted or (self._settle() if self.ended else {})
        for each in quoted.values():
            if each.unsettled and not self.steered:
                raise _no_quote(tuple(each.unsettled[0].location.path()))
        return quoted

    def _settle(self) -> dict[int, Quoted]:
        transcript = self.transcript

        def strength(value: Lexeme) -> float:
            return math.log(
                span_confidence(transcript.tokens, self._vocabulary, value.start, value.end) or 1e-300
            )

        return {
            start: settle(
                bytes(transcript.text),
                start,
                rules,
                self._source,
                strength=strength,
                dropped={
                    one.path
                    for one in self._overrides.recorded
                    if one.omit_from is not None and one.document == start
                },
                floor=transcript.offset(transcript.released),
            )
            for start, rules in self._overrides.documents.items()
            if rules.expectation.has_quotes
        }

    def _settled(self) -> int:
        now, held = self.guide.json_place(), [first for first, _ in self._undecided]
        if now and now.at_value and now.expectation.quote:
            held.append(now.location.previous_end)
        return min([super()._settled(), *map(self.guide.tokens_before, held)])


def _no_quote(path: Path) -> GenerationError:
    pointer = as_pointer(path)
    subject = f"the value at {pointer}" if pointer else "the reply"
    return GenerationError(
        f"The source has no quote that the schema accepts for {subject}, which cannot be left out.",
        pointer=pointer,
        code="no_quote",
    )
