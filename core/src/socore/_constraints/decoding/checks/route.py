"""Which leaves of a constraint may follow which. It is worked out lazily, as replies get there."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeAlias

from attrs import field, frozen

from socore._constraints.decoding.checks.grammar import GrammarReader
from socore._constraints.decoding.checks.json_text import JsonReader
from socore._constraints.decoding.checks.leaves import Reader
from socore._plugins.constraint import Choice, Concat, Constraint, Literal, Repeat, StructuralTag


@frozen(cache_hash=True)
class _Rest:
    """What is left of a `Concat` or a `Repeat` after `done` parts or rounds, and what is left after that."""

    node: Concat | Repeat = field(eq=id)
    done: int
    then: _Rest | None


_Step: TypeAlias = tuple[Reader, _Rest | None]


class LeafRoute:
    """A constraint with a reader for each leaf. A choice of literals counts as one leaf."""

    def __init__(self, constraint: Constraint, make_reader: Callable[[Constraint], Reader]) -> None:
        leaves = {id(leaf): leaf for leaf in _leaves(constraint)}
        readers = {key: make_reader(leaf) for key, leaf in leaves.items()}
        self.opaque = any(isinstance(leaf, StructuralTag) for leaf in leaves.values()) or any(
            isinstance(reader, GrammarReader) and reader.opaque for reader in readers.values()
        )
        """Whether it has a leaf that only a backend can read."""
        self.whole = _Rest(Concat((constraint,)), 0, None)
        self.only_reader = readers.get(id(constraint))
        """The reader of a constraint that is a single leaf."""
        self.expectations = [one.rules.expectation for one in readers.values() if isinstance(one, JsonReader)]
        """For each JSON leaf."""
        self._readers = readers
        self._nullable = {key: reader.nullable for key, reader in readers.items()}

    def following(self, rest: _Rest | None) -> Iterator[_Step | None]:
        """Yield each leaf that may write the next byte, and None if nothing more need be written."""
        while rest:
            node, done = rest.node, rest.done
            yield from self._continuing(node, done, rest.then)
            if isinstance(node, Concat):
                if not all(map(self._may_be_empty, node.parts[done:])):
                    return
            elif done < node.min and not self._may_be_empty(node.part):
                return
            rest = rest.then
        yield None

    def _opening(self, node: Constraint, then: _Rest | None) -> Iterator[_Step]:
        """Yield each leaf that may write the first byte of `node`."""
        if id(node) in self._readers:
            yield self._readers[id(node)], then
        elif isinstance(node, Choice):
            for option in node.options:
                yield from self._opening(option, then)
        elif isinstance(node, Concat | Repeat):
            yield from self._continuing(node, 0, then)

    def _continuing(self, node: Concat | Repeat, done: int, then: _Rest | None) -> Iterator[_Step]:
        """Yield each leaf of `node` that may write the first byte after `done` parts or rounds."""
        if isinstance(node, Concat):
            for index in range(done, len(node.parts)):
                yield from self._opening(node.parts[index], _Rest(node, index + 1, then))
                if not self._may_be_empty(node.parts[index]):
                    break
        elif node.max is None or done < node.max:
            # With no upper bound, the rounds past the minimum are all alike.
            rounds = done + 1 if node.max is not None else min(done + 1, node.min)
            yield from self._opening(node.part, _Rest(node, rounds, then))

    def _may_be_empty(self, node: Constraint) -> bool:
        if id(node) not in self._nullable:
            match node:
                case Concat(parts):
                    self._nullable[id(node)] = all(map(self._may_be_empty, parts))
                case Choice(options):
                    self._nullable[id(node)] = any(map(self._may_be_empty, options))
                case Repeat(part, least):
                    self._nullable[id(node)] = least == 0 or self._may_be_empty(part)
        return self._nullable[id(node)]


def _leaves(constraint: Constraint) -> Iterator[Constraint]:
    pending = [constraint]
    for node in pending:
        match node:
            case Choice(options) if not all(isinstance(option, Literal) for option in options):
                pending += options
            case Concat(parts):
                pending += parts
            case Repeat(part):
                pending.append(part)
            case _:
                yield node


class Place:
    """A leaf, with everything that has to follow it."""

    def __init__(self, route: LeafRoute, step: _Step, known: dict[_Step, Place]) -> None:
        self.reader, self._rest = step
        self._route, self._known = route, known

    @cached_property
    def onward(self) -> Junction:
        return Junction(self._route, self._rest, self._known)


class Junction:
    """The point between two leaves."""

    def __init__(self, route: LeafRoute, rest: _Rest | None, known: dict[_Step, Place]) -> None:
        self.final = False
        """Whether the reply may end here."""
        self.readers: set[Reader] = set()
        """Those of the leaves that may come next."""
        self._anywhere: list[Place] = []
        self._by_byte: dict[int, list[Place]] = {}
        for step in route.following(rest):
            if step is None:
                self.final = True
                continue
            place = known.setdefault(step, Place(route, step, known))
            self.readers.add(place.reader)
            if place.reader.first_bytes is None:
                self._anywhere.append(place)
            for byte in place.reader.first_bytes or ():
                self._by_byte.setdefault(byte, []).append(place)

    @classmethod
    def before(cls, route: LeafRoute) -> Junction:
        return cls(route, route.whole, {})

    def places(self, byte: int) -> list[Place]:
        """The leaves that may begin with this byte."""
        return self._by_byte.get(byte, []) + self._anywhere
