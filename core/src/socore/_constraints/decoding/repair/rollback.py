"""Chooses where to roll back to after a failed check, and what to exclude or write there.

The first few repairs only exclude the bad text. Later ones dictate a replacement.
"""

from collections.abc import Iterator, Sequence

from attrs import frozen

from socore._constraints.decoding.checks.fault import Fault, History
from socore._constraints.decoding.checks.original import Original, Violation, distance
from socore._constraints.decoding.checks.spans import (
    Value,
    as_json,
    canonical,
    kind_of,
    outline,
    place,
)
from socore._constraints.decoding.repair.edits import Edit, closing, edits_within, insertions
from socore._constraints.decoding.repair.search import Search
from socore._constraints.decoding.repair.variants import shared_length
from socore._constraints.decoding.scanner import BLANKS

SPARE_DIGITS = 2
"""How many of a runaway number's last digits a repair may change."""

_DIGITS = b"0123456789"


@frozen
class RejectedValue:
    """A value that its subschema rejects."""

    original: Original
    subschema: str
    span: Value
    path: Sequence[str | int]
    cause: Fault

    def diagnose(self, text: bytes, history: History) -> Fault:
        value, search = outline(text, self.span.start, self.span.end), Search(text, history)
        earlier = history.count_fault(value.start)
        violations = self._violations(text, value)
        cause = self._describe(violations[0]) if violations else self.cause
        invalid = value.at(violations[0].path) if violations else value
        if edits := _additions(search, value, violations):
            return search.replace(edits, cause)
        if not (edits := self._improvements(search, text, value)):
            return _exclude_a_scalar(text, invalid, earlier, cause)
        first = edits[0]
        if not value.members and kind_of(text[value.start]) == "string" and history.gentle(earlier):
            return search.exclude(edits, cause)
        if value.members and (earlier or self._distance(first.apply(text, value.start, value.end), False)):
            edits = self._complete_repair(search, value, first) or edits
        return _replace(search, edits, cause)

    def _violations(self, text: bytes, value: Value) -> list[Violation]:
        if not self.original.explainable(
            self.subschema, value.depth() + 1, sum(1 for _ in value.backwards())
        ):
            return []
        return self.original.violations(self.subschema, text[value.start : value.end])

    def _describe(self, violation: Violation) -> Fault:
        message = f"in {place([*self.path, *violation.path])}, {violation.message}"
        if self.cause.pointer:  # a keyword that was left to the text, and is what the caller should look at
            return Fault(self.cause.keyword, self.cause.pointer, message)
        return Fault(violation.keyword, violation.pointer, message)

    def _distance(self, written: bytes, explainable: bool) -> int:
        if self.original.accepts_text(self.subschema, written):
            return 0
        return max(distance(self.original.violations(self.subschema, written)), 1) if explainable else 1

    def _improvements(self, search: Search, text: bytes, value: Value) -> list[Edit]:
        violations = self._violations(text, value)
        invalid = value.at(violations[0].path) if violations else value
        return search.best(
            text,
            edits_within(text, invalid, value, self.original.constants(self.subschema)),
            lambda edit: self._distance(edit.apply(text, value.start, value.end), bool(violations)),
            distance(violations) or 1,
        )

    def _complete_repair(self, search: Search, value: Value, first: Edit) -> list[Edit]:
        """Go on editing until the value is valid, since a model left to finish it would spoil it again."""
        text = first.apply(search.text, 0, value.end)
        while self._distance(text[value.start :], False):
            if not (edits := self._improvements(search, text, outline(text, value.start, len(text)))):
                return []
            text = edits[0].apply(text, 0, len(text))
        start = min(shared_length(search.text, text), len(text) - 1)
        return search.writable([Edit(start, value.end, text[start:])])


