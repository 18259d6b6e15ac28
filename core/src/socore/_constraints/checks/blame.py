"""Finds the cheapest change that mends a JSON value.

No rule tells which part of a value is to blame for `not` or `oneOf`. So small edits are tried, the latest
first, with the caller's schema as the judge of which one helps and the grammar of which can be written.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from socore._constraints.checks.fault import Cause, Fault, History
from socore._constraints.checks.original import Original, Violation, distance
from socore._constraints.checks.spans import BLANKS, Value, kind_of, place, spell
from socore._constraints.checks.variants import near_strings, near_values, shared_length

_MAX_TRIALS = 4000
_MAX_SECONDS = 0.2
"""Of this thread's processor time. Only a schema that is very slow to validate ever gets there."""
_MAX_WANTED = 8
_MAX_GRAMMAR_QUESTIONS = 48
_DECODER = json.JSONDecoder()


class Edit(NamedTuple):
    """Puts `new` in the place of the bytes from `start` to `end`."""

    start: int
    end: int
    new: bytes


class Search:
    """Tries edits within a budget, since it runs on the engine's thread."""

    def __init__(self, text: bytes, history: History) -> None:
        self.text = text
        self._history = history
        self._trials, self._questions = _MAX_TRIALS, _MAX_GRAMMAR_QUESTIONS
        self._end = time.thread_time() + _MAX_SECONDS

    def best(
        self, groups: Iterable[Sequence[Edit]], measure: Callable[[Edit], int], present: int
    ) -> list[Edit]:
        """Return the writable edits of the first group that brings `measure` to 0, or else lowest."""
        found: list[Edit] = []
        for group in groups:
            if not present or self._trials <= 0 or self._spent():
                break
            self._trials -= len(group)
            scored = [(measure(edit), edit) for edit in dict.fromkeys(group) if not self._spent()]
            for level in sorted({score for score, _ in scored if score < present}):
                if edits := self.writable(edit for score, edit in scored if score == level):
                    found, present = edits, level
                    break
        return found

    def writable(self, edits: Iterable[Edit]) -> list[Edit]:
        found: list[Edit] = []
        for edit in edits:
            if len(found) == _MAX_WANTED or self._spent():
                break
            self._questions -= 1
            if self._history.untried(self.text[: edit.start] + edit.new):
                found.append(edit)
        return found

    def want(self, edits: Sequence[Edit], cause: Cause) -> Fault:
        """Let the model choose among edits that share their start."""
        start = edits[0].start
        for edit in edits:
            self._history.want(self.text[:start] + edit.new)
        return cause.fault(start, wanted=tuple(edit.new for edit in edits))

    def rule_out(self, edits: Sequence[Edit], cause: Cause) -> Fault:
        """Exclude the text up to the byte that the edits change, and leave the rest to the model."""
        start, end, _ = edits[0]
        kept = min(shared_length(self.text[start:end], edit.new) for edit in edits)
        return cause.fault(
            start, excluded=(self.text[start : min(start + kept + 1, end)],) if start + kept < end else ()
        )

    def _spent(self) -> bool:
        return self._questions <= 0 or time.thread_time() > self._end


def spellings(text: bytes, value: Value) -> tuple[bytes, ...]:
    """Give prefixes that rule `value` out, whatever whitespace follows its last scalar."""
    last = next(one for one in value.backwards() if not one.members)
    written = text[value.start : last.end]
    if kind_of(text[last.start]) != "number":
        return (written,)
    return tuple(written + bytes([byte]) for byte in BLANKS + b",]}")


def closing(text: bytes, container: Value, count: int) -> Edit:
    """The edit that ends a container after `count` members."""
    return Edit(container.after(count), container.end, b"}" if text[container.start] == ord("{") else b"]")


def blame_string(
    search: Search,
    span: Value,
    string: str,
    constants: Sequence[Any],
    encode: Callable[[str], bytes],
    accepts: Callable[[str], bool],
) -> list[Edit]:
    """Find replacements for a key or a whole regex match, where nothing else can be changed."""
    strings: dict[bytes, str] = {}

    def groups() -> Iterator[list[Edit]]:
        for group in near_strings(string, constants):
            strings.update((encode(one), one) for one in group)
            yield [Edit(span.start, span.end, encode(one)) for one in group]

    return search.best(groups(), lambda edit: not accepts(strings[edit.new]), 1)


