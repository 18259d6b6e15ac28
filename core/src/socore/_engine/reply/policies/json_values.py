"""What to do when the grammar refuses a token inside JSON, so that the model's meaning is kept.

The refused token is read for what it says. A terminator ends the value. A value in another form is written
out in the lookahead and converted. Anything else is recorded as an override.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from attrs import evolve

from socore._constraints.decoding.bitmask import Mask
from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.scanner import BLANKS, State, values
from socore._engine.messages import Token
from socore._engine.reply.actions import EXACT, Actions, Change, Peek, Replace, Resample
from socore._engine.reply.coercion.reader import CLOSES, END, Rewrite, ValueReader, closer, convertible_from
from socore._engine.reply.finalize.confidence import span_confidence
from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.policies.value_ends import end_value, is_ending, prefer_separator
from socore._engine.reply.token_sets import everything, instead_of_a_key
from socore._engine.reply.view import ReplyView
from socore._plugins.runner import Pick

_HARMLESS = b"/#;.)"  # after a value: a comment, or a stray stop
_LAST_NUMBER = re.compile(rb"-?[0-9.]+\Z")
_LONGEST_NUMBER = 40


class _OnlyLayout(NamedTuple):
    """A lookahead after `length` bytes found that only layout was refused."""

    length: int


class _TriedClosing(NamedTuple):
    """Closing the container after the member that ends at `end` has been tried."""

    end: int


class _ChosenKey(NamedTuple):
    """The mask, and not the model, chose the key after the member that ends at `end`."""

    end: int


class JsonValues(Policy):
    def __init__(self, reply: ReplyView) -> None:
        super().__init__(reply)
        self._spare = reply.capacity  # tokens for lookaheads, which a model could otherwise take for ever

    def probe_mask(self, ahead: bytes) -> Mask | None:
        """A narrow mask saves most of the head's arithmetic."""
        if (place := self.reply.guide.json_place(ahead)) is None:
            return None
        state, opened = place.cursor.state, place.cursor.opened
        if state in (State.KEY, State.FIRST_KEY):
            return instead_of_a_key(self.reply.vocabulary)
        if state == State.COLON or (state == State.IN_KEY and place.cursor.position > opened + 1):
            return None
        return everything(self.reply.vocabulary)

    def limit_forced(self, tokens: Iterator[int]) -> Iterator[int]:
        """Stop short of any token that could hide the model's own value."""
        guide, ahead, before = self.reply.guide, b"", None
        for token in tokens:
            if not guide.repairing:
                before = before or guide.json_place()
                ahead += self.reply.vocabulary.tokens[token]
                after = guide.json_place(ahead)
                begins_value = after and after.value_start is not None and self._observes(after)
                if begins_value or (before and self._observes(before)):
                    return
                before = after
            yield token

    def awaits_next_token(self) -> bool:
        """A number that the grammar ends takes one more step, to see whether the model ends it too."""
        place = self.reply.guide.json_place()
        return place is not None and self._observes(place)

    def hold(self) -> int | None:
        if (place := self.reply.guide.json_place()) is None:
            return None
        text, end = self.reply.guide.text, place.location.previous_end
        if place.value_start is not None:
            may_be_empty = self._has_chosen_key(place) and len(text) - place.value_start < 2
            return end if may_be_empty else convertible_from(place, text)
        return self._last_number(place) if place.container else None

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        reply, token = self.reply, sampled.token
        if not sampled.refused or (place := reply.guide.json_place()) is None:
            return
        data = END if token.id in reply.vocabulary.special_ids else reply.vocabulary.tokens[token.id]
        first = data.lstrip(BLANKS)[:1]
        trailing_comma = first and first in CLOSES and place.location.key is None
        if not place.at_value or (place.value_start is None and trailing_comma):
            yield from self._between_values(place, token, data)
        elif reply.last_note(_OnlyLayout) == (len(reply.guide.text),):
            return
        elif self._observes(place):
            yield from self._read_ahead(ValueReader(place, reply), token)
        elif place.cursor.state != State.IN_VALUE or any(byte in data for byte in b'"\n' + END):
            end_value(reply, place)

    def _observes(self, place: JsonPlace) -> bool:
        """Whether the model's own choice of the next token says something about a value."""
        if not place.at_value:
            return bool(place.container and not place.container.is_object)
        overridden = self.reply.is_overridden(place.document_start, place.path)
        return not (is_ending(self.reply, place) or overridden or place.expectation.is_constant)

    def _read_ahead(self, reader: ValueReader, token: Token) -> Actions[None]:
        """Let the model finish the value with no mask, and write a form of it that the grammar takes."""
        while True:
            self._spare -= 1
            if (outcome := reader.add(token, last=min(self.reply.room, self._spare) < 1)) is not None:
                break
            token = yield Peek(token)
        if outcome is False:
            yield Resample(self._give_up(reader))
            return
        if outcome.text == self.reply.guide.text:
            self.reply.note(_OnlyLayout(len(outcome.text)))
        yield from self._rewrite(outcome)

    def _rewrite(self, rewrite: Rewrite) -> Actions[None]:
        """Write the text of `rewrite`, and end its last value as the model did."""
        reply = self.reply
        count, tokens, change = reply.rewrite(rewrite.text, rewrite.override or EXACT)
        if tokens and rewrite.tokens:
            own, base = [*reply.tokens[count:], *rewrite.tokens], reply.guide.offsets[count]
            support = span_confidence(own, reply.vocabulary, rewrite.start - base, rewrite.end - base)
            last = evolve(tokens[-1], unmasked=Pick(tokens[-1].id, math.log(support or math.ulp(0))))
            tokens = [*tokens[:-1], last]
        if not (yield Replace(count, tokens, change)):
            return
        place, change = reply.guide.json_place(), EXACT
        if place and place.cursor.state != State.IN_VALUE:
            end_value(reply, place)
            change = self._separate(place, rewrite.rest)
        yield Resample(change)

    def _give_up(self, reader: ValueReader) -> Override:
        """The value cannot be written, so the mask will choose."""
        place, override = reader.place, reader.override
        if reader.is_empty and (place.expectation.quote or self._has_chosen_key(place)):
            # The model has nothing to quote, or nothing for a key that it never named.
            override = override._replace(omit_from=place.location.previous_end, reported=False)
        if reader.was_ending:
            end_value(self.reply, place)
        return override

    def _between_values(self, place: JsonPlace, token: Token, data: bytes) -> Actions[None]:
        reply, text = self.reply, self.reply.text
        state, first, end = place.cursor.state, data.lstrip(BLANKS)[:1], place.location.previous_end
        if state == State.COMMA:
            yield Resample(self._separate(place, data))
        elif state in (State.IN_KEY, State.COLON) or not first:
            if state == State.IN_KEY:
                reply.note(_ChosenKey(end), end)
        elif first in CLOSES and state in (State.FIRST_KEY, State.FIRST_VALUE):
            yield Resample(self._close(place))
        elif first in CLOSES and place.container and (end,) not in reply.notes(_TriedClosing):
            reply.note(_TriedClosing(end), reply.token_start(end))
            if reply.can_write(closed := text[:end] + closer(place)):
                yield from self._rewrite(Rewrite(closed))
            else:
                yield Resample(self._array_override(place, "the model had no more items"))
        elif data[:1].isdigit() and text[end:] == b"," and (start := self._last_number(place)) < end:
            if not reply.is_overridden(place.document_start, previous := self._previous(place)):
                yield from self._read_ahead(ValueReader(place, reply, (start, previous)), token)
        elif state != State.VALUE:
            reply.note(_ChosenKey(end), end)

    def _separate(self, place: JsonPlace, rest: bytes) -> Change:
        """The model wrote `rest` after the value that the text ends in."""
        first, end = rest.lstrip(BLANKS)[:1], place.location.previous_end
        if not place.container or not first:
            return EXACT
        if first in CLOSES:
            return self._close(place)
        if place.cursor.state != State.COMMA and place.value_start is None:
            return EXACT
        if first == b"," or (first == b'"' and rest[:1] != first):
            if not prefer_separator(self.reply, b",") and prefer_separator(self.reply, closer(place)):
                return self._array_override(place, "the model wanted more items")
        elif (
            first not in _HARMLESS
            and place.value_start is None
            and self.reply.guide.text[end - 1] not in b"}]"
        ):
            previous = self._previous(place)
            if not self.reply.is_overridden(place.document_start, previous):
                return Override(place.document_start, previous, "the model had not finished it")
        return EXACT

    def _close(self, place: JsonPlace) -> Change:
        reply = self.reply
        if prefer_separator(reply, closer(place)):
            return EXACT
        end = len(reply.guide.text) if place.value_start else place.location.previous_end
        reply.note(_TriedClosing(end), reply.token_start(end))
        if prefer_separator(reply, b",") or place.cursor.state == State.FIRST_VALUE:
            return self._array_override(place, "the model had no more items")
        return EXACT

    def _array_override(self, place: JsonPlace, reason: str) -> Change:
        """An object that is closed early or late keeps its values, but an array is itself changed."""
        is_array = place.container and not place.container.is_object
        return Override(place.document_start, place.path[:-1], reason) if is_array else EXACT

    def _has_chosen_key(self, place: JsonPlace) -> bool:
        return self.reply.last_note(_ChosenKey) == (place.location.previous_end,)

    def _last_number(self, place: JsonPlace) -> int:
        """The start of the last member if it is a number, which may go on after a comma, or else its end."""
        end = place.location.previous_end
        number = _LAST_NUMBER.search(self.reply.guide.text, max(end - _LONGEST_NUMBER, 0), end)
        return number.start() if number else end

    def _previous(self, place: JsonPlace) -> Path:
        """The path of the last value that is finished."""
        *_, last = values(self.reply.guide.text, place.document_start)
        return tuple(last.location.path())