@frozen
class RejectedMember:
    """A key or an item that may not join the members before it."""

    container_start: int
    previous_end: int
    span: Value
    cause: Fault
    original: Original
    subschema: str | None
    """What else a new key must satisfy, or the schema of the array."""

    def repair_duplicate(self, text: bytes, history: History) -> Fault:
        """Ask for a new one. A model that repeats itself again has no more to say, so close if it may."""
        before, search = self._before(text), Search(text, history)
        is_key = text[before.start] == ord("{")
        earlier = history.count_fault(before.start)
        if earlier and (edits := search.writable([closing(text, before, len(before.members))])):
            return search.replace(edits, self.cause)
        repeated = outline(text, self.span.start, self.span.end)
        # Whitespace gives a container endless spellings, and a scalar a few places to start at.
        if history.count_fault(self.previous_end) or (earlier and repeated.members):
            edits = self._new_keys(search, before) if is_key else self._new_items(search, before, repeated)
            if edits:
                return _replace(search, edits, self.cause)
        excluded = list(_prefixes(text, repeated))
        for member in before.members:
            excluded += [as_json(member.key)] if is_key else _prefixes(text, member.value)
        return self.cause.at(repeated.start, excluded=tuple(dict.fromkeys(excluded)))

    def repair_key(self, text: bytes, history: History) -> Fault:
        before, search = self._before(text), Search(text, history)
        earlier, edits = history.count_fault(self.previous_end), self._new_keys(search, before)
        if edits and history.gentle(earlier):
            return search.exclude(edits, self.cause)
        if edits := edits or search.writable([closing(text, before, len(before.members))]):
            return search.replace(edits, self.cause)
        return _exclude_a_scalar(text, self.span, earlier, self.cause)

    def _before(self, text: bytes) -> Value:
        return outline(text, self.container_start, self.previous_end)

    def _new_keys(self, search: Search, before: Value) -> list[Edit]:
        taken = {member.key for member in before.members}

        def accepts(key: str) -> bool:
            return key not in taken and (self.subschema is None or self.original.accepts(self.subschema, key))

        constants = self.original.constants(self.subschema or "")
        return search.strings(self.span, self.span.parse(search.text), constants, as_json, accepts)

    def _new_items(self, search: Search, before: Value, item: Value) -> list[Edit]:
        text, constants = search.text, self.original.constants(self.subschema or "")
        taken = {canonical(text[one.value.start : one.value.end]) for one in before.members}
        groups = (
            [Edit(item.start, item.end, edit.apply(text, item.start, item.end)) for edit in group]
            for group in edits_within(text, item, item, constants)
        )
        return search.best(text, groups, lambda edit: canonical(edit.new) in taken, 1)


def end_long_number(position: int, cause: Fault, text: bytes, history: History) -> Fault:
    """End a number at `position`. Under `multipleOf` the grammar may need other digits just before."""
    search, start = Search(text, history), position - SPARE_DIGITS
    tails = [text[start:position], *(b"%d" % n for n in range(10)), *(b"%02d" % n for n in range(100))]
    for tail in tails:
        edits = search.writable(Edit(start, position, tail + bytes([byte])) for byte in b",]}")
        if edits and tail is not tails[0]:
            return search.replace(edits, cause)
        if edits:
            break
    return cause.at(position, excluded=tuple(bytes([digit]) for digit in _DIGITS))


def _replace(search: Search, edits: Sequence[Edit], cause: Fault) -> Fault:
    """Keep the model from writing on where a replacement ends in a number."""
    start, end, new = edits[0]
    if not new[-1:].isdigit():
        return search.replace([edit for edit in edits if not edit.new[-1:].isdigit()], cause)
    numbers = [edit for edit in edits if edit.new[-1:].isdigit()]
    if end == len(search.text):
        return search.replace(numbers, cause, then_end=True)
    ended = (Edit(start, end, edit.new + bytes([byte])) for edit in numbers for byte in b",]}\n ")
    return search.replace(search.writable(ended, most=5 * len(numbers)) or numbers, cause)


def _additions(search: Search, value: Value, violations: list[Violation]) -> list[Edit]:
    """Begin a member that is missing. Its value is the model's to write, so no trial can tell more."""
    for violation in violations:
        if edits := search.writable(_openings(search.text, value.at(violation.path), violation), most=1):
            return edits
    return []


def _openings(text: bytes, container: Value, violation: Violation) -> Iterator[Edit]:
    count = len(container.members)
    if violation.missing is not None:
        for before in range(count, -1, -1):  # only the grammar knows the key's place in the order
            yield from insertions(text, container, before, as_json(violation.missing))
    elif violation.keyword == "minProperties":
        yield from insertions(text, container, count, b'"')
    elif violation.keyword == "minItems" and count:
        yield from insertions(text, container, count, b"")


def _exclude_a_scalar(text: bytes, invalid: Value, earlier: int, cause: Fault) -> Fault:
    """No edit helps. Rule out one scalar after another, and each time round a shorter part of it."""
    scalars = [one for one in invalid.backwards() if not one.members]
    rounds, turn = divmod(earlier, len(scalars))
    scalar = scalars[turn]
    kind = kind_of(text[scalar.start])
    if rounds > 1 and kind in ("string", "number"):
        kept = max((scalar.end - scalar.start) >> (rounds - 1), 2 if kind == "string" else 1)
        return cause.at(scalar.start, excluded=(text[scalar.start : scalar.start + kept],))
    if kind == "number" and scalar.end == len(text):
        return cause.at(len(text))
    return cause.at(scalar.start, excluded=_prefixes(text, scalar))


def _prefixes(text: bytes, value: Value) -> tuple[bytes, ...]:
    """Give prefixes that rule `value` out, whatever whitespace follows its last scalar."""
    last = next(one for one in value.backwards() if not one.members)
    written = text[value.start : last.end]
    if kind_of(text[last.start]) != "number":
        return (written,)
    return tuple(written + bytes([byte]) for byte in BLANKS + b",]}")
