"""What to do when the grammar refuses the token that the model drew, so that the model's meaning is kept.

The likeliest allowed token may mean anything: after `12`, a refused comma would leave another digit. So the
refused token is read for what it says. A terminator ends the value. A value in another form is written out
with no mask (a detour) and converted. Anything else is recorded as an override.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from socore._constraints.decoding.bitmask import Mask
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.scanner import BLANKS, State, values
from socore._engine.meaning.detour import CLOSES, END, Detour, Rewrite, closer, convertible_from
from socore._engine.meaning.overrides import Override, Overrides
from socore._engine.meaning.token_sets import (
    beginning_with,
    closing_a_string,
    ending_a_number,
    instead_of_a_key,
    nothing,
)
from socore._engine.messages import Token
from socore._plugins.vocabulary import Vocabulary

_HARMLESS = b"/#;.)"  # after a value: a comment, or a stray stop
_LAST_NUMBER = re.compile(rb"-?[0-9.]+\Z")
_LONGEST_NUMBER = 40


class Preference(NamedTuple):
    """The separator that is to follow the first `length` bytes."""

    length: int
    byte: int


class JsonRefusals:
    """Follows the JSON in one reply."""

    def __init__(
        self,
        guide: Guide,
        overrides: Overrides,
        vocabulary: Vocabulary,
        can_write: Callable[[bytes, bytes], bool],
        budget: int,
    ) -> None:
        """`can_write` says whether the reply may become a text, and go on with some more bytes."""
        self.detour: Detour | None = None
        self._guide = guide
        self._overrides = overrides
        self._vocabulary = vocabulary
        self._can_write = can_write
        self._spare = budget  # tokens for detours, which a model could otherwise take for ever
        self._preference: Preference | None = None
        self._ending: tuple[int, int] | None = None  # the start of a value that is to end, and since when
        self._redrawing: int | None = None  # where a detour found nothing but layout
        self._unclosable: set[int] = set()  # the ends of members after which closing has been tried
        self._steered: set[int] = set()  # the ends of members after which the mask chose the key

    def narrowed(self, mask: Mask) -> Mask:
        """Leave only the tokens that end a value as the model wanted, if the grammar has any."""
        guide, preferred = self._guide, mask
        if self._preference and not guide.text[self._preference.length :].strip():
            preferred = mask & beginning_with(self._vocabulary, self._preference.byte)
        elif self._ending and (place := guide.json_place()) and place.value_start == self._ending[0]:
            in_string = place.cursor.state == State.IN_VALUE
            preferred = mask & (closing_a_string if in_string else ending_a_number)(self._vocabulary)
        return preferred if preferred is mask or preferred.any() else mask

    def overrun(self) -> int | None:
        """How many tokens the value has run on for, if the model has tried to end it."""
        place = self._guide.json_place() if self._ending else None
        if self._ending and place and place.value_start == self._ending[0]:
            return len(self._guide.tokens) - self._ending[1]
        return None

    def observes(self, place: JsonPlace) -> bool:
        """Whether the model's own choice of the next token says something about a value."""
        if not place.at_value:
            return bool(place.container and not place.container.is_object)
        ending = self._ending is not None and self._ending[0] == place.value_start
        overridden = self._overrides.has(place.document_start, place.path)
        return not (ending or overridden or place.expectation.is_constant)

    def telling(self, place: JsonPlace) -> Mask | None:
        """The tokens that would say something if they were refused here. None means any.

        A narrow mask saves most of the head's arithmetic.
        """
        state, opened = place.cursor.state, place.cursor.opened
        if state in (State.KEY, State.FIRST_KEY):
            return instead_of_a_key(self._vocabulary)
        if state == State.COLON or (state == State.IN_KEY and place.cursor.position > opened + 1):
            return nothing(self._vocabulary)
        return None

    def is_inside(self, place: JsonPlace) -> bool:
        """Whether a value that is observed has begun."""
        return place.value_start is not None and self.observes(place)

    def held(self, place: JsonPlace) -> int:
        """The first byte that a refusal may take back."""
        text, end = self._guide.text, place.location.previous_end
        if place.value_start is not None:
            may_be_empty = end in self._steered and len(text) - place.value_start < 2
            return end if may_be_empty else convertible_from(place, text)
        if place.container is None:
            return len(text)
        number = _LAST_NUMBER.search(text, max(end - _LONGEST_NUMBER, 0), end)
        return number.start() if number else end

    def refused(self, place: JsonPlace, token: Token, room: int) -> Rewrite | None:
        """Take a refused token, or the next one of a detour, for which there is `room` for so many more.

        If it neither gives a rewrite nor leaves a detour open, the next token is drawn under `narrowed`.
        """
        special = token.id in self._vocabulary.special_ids
        data = END if special else self._vocabulary.tokens[token.id]
        if self.detour is None:
            first = data.lstrip(BLANKS)[:1]
            trailing_comma = first and first in CLOSES and place.location.key is None
            if place.at_value and not (place.value_start is None and trailing_comma):
                self._begin_value(place, data)
            elif rewrite := self._between_values(place, data):
                return rewrite
        return self._go_on(self.detour, token, room) if self.detour else None

    def rewritten(self, rewrite: Rewrite) -> None:
        """The text is now that of `rewrite`. End its last value as the model did."""
        place = self._guide.json_place()
        if place and (rewrite.ends_value or place.cursor.state != State.IN_VALUE):
            self._end(place)
            self._separate(place, rewrite.rest)

    def rewind(self) -> None:
        self._ending = self._preference = self._redrawing = None

    def _separate(self, place: JsonPlace, rest: bytes) -> None:
        """The model wrote `rest` after the value that the text ends in."""
        first = rest.lstrip(BLANKS)[:1]
        if not place.container or not first:
            return
        if place.cursor.state == State.COMMA or place.value_start is not None:
            self._after_value(place, rest)
        elif first in CLOSES:
            self._close(place)

    def _begin_value(self, place: JsonPlace, data: bytes) -> None:
        if self._redrawing == len(self._guide.text):
            return
        if self.observes(place):
            self.detour = Detour(place, self._guide.text, self._can_write, self._vocabulary)
        elif place.cursor.state != State.IN_VALUE or any(byte in data for byte in b'"\n' + END):
            self._end(place)

    def _go_on(self, detour: Detour, token: Token, room: int) -> Rewrite | None:
        self._spare -= 1
        outcome = detour.add(token, last=min(room, self._spare) < 1)
        if outcome is None:
            return None
        self.detour = None
        if outcome is False:
            self._give_up(detour)
        elif outcome.text == self._guide.text:
            self._redrawing = len(outcome.text)
        return outcome or None

    def _give_up(self, detour: Detour) -> None:
        """Record that the value of a detour cannot be written, and let the mask choose."""
        place, override = detour.place, detour.override
        if detour.is_empty and (place.expectation.quote or place.location.previous_end in self._steered):
            # The model has nothing to quote, or nothing for a key that it never named.
            override = override._replace(omit_from=place.location.previous_end, reported=False)
        self._overrides.record(override)
        if place.value_start is not None and detour.was_ending:
            self._end(place)

    def _between_values(self, place: JsonPlace, data: bytes) -> Rewrite | None:
        text, state, first = self._guide.text, place.cursor.state, data.lstrip(BLANKS)[:1]
        end = place.location.previous_end
        if state == State.COMMA:
            self._separate(place, data)
        elif state in (State.IN_KEY, State.COLON) or not first:
            if state == State.IN_KEY:
                self._steered.add(end)
        elif first in CLOSES and state in (State.FIRST_KEY, State.FIRST_VALUE):
            self._close(place)
        elif first in CLOSES and place.container and end not in self._unclosable:
            self._unclosable.add(end)
            if self._can_write(closed := bytes(text[:end]) + closer(place), b""):
                return Rewrite(closed)
            self._record_array(place, "the model had no more items")
        elif data[:1].isdigit() and text[end:] == b"," and self.held(place) < end:
            previous = self._previous(place)
            if not self._overrides.has(place.document_start, previous):
                self.detour = Detour(
                    place, text, self._can_write, self._vocabulary, (self.held(place), previous)
                )
        elif state != State.VALUE:
            self._steered.add(end)
        return None

    def _after_value(self, place: JsonPlace, rest: bytes) -> None:
        first = rest.lstrip(BLANKS)[:1]
        if first in CLOSES:
            self._close(place)
        elif first == b"," or (first == b'"' and rest[:1] != first):
            if not self._prefer(b",") and self._prefer(closer(place)):
                self._record_array(place, "the model wanted more items")
        elif first not in _HARMLESS and place.value_start is None:
            end, previous = place.location.previous_end, self._previous(place)
            if self._guide.text[end - 1] not in b"}]" and not self._overrides.has(
                place.document_start, previous
            ):
                self._record(place, previous, "the model had not finished it")

    def _close(self, place: JsonPlace) -> None:
        if self._prefer(closer(place)):
            return
        self._unclosable.add(len(self._guide.text) if place.value_start else place.location.previous_end)
        if self._prefer(b",") or place.cursor.state == State.FIRST_VALUE:
            self._record_array(place, "the model had no more items")

    def _prefer(self, separator: bytes) -> bool:
        text = bytes(self._guide.text)
        allowed = any(self._guide.writable(text + gap + separator) for gap in (b"", b" ", b"\n"))
        if allowed:
            self._preference = Preference(len(self._guide.text), separator[0])
        return allowed

    def _end(self, place: JsonPlace) -> None:
        if place.value_start is not None and (self._ending is None or self._ending[0] != place.value_start):
            self._ending = place.value_start, len(self._guide.tokens)

    def _previous(self, place: JsonPlace) -> Path:
        """The path of the last value that is finished."""
        *_, last = values(self._guide.text, place.document_start)
        return tuple(last.location.path())

    def _record_array(self, place: JsonPlace, reason: str) -> None:
        if place.container and not place.container.is_object:
            self._record(place, place.path[:-1], reason)

    def _record(self, place: JsonPlace, path: Path, reason: str) -> None:
        self._overrides.record(Override(place.document_start, path, reason))
