"""What the parts of a JSON value must satisfy beyond the syntax, and how long a stream must wait for that."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from functools import partial

from attrs import define, field, frozen

from socore._constraints.checks.blame import Mismatch, Search, blame_string, closing, spellings
from socore._constraints.checks.fault import Cause, Fault, Flaw, History
from socore._constraints.checks.original import Original
from socore._constraints.checks.spans import Member, Value, kind_of, place, spell
from socore._constraints.schema import Check, Watch

_NOTHING = sys.maxsize
_BEYOND_A_DOUBLE = re.compile(rb"[0-9.]{17}|[0-9][eE]")


@define(eq=False)
class Container:
    """An object or array that is being written.

    Cursors share it, and each counts how many members are its own. A rollback leaves later members
    behind, and they are dropped when the next one is added.
    """

    parent: Container | None
    index: int
    key: Member | None
    start: int
    is_object: bool
    depth: int
    watch: Watch | None
    outer_hold: int
    """The start of the outermost check that waits for this container to close."""
    each: Check | None
    """`propertyNames` or `uniqueItems`, which are checked member by member."""
    may_repeat: bool
    members: list[Member] = field(factory=list)
    _identities: dict[str, None] = field(factory=dict)  # a set that pops its newest

    @property
    def closer(self) -> int:
        return ord("}" if self.is_object else "]")

    def path(self, key: str | int | None = None) -> list[str | int]:
        outer = self.parent.path(self.key.key if self.key else self.index) if self.parent else []
        return outer if key is None else [*outer, key]

    def as_value(self, count: int, end: int) -> Value:
        return Value(self.start, end, self.members[:count])

    def held(self, count: int, *, before_key: bool) -> int:
        """Hold a member from before its comma, since the cure for one too many is to close there."""
        if self.is_object:
            waits = before_key and (self.each is not None or (count > 0 and self.may_repeat))
        else:
            waits = self.each is not None and count > 0
        if not waits:
            return self.outer_hold
        return min(self.outer_hold, self.members[count - 1].value.end if count else self.start + 1)

    def repeats(self, identity: str, index: int) -> bool:
        """Note the key or item at `index`, and say whether an earlier one equals it."""
        while len(self._identities) > index:
            self._identities.popitem()
        if identity in self._identities:
            return True
        self._identities[identity] = None
        return False


@frozen(kw_only=True, eq=False)
class Rules:
    """The checks of one JSON leaf. A method that finds a part wanting raises a Flaw."""

    original: Original
    watch: Watch | None
    max_blanks: int
    max_digits: int
    open_keys: bool
    """Whether the grammar lets the model make up keys, and so repeat one."""

    def checks(self, container: Container | None, key: str | int, first_byte: int) -> Sequence[Check]:
        """List what awaits the value that begins with this byte."""
        watch = self._watch(container, key)
        return [check for check in watch.checks if check.kind == kind_of(first_byte)] if watch else ()

    def open(
        self, parent: Container | None, index: int, key: Member | None, text: bytearray, start: int
    ) -> Container:
        name = key.key if key else index
        checks = self.checks(parent, name, text[start])
        each = next(filter(_by_member, checks), None)
        hold = parent.held(index, before_key=False) if parent else _NOTHING
        if any(check is not each for check in checks):
            hold = min(hold, start)
        depth, watch = parent.depth + 1 if parent else 1, self._watch(parent, name)
        return Container(
            parent, index, key, start, text[start] == ord("{"), depth, watch, hold, each, self.open_keys
        )

    def key(self, container: Container, index: int, span: Value, text: bytearray) -> Member:
        written = text[span.start + 1 : span.end - 1]
        key: str = span.parse(text) if b"\\" in written else written.decode()
        held = container.held(index, before_key=True)
        if container.repeats(key, index):
            cause = Cause("duplicate key", "", f"{place(container.path())} has the key {key!r} twice")
            raise Flaw(
                partial(_blame_repeat, container.as_value(index, span.end), span, cause),
                min(held, span.start),
            )
        if container.each and not self.original.accepts(container.each.pointer, key):
            raise Flaw(partial(self._blame_key, container, container.each, index, span), held)
        return Member(span.start, key, span)

    def value(
        self, container: Container | None, index: int, key: Member | None, value: Value, text: bytearray
    ) -> None:
        name = key.key if key else index
        if container is None:
            self._check(None, name, value, text)
            self._check_whole(value, text)
            return
        if container.watch:
            self._check(container, name, value, text)
        if container.each and not container.is_object and container.repeats(_canonical(value, text), index):
            message = f"{place(container.path())} has the same item twice"
            cause = Cause(container.each.keyword, container.each.pointer, message)
            blame = partial(_blame_repeat, container.as_value(index, value.end), value, cause)
            raise Flaw(blame, container.held(index, before_key=False))
        container.members[index:] = [Member(key.start if key else value.start, name, value)]

    def _watch(self, container: Container | None, key: str | int) -> Watch | None:
        if container is None:
            return self.watch
        return container.watch.child(key) if container.watch else None

    def _check(self, container: Container | None, key: str | int, value: Value, text: bytearray) -> None:
        for check in self.checks(container, key, text[value.start]):
            if not self._accepts(check.subschema, value, text):
                path = container.path(key) if container else []
                cause = Cause(check.keyword, check.pointer, f"{place(path)} does not satisfy it")
                raise Flaw(Mismatch(self.original, check.subschema, value, path, cause).blame, value.start)

    def _check_whole(self, value: Value, text: bytearray) -> None:
        if not self._accepts("", value, text):
            cause = Cause("schema", "", "the reply does not satisfy it")
            raise Flaw(
                Mismatch(self.original, "", value, [], cause).blame, value.start if self.watch else None
            )

    def _accepts(self, subschema: str, value: Value, text: bytearray) -> bool:
        """Judge long numbers both as they are written and as the doubles that most clients will read."""
        if not self.original.accepts(subschema, value.parse(text)):
            return False
        if not _BEYOND_A_DOUBLE.search(text, value.start, value.end):
            return True
        return self.original.accepts(
            subschema, json.loads(text[value.start : value.end], parse_float=Decimal)
        )

    def _blame_key(
        self, container: Container, check: Check, index: int, span: Value, text: bytes, history: History
    ) -> Fault:
        key, before = span.parse(text), container.as_value(index, span.end)
        cause = Cause(check.keyword, check.pointer, f"{place(container.path())} may not have the key {key!r}")
        taken = {member.key for member in before.members}
        search, earlier = Search(text, history), history.blame(span.start)

        def accepts(one: str) -> bool:
            return one not in taken and self.original.accepts(check.pointer, one)

        edits = blame_string(search, span, key, self.original.constants(check.pointer), spell, accepts)
        if edits and history.gentle(earlier):
            return search.rule_out(edits, cause)
        if edits := edits or search.writable([closing(text, before, index)]):
            return search.want(edits, cause)
        return cause.fault(span.start, excluded=spellings(text, span))


def _by_member(check: Check) -> bool:
    return (
        check.keyword in ("propertyNames", "uniqueItems")
        and check.pointer == f"{check.subschema}/{check.keyword}"
    )


def _blame_repeat(before: Value, repeated: Value, cause: Cause, text: bytes, history: History) -> Fault:
    """Ask for a new key or item. A model that repeats itself again has no more to say, so close."""
    search = Search(text, history)
    if history.blame(before.start) and (
        edits := search.writable([closing(text, before, len(before.members))])
    ):
        return search.want(edits, cause)
    excluded = list(spellings(text, repeated))
    for member in before.members:
        excluded += [spell(member.key)] if isinstance(member.key, str) else spellings(text, member.value)
    return cause.fault(repeated.start, excluded=tuple(dict.fromkeys(excluded)))


def _canonical(value: Value, text: bytearray) -> str:
    """Spell equal values alike: 1.0 is 1, and keys have no order."""
    instance = json.loads(text[value.start : value.end], parse_float=_whole_if_it_can)
    return json.dumps(instance, sort_keys=True)


def _whole_if_it_can(written: str) -> float:
    number = float(written)
    return int(number) if number.is_integer() else number
