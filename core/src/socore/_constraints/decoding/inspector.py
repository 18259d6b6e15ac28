"""Follows a reply's text as it is written, and checks it against the caller's own constraint.

The text is at fault when no reading of it is left.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from socore._constraints.decoding.checks.fault import FailedCheck, Fault, History
from socore._constraints.decoding.checks.grammar import GrammarReader
from socore._constraints.decoding.checks.json_text import JsonReader
from socore._constraints.decoding.checks.leaves import Reader, WordsReader
from socore._constraints.decoding.checks.readings import START, Progress, Readings
from socore._constraints.decoding.checks.route import Junction, LeafRoute
from socore._constraints.decoding.json_place import JsonPlace


class ChoicePlace(NamedTuple):
    start: int
    options: Sequence[bytes]


class Inspector:
    """One sequence's text. `writable` says whether the grammar lets a reply begin with some bytes."""

    def __init__(self, route: LeafRoute, writable: Callable[[bytes], bool]) -> None:
        self._start = Junction.before(route)
        self._opaque = route.opaque
        self._text = bytearray()
        self._states = [START]
        self._history = History(writable)
        self._place: tuple[Readings, bytes, JsonPlace | None] = (START, b"", None)
        self._diagnosed: tuple[bytes, bool, Fault] | None = None

    @property
    def settled(self) -> int:
        """How many bytes no expected fault will take back."""
        length, readings, _, failure = self._states[-1]
        held = length if failure is None or failure.held is None else failure.held
        for place, state in readings:
            held = min(held, place.reader.held(state, self._text))
        return held

    @property
    def unchecked(self) -> bool:
        """Whether a part of the text may have been checked by the backend's grammar alone."""
        return self._opaque or any(
            isinstance(place.reader, GrammarReader) and place.reader.is_unchecked(state)
            for each in self._states
            for place, state in each.readings
        )

    def json_place(self, ahead: bytes) -> JsonPlace | None:
        """Where the text would stop with `ahead` after it, if every reading has that inside JSON."""
        before = self._states[-1]
        if self._place[0] is not before or self._place[1] != ahead:
            self._text += ahead
            state = Progress(self._start, self._text, before, final=False).readings() if ahead else before
            self._place = (before, ahead, _json_place(state, self._text))
            del self._text[before.length :]
        return self._place[2]

    def json_place_at(self, length: int) -> JsonPlace | None:
        """Where the text stopped when it had `length` bytes."""
        state, text = next(one for one in reversed(self._states) if one.length <= length), self._text[:length]
        if state.length < len(text):
            state = Progress(self._start, text, state, final=False).readings()
        return _json_place(state, text)

    def choice_place(self, ahead: bytes) -> ChoicePlace | None:
        """The choice that the text would begin, be in or have just ended, with `ahead` after it."""
        state = self._states[-1]
        if ahead:
            state = Progress(self._start, self._text + ahead, state, final=False).readings()
        found = [(place.reader, one.start) for place, one in state.readings if _is_choice(place.reader)]
        for place, _ in () if found else state.ends:
            onward = (place.onward if place else self._start).readers
            found += [(reader, state.length) for reader in onward if len(onward) == 1 and _is_choice(reader)]
        reader, start = found[-1] if found else (None, 0)
        return ChoicePlace(start, reader.words) if isinstance(reader, WordsReader) else None

    @property
    def at_fault(self) -> bool:
        state = self._states[-1]
        return not (state.readings or state.ends)

    def fault(self) -> Fault | None:
        """Finding out what to do about a fault can take long."""
        return self._diagnose(self._states[-1].failure, final=False) if self.at_fault else None

    def finish(self) -> Fault | None:
        """Check the text as a whole reply. It may still be fed afterwards."""
        step = Progress(self._start, self._text, self._states[-1], final=True)
        return None if step.can_end() else self._diagnose(step.failure, final=True)

    def rewind(self, length: int) -> None:
        """Keep the first `length` bytes."""
        while self._states[-1].length > length:
            self._states.pop()
        kept = self._states[-1].length
        rest = bytes(self._text[kept:length])
        del self._text[kept:]
        self.append(rest)

    def append(self, data: bytes) -> None:
        """Append `data`, even if it is at fault."""
        if data:
            self._text += data
            self._states.append(Progress(self._start, self._text, self._states[-1], final=False).readings())

    def _diagnose(self, failure: FailedCheck | None, *, final: bool) -> Fault:
        text = bytes(self._text)
        if failure is None:
            return Fault("constraint", "", "the text is unfinished").at(len(text))
        # Asking twice about one text is not a second failure, and must not use up a replacement.
        if self._diagnosed is None or self._diagnosed[:2] != (text, final):
            self._diagnosed = (text, final, failure.diagnose(text, self._history))
        return self._diagnosed[2]


def _is_choice(reader: Reader) -> bool:
    """Whether it is among values, and not among ways to lay a text out."""
    return isinstance(reader, WordsReader) and sum(not word.isspace() for word in reader.words if word) > 1


def _json_place(state: Readings, text: bytearray) -> JsonPlace | None:
    places = [
        JsonPlace(reading.cursor, reading.cursor.value_start(text), place.reader.rules)
        for place, reading in state.readings
        if isinstance(place.reader, JsonReader)
    ]
    if state.ends or not places or len(places) < len(state.readings):
        return None
    return max(places, key=lambda place: place.document_start) if len(places) > 1 else places[0]
