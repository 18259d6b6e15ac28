"""What the parts of a JSON value must satisfy beyond the syntax, and how long a stream waits for that."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NamedTuple

from attrs import field, frozen

from socore._constraints.analysis.schema import Check, CheckTree, Expectation
from socore._constraints.decoding.checks.fault import Cause, Flaw
from socore._constraints.decoding.checks.original import Original
from socore._constraints.decoding.checks.spans import Value, canonical, kind_of, place
from socore._constraints.decoding.repair.rollback import Mismatch, RejectedMember

_NOTHING = sys.maxsize


@frozen(kw_only=True, eq=False)
class Container:
    """An object or array that is being written."""

    slot: Slot
    start: int
    is_object: bool
    depth: int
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


class Slot(NamedTuple):
    """The place of a value: the whole reply, or a member of a container."""

    container: Container | None = None
    position: int = 0
    """How many members come before it."""
    previous_end: int = 0
    """Where the last of those ends, or the opening bracket."""
    key: str | None = None
    """None in an array, and in an object until the key is read."""

    @property
    def step(self) -> str | int:
        return self.position if self.key is None else self.key

    def path(self) -> list[str | int]:
        return [*self.container.slot.path(), self.step] if self.container else []


@frozen(kw_only=True, eq=False)
class Rules:
    """The checks of one JSON leaf. A method that finds a part wanting raises a Flaw."""

    original: Original
    check_tree: CheckTree | None
    expectation: Expectation
    max_blanks: int
    max_digits: int
    open_keys: bool
    """Whether the grammar lets the model make up keys, and so repeat one."""

    def held(self, slot: Slot) -> int:
        """Hold an unchecked member from before its comma, since a repair may close the container there."""
        container = slot.container
        if container is None:
            return _NOTHING
        if container.is_object:
            waits = slot.key is None and (
                container.each is not None or (self.open_keys and slot.position > 0)
            )
        else:
            waits = container.each is not None and slot.position > 0
        return min(container.outer_hold, slot.previous_end) if waits else container.outer_hold

    def checks(self, slot: Slot, first_byte: int) -> Sequence[Check]:
        """List what awaits the value that begins with this byte."""
        check_tree = self._check_tree(slot)
        return (
            [check for check in check_tree.checks if check.kind == kind_of(first_byte)] if check_tree else ()
        )

    def open(self, slot: Slot, text: bytearray, start: int) -> Container:
        checks = self.checks(slot, text[start])
        each = next(filter(_by_member, checks), None)
        return Container(
            slot=slot,
            start=start,
            is_object=text[start] == ord("{"),
            depth=slot.container.depth + 1 if slot.container else 1,
            check_tree=self._check_tree(slot),
            outer_hold=min(
                self.held(slot), start if any(check is not each for check in checks) else _NOTHING
            ),
            each=each,
        )

    def key(self, container: Container, slot: Slot, span: Value, text: bytearray) -> str:
        written = text[span.start + 1 : span.end - 1]
        key: str = span.parse(text) if b"\\" in written else written.decode()
        each = container.each
        if container.repeats(key, slot.position):
            cause = Cause("duplicate key", "", f"{place(container.slot.path())} has the key {key!r} twice")
            raise Flaw(
                self._rejected_member(container, slot, span, cause).repair_duplicate, slot.previous_end
            )
        if each and not self.original.accepts(each.pointer, key):
            cause = Cause(each.keyword, each.pointer, f"{place(container.slot.path())} has the key {key!r}")
            raise Flaw(self._rejected_member(container, slot, span, cause).repair_key, slot.previous_end)
        return key

    def value(self, slot: Slot, span: Value, text: bytearray) -> None:
        for check in self.checks(slot, text[span.start]):
            if not self.original.accepts_text(check.subschema, text[span.start : span.end]):
                cause = Cause(check.keyword, check.pointer, f"{place(slot.path())} does not satisfy it")
                raise Flaw(
                    Mismatch(self.original, check.subschema, span, slot.path(), cause).diagnose, span.start
                )
        container = slot.container
        if container is None:
            self._check_whole(span, text)
        elif container.each and not container.is_object:
            self._check_unique(container, container.each, slot, span, text)

    def _check_tree(self, slot: Slot) -> CheckTree | None:
        if slot.container is None:
            return self.check_tree
        return slot.container.check_tree.child(slot.step) if slot.container.check_tree else None

    def _check_unique(
        self, container: Container, each: Check, slot: Slot, span: Value, text: bytearray
    ) -> None:
        if container.repeats(canonical(text[span.start : span.end]), slot.position):
            cause = Cause(
                each.keyword, each.pointer, f"{place(container.slot.path())} has the same item twice"
            )
            raise Flaw(
                self._rejected_member(container, slot, span, cause).repair_duplicate, slot.previous_end
            )

    def _check_whole(self, span: Value, text: bytearray) -> None:
        if not self.original.accepts_text("", text[span.start : span.end]):
            cause = Cause("schema", "", "the reply does not satisfy it")
            raise Flaw(
                Mismatch(self.original, "", span, [], cause).diagnose, span.start if self.check_tree else None
            )

    def _rejected_member(self, container: Container, slot: Slot, span: Value, cause: Cause) -> RejectedMember:
        each = container.each
        subschema = None if each is None else each.pointer if container.is_object else each.subschema
        return RejectedMember(container.start, slot.previous_end, span, cause, self.original, subschema)


def _by_member(check: Check) -> bool:
    own = check.pointer == f"{check.subschema}/{check.keyword}"
    return own and check.keyword in ("propertyNames", "uniqueItems")