class Mismatch:
    """A value that its subschema rejects."""

    def __init__(
        self, original: Original, subschema: str, value: Value, path: Sequence[str | int], cause: Cause
    ):
        self._original, self._subschema, self._value, self._path = original, subschema, value, path
        self._cause = cause

    def blame(self, text: bytes, history: History) -> Fault:
        value, search = self._value, Search(text, history)
        earlier = history.blame(value.start)
        violations = self._violations(text)
        cause = self._describe(violations[0]) if violations else self._cause
        culprit = value.at(violations[0].path) if violations else value
        constants = self._original.constants(self._subschema)
        edits = self._additions(search, violations) or search.best(
            _Edits(text, constants).within(culprit, value),
            lambda edit: self._distance(text, edit, bool(violations)),
            distance(violations) or 1,
        )
        if not edits:
            return _blame_blindly(text, culprit, earlier, cause)
        free_string = edits[0].new[:1] == b'"' == text[edits[0].start :][:1] and edits[0].end > edits[0].start
        if free_string and history.gentle(earlier) and (edits[0].start, edits[0].end) == culprit[:2]:
            return search.rule_out(edits, cause)
        return search.want(edits, cause)

    def _violations(self, text: bytes) -> list[Violation]:
        values = sum(1 for _ in self._value.backwards())
        if not self._original.explainable(self._subschema, _depth(self._value) + 1, values):
            return []
        return self._original.violations(self._subschema, self._value.parse(text))

    def _describe(self, violation: Violation) -> Cause:
        message = f"in {place([*self._path, *violation.path])}, {violation.message}"
        if self._cause.pointer:  # a keyword that was left to the text, and is what the caller should look at
            return Cause(self._cause.keyword, self._cause.pointer, message)
        return Cause(violation.keyword, violation.pointer, message)

    def _distance(self, text: bytes, edit: Edit, explainable: bool) -> int:
        value = self._value
        edited = text[value.start : edit.start] + edit.new + text[edit.end : value.end]
        instance, _ = _DECODER.raw_decode(edited.decode(errors="replace"))  # an edit may reach past the value
        if self._original.accepts(self._subschema, instance):
            return 0
        return max(distance(self._original.violations(self._subschema, instance)), 1) if explainable else 1

    def _additions(self, search: Search, violations: list[Violation]) -> list[Edit]:
        """Begin a member that is missing. Its value is the model's to write, so no trial can tell more."""
        for violation in violations:
            container = self._value.at(violation.path)
            count = len(container.members)
            if violation.missing is not None:
                name = spell(violation.missing)
                starts = (
                    edit
                    for n in range(count, -1, -1)
                    for edit in _insertions(search.text, container, n, name)
                )
            elif violation.keyword in ("minItems", "minProperties"):
                opening = b'"' if violation.keyword == "minProperties" else b""
                starts = (edit for edit in _insertions(search.text, container, count, opening) if edit.new)
            else:
                continue
            for edit in starts:
                if search.writable([edit]):
                    return [edit]
        return []


class _Edits:
    """The edits worth trying, in groups that share their start."""

    def __init__(self, text: bytes, constants: Sequence[Any]) -> None:
        self._text, self._constants = text, constants

    def within(self, culprit: Value, whole: Value) -> Iterator[list[Edit]]:
        inside = list(culprit.backwards())
        outside = [one for one in whole.backwards() if not culprit.start <= one.start < culprit.end]
        for values in (inside, outside):
            # Each value gets its few likeliest edits before any gets its many unlikely ones.
            for value in values:
                yield from self._likely(value, alone=len(values) == 1)
            for value in values:
                if not value.members:
                    yield from self._replacements(
                        value, near_values(value.parse(self._text), self._constants)
                    )

    def _likely(self, value: Value, *, alone: bool) -> Iterator[list[Edit]]:
        kind = kind_of(self._text[value.start])
        if kind == "array":
            for comma in _insertions(self._text, value, len(value.members), b""):
                yield [comma._replace(new=comma.new + spell(one)) for one in self._constants]
        if kind in ("array", "object"):
            for count in reversed(range(len(value.members))):
                yield [closing(self._text, value, count)]
                if count + 1 < len(value.members):
                    yield [self._removal(value, count)]
        elif not alone:
            alike = [one for one in (*self._constants, True, False) if kind_of(spell(one)[0]) == kind]
            yield from self._replacements(value, [alike] if kind != "number" else [])

    def _removal(self, container: Value, index: int) -> Edit:
        """Write the next member in this one's place."""
        gone, following = container.members[index : index + 2]
        return Edit(gone.start, following.value.end, self._text[following.start : following.value.end])

    def _replacements(self, value: Value, groups: Iterable[list[Any]]) -> Iterator[list[Edit]]:
        # The byte after a number is what keeps the model from writing on.
        end = min(value.end + (kind_of(self._text[value.start]) == "number"), len(self._text))
        for group in groups:
            yield [Edit(value.start, end, spell(one) + self._text[value.end : end]) for one in group]


def _insertions(text: bytes, container: Value, count: int, opening: bytes) -> Iterator[Edit]:
    """Yield ways to begin a member after the first `count`, first in the layout that the model uses."""
    at = container.after(count)
    if not count:
        at = container.members[0].start if container.members else at
        yield Edit(at, at, opening)
        return
    indent = text[container.start + 1 : container.members[0].start]
    for separator in dict.fromkeys((b"," + (indent or b" "), b", ", b",")):
        yield Edit(at, at, separator + opening)


def _blame_blindly(text: bytes, culprit: Value, earlier: int, cause: Cause) -> Fault:
    """No edit helps. Rule out one scalar after another, and each time round a shorter part of it."""
    scalars = [one for one in culprit.backwards() if not one.members]
    rounds, turn = divmod(earlier, len(scalars))
    scalar = scalars[turn]
    kept = (scalar.end - scalar.start) >> max(rounds - 1, 0)
    if rounds > 1 and kind_of(text[scalar.start]) in ("string", "number"):
        least = 2 if text[scalar.start] == ord('"') else 1
        return cause.fault(scalar.start, excluded=(text[scalar.start : scalar.start + max(kept, least)],))
    if scalar.end == len(text) and kind_of(text[scalar.start]) == "number":
        return cause.fault(len(text))
    return cause.fault(scalar.start, excluded=spellings(text, scalar))


def _depth(value: Value) -> int:
    return 1 + max((_depth(member.value) for member in value.members), default=0)
