"""The ways to read a text along a route.

The core cannot see the backend's parse, so where the tree allows several readings it keeps them all.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from socore._constraints.decoding.checks.fault import FailedCheck, bad_byte
from socore._constraints.decoding.checks.leaves import MISFIT
from socore._constraints.decoding.checks.route import Junction, Place
from socore._constraints.decoding.scanner import BLANKS

_MAX_READINGS = 2048
"""Past this the oldest are dropped, which can fail a good reply but never pass a bad one."""

_Reading = tuple[Place, Any]
_End = tuple[Place | None, Any]
"""A leaf that may be over, with its state. None stands for the start of the reply."""


class Readings(NamedTuple):
    length: int
    readings: list[_Reading]
    ends: list[_End]
    """The leaves that may have ended with the last byte."""
    failure: FailedCheck | None = None
    """What best explains the loss of a reading."""


START = Readings(0, [], [(None, None)])


class Progress:
    """Takes every reading from an earlier state to the end of the text."""

    def __init__(self, start: Junction, text: bytearray, before: Readings, *, final: bool) -> None:
        self._start, self._text, self._final = start, text, final
        self._pending = before.readings[::-1]
        self._readings: list[_Reading] = []
        self._ends: list[_End] = []
        self._begun: set[tuple[Place, int]] = set()
        self._stuck = before.length
        alive = before.readings or before.ends
        # A wrong reading that was lost earlier explains nothing now.
        self.failure = (
            before.failure if before.failure and (before.failure.held is not None or not alive) else None
        )
        for place, state in before.ends:
            self._leave(place, state, before.length)
        while self._pending:
            self._read(*self._pending.pop())

    def readings(self) -> Readings:
        readings = self._readings
        if len(readings) > 1:
            newest = {(place, place.reader.identity(state)): (place, state) for place, state in readings}
            readings = list(newest.values())[-_MAX_READINGS:]
        if not (readings or self._ends or self.failure):
            blank = self._text[self._stuck] in BLANKS
            self.failure = bad_byte(self._stuck, BLANKS if blank else b"", MISFIT)
        return Readings(len(self._text), readings, self._ends[-_MAX_READINGS:], self.failure)

    def can_end(self) -> bool:
        end = len(self._text)
        return any(
            self._junction(place).final and self._confirm(place, state, end) for place, state in self._ends
        )

    def _read(self, place: Place, state: Any) -> None:
        try:
            following, ends = place.reader.read(state, self._text, self._final)
        except FailedCheck as failure:
            self._note(failure)
            return
        if following is not None:
            self._readings.append((place, following))
        for position in ends:
            self._leave(place, state, position)

    def _leave(self, place: Place | None, state: Any, position: int) -> None:
        if position == len(self._text):
            self._ends.append((place, state))
            return
        self._stuck = max(self._stuck, position)
        onward = self._junction(place).places(self._text[position])
        fresh = [one for one in onward if (one, position) not in self._begun]
        if fresh and self._confirm(place, state, position):
            for one in fresh:
                self._begun.add((one, position))
                self._pending.append((one, one.reader.begin(position, state)))

    def _junction(self, place: Place | None) -> Junction:
        return place.onward if place else self._start

    def _confirm(self, place: Place | None, state: Any, position: int) -> bool:
        try:
            return place is None or place.reader.ends(state, self._text, position)
        except FailedCheck as failure:
            self._note(failure)
            return False

    def _note(self, failure: FailedCheck) -> None:
        if failure.held is not None or self.failure is None or self.failure.held is None:
            self.failure = failure.with_traceback(None)
