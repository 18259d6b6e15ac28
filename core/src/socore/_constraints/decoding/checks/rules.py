"""What the parts of a JSON value must satisfy beyond the syntax, and how long a stream waits for that."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from attrs import field, frozen

from socore._constraints.analysis.schema import Expectation
from socore._constraints.analysis.schema.check_tree import Check, CheckTree
from socore._constraints.decoding.checks.fault import FailedCheck, Fault
from socore._constraints.decoding.checks.original import Original
from socore._constraints.decoding.checks.spans import Value, canonical, kind_of, place
from socore._constraints.decoding.repair.rollback import RejectedMember, RejectedValue
from socore._constraints.decoding.scanner import Location

_NOTHING = sys.maxsize


@frozen(kw_only=True, eq=False)
class Frame:
    """The checks of an object or array that is being written."""

    outer: Frame | None
    start: int
    is_object: bool
    check_tree: CheckTree | None
    outer_hold: int
    """The first byte held for a check that cannot be made before this container closes."""
    each: Check | None
    """`propertyNames` or `uniqueItems`, which are checked member by member."""
    _seen: dict[str, None] = field(factory=dict)  # a set that can pop its newest

    def repeats(self, identity: str, index: int) -> bool:
        """Note the key or item at `index`, and say whether an earlier one equals it."""
        while len(self._seen) > index:  # left behind by a rollback
            self._seen.popitem()
        known = identity in self._seen
        self._seen[identity] = None
        return known


@frozen(kw_only=True, eq=False)
class Rules:
    """The checks of one JSON leaf. Each takes the frame around a location, and may raise `FailedCheck`."""

    original: Original
    check_tree: CheckTree | None
    expectation: Expectation
    max_blanks: int
    max_digits: int
    open_keys: bool
    """Whether the grammar lets the model make up keys, and so repeat one."""

    def held(self, frame: Frame | None, location: Location) -> int:
        """Hold an unchecked member from before its comma, since a repair may close the container there."""
        if frame is None:
            return _NOTHING
        if frame.is_object:
            checked = frame.each is not None or (self.open_keys and location.before > 0)
            waits = location.key is None and checked
        else:
            waits = frame.each is not None and location.before > 0
        return min(frame.outer_hold, location.previous_end) if waits else frame.outer_hold

    def checks(self, frame: Frame | None, location: Location, first_byte: int) -> Sequence[Check]:
        """List what awaits the value that begins with this byte."""
        tree = self._check_tree(frame, location)
        return [check for check in tree.checks if check.kind == kind_of(first_byte)] if tree else ()

    def open(self, frame: Frame | None, location: Location, text: bytearray, start: int) -> Frame:
        checks = self.checks(frame, location, text[start])
        each = next(filter(_by_member, checks), None)
        own_hold = start if any(check is not each for check in checks) else _NOTHING
        return Frame(
            outer=frame,
            start=start,
            is_object=text[start] == ord("{"),
            check_tree=self._check_tree(frame, location),
            outer_hold=min(self.held(frame, location), own_hold),
            each=each,
        )

    def key(self, frame: Frame, location: Location, span: Value) -> None:
        key, each = location.key or "", frame.each
        if frame.repeats(key, location.before):
            cause = Fault("duplicate key", "", f"{_around(location)} has the key {key!r} twice")
            raise FailedCheck(
                self._rejected(frame, location, span, cause).repair_duplicate, location.previous_end
            )
        if each and not self.original.accepts(each.pointer, key):
            cause = Fault(each.keyword, each.pointer, f"{_around(location)} has the key {key!r}")
            raise FailedCheck(self._rejected(frame, location, span, cause).repair_key, location.previous_end)

    def value(self, frame: Frame | None, location: Location, span: Value, text: bytearray) -> None:
        for check in self.checks(frame, location, text[span.start]):
            if not self.original.accepts_text(check.subschema, text[span.start : span.end]):
                cause = Fault(check.keyword, check.pointer, f"{place(location.path())} does not satisfy it")
                rejected = RejectedValue(self.original, check.subschema, span, location.path(), cause)
                raise FailedCheck(rejected.diagnose, span.start)
        if frame is None:
            self._check_whole(span, text)
        elif frame.each and not frame.is_object:
            self._check_unique(frame, frame.each, location, span, text)

    def _check_tree(self, frame: Frame | None, location: Location) -> CheckTree | None:
        if frame is None:
            return self.check_tree
        return frame.check_tree.child(location.step) if frame.check_tree else None

    def _check_unique(
        self, frame: Frame, each: Check, location: Location, span: Value, text: bytearray
    ) -> None:
        if frame.repeats(canonical(text[span.start : span.end]), location.before):
            cause = Fault(each.keyword, each.pointer, f"{_around(location)} has the same item twice")
            raise FailedCheck(
                self._rejected(frame, location, span, cause).repair_duplicate, location.previous_end
            )

    def _check_whole(self, span: Value, text: bytearray) -> None:
        if not self.original.accepts_text("", text[span.start : span.end]):
            rejected = RejectedValue(
                self.original, "", span, [], Fault("schema", "", "the reply does not satisfy it")
            )
            raise FailedCheck(rejected.diagnose, span.start if self.check_tree else None)

    def _rejected(self, frame: Frame, location: Location, span: Value, cause: Fault) -> RejectedMember:
        each = frame.each
        subschema = None if each is None else each.pointer if frame.is_object else each.subschema
        return RejectedMember(frame.start, location.previous_end, span, cause, self.original, subschema)


def _around(location: Location) -> str:
    return place(location.path()[:-1])


def _by_member(check: Check) -> bool:
    own = check.pointer == f"{check.subschema}/{check.keyword}"
    return own and check.keyword in ("propertyNames", "uniqueItems")
