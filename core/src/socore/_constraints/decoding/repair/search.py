"""Looks for the cheapest change that mends a text.

No rule tells which part of a value is at fault under `not`, `oneOf` or a look-behind. So small edits are
tried, with the caller's constraint as the judge of which one helps, and the grammar of which can be written.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from socore._constraints.decoding.checks.fault import Fault, History
from socore._constraints.decoding.checks.spans import Value
from socore._constraints.decoding.repair.edits import Edit
from socore._constraints.decoding.repair.variants import near_strings, shared_length

_MAX_TRIALS = 6000
_MAX_GRAMMAR_QUESTIONS = 256
_MAX_SECONDS = 0.2
"""Of this thread's processor time. Only a very long text or a very slow schema ever gets there."""
_MAX_REPLACEMENTS = 8


class Search:
    """It keeps to a budget of trials and of time."""

    def __init__(self, text: bytes, history: History) -> None:
        self.text = text
        self._history = history
        self._trials, self._questions = _MAX_TRIALS, _MAX_GRAMMAR_QUESTIONS
        self._end = time.thread_time() + _MAX_SECONDS

    def best(
        self, text: bytes, groups: Iterable[Sequence[Edit]], measure: Callable[[Edit], int], present: int
    ) -> list[Edit]:
        """Return the writable edits of the first group that brings `measure` below `present`."""
        for group in groups:
            if self._trials <= 0 or self._spent():
                break
            self._trials -= len(group)
            scored = [(measure(edit), edit) for edit in dict.fromkeys(group) if not self._spent()]
            for level in sorted({score for score, _ in scored if score < present}):
                if edits := self.writable((edit for score, edit in scored if score == level), text):
                    return edits
        return []

    def strings(
        self,
        span: Value,
        string: str,
        constants: Sequence[Any],
        encode: Callable[[str], bytes],
        accepts: Callable[[str], bool],
    ) -> list[Edit]:
        """Find replacements for a key or a regex's match, where nothing else can be changed."""
        strings: dict[bytes, str] = {}

        def groups() -> Iterator[list[Edit]]:
            for group in near_strings(string, constants):
                strings.update((encode(one), one) for one in group)
                yield [Edit(span.start, span.end, encode(one)) for one in group]

        return self.best(self.text, groups(), lambda edit: not accepts(strings[edit.new]), 1)

    def writable(
        self, edits: Iterable[Edit], text: bytes | None = None, most: int = _MAX_REPLACEMENTS
    ) -> list[Edit]:
        found: list[Edit] = []
        for edit in edits:
            if len(found) == most or self._spent():
                break
            self._questions -= 1
            if self._history.untried((text or self.text)[: edit.start] + edit.new):
                found.append(edit)
        return found

    def replace(self, edits: Sequence[Edit], cause: Fault, *, then_end: bool = False) -> Fault:
        """Let the model choose among edits that share their start."""
        start, replacements = edits[0].start, tuple(edit.new for edit in edits)
        for new in replacements:
            self._history.note_replacement(self.text[:start] + new)
        excluded = (
            tuple(new + bytes([byte]) for new in replacements for byte in range(256)) if then_end else ()
        )
        return cause.at(start, excluded=excluded, replacements=replacements)

    def exclude(self, edits: Sequence[Edit], cause: Fault) -> Fault:
        """Exclude the text up to the byte that the edits change, and leave the rest to the model."""
        start, end, _ = edits[0]
        kept = min(shared_length(self.text[start:end], edit.new) for edit in edits)
        if start + kept == end:  # they only add to it
            return cause.at(end)
        return cause.at(start, excluded=(self.text[start : start + kept + 1],))

    def _spent(self) -> bool:
        return self._questions <= 0 or time.thread_time() > self._end
