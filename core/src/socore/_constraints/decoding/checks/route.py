"""Which leaves of a constraint may follow which. It is worked out as the text gets there."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

from attrs import frozen

from socore._constraints.decoding.checks.leaves import Reader


@frozen(eq=False)
class Leaf:
    reader: Reader

    @property
    def nullable(self) -> bool:
        return self.reader.nullable


@frozen(eq=False, slots=False)
class Series:
    parts: tuple[Route, ...]

    @cached_property
    def nullable(self) -> bool:
        return all(part.nullable for part in self.parts)


@frozen(eq=False, slots=False)
class Fork:
    options: tuple[Route, ...]

    @cached_property
    def nullable(self) -> bool:
        return any(option.nullable for option in self.options)


@frozen(eq=False)
class Loop:
    part: Route
    min: int
    max: int | None

    @property
    def nullable(self) -> bool:
        return self.min == 0 or self.part.nullable


Route: TypeAlias = Leaf | Series | Fork | Loop


class _Rest(NamedTuple):
    """What is left of a series or a loop after `done` parts or rounds, and what is left after that."""

    route: Series | Loop
    done: int
    then: _Rest | None


class Place:
    """A leaf, with everything that has to follow it."""

    def __init__(self, reader: Reader, rest: _Rest | None, known: dict[object, Place]) -> None:
        self.reader = reader
        self._rest, self._known = rest, known

    @cached_property
    def onward(self) -> Junction:
        return Junction(self._rest, self._known)


class Junction:
    """The point between two leaves."""

    def __init__(self, rest: _Rest | None, known: dict[object, Place]) -> None:
        self.final = False
        """Whether the reply may end here."""
        self._anywhere: list[Place] = []
        self._by_byte: dict[int, list[Place]] = {}
        for step in _following(rest):
            if step is None:
                self.final = True
                continue
            leaf, then = step
            place = known.setdefault(step, Place(leaf.reader, then, known))
            if leaf.reader.first_bytes is None:
                self._anywhere.append(place)
            for byte in leaf.reader.first_bytes or ():
                self._by_byte.setdefault(byte, []).append(place)

    @classmethod
    def before(cls, route: Route) -> Junction:
        return cls(_Rest(Series((route,)), 0, None), {})

    def places(self, byte: int) -> list[Place]:
        """The leaves that may begin with this byte."""
        return self._by_byte.get(byte, []) + self._anywhere


def _following(rest: _Rest | None) -> Iterator[tuple[Leaf, _Rest | None] | None]:
    """Yield each leaf that may write the next byte, and None if nothing more need be written."""
    while rest:
        route, done, then = rest
        if isinstance(route, Series):
            for index in range(done, len(route.parts)):
                yield from _opening(route.parts[index], _Rest(route, index + 1, then))
                if not route.parts[index].nullable:
                    return
        else:
            if route.max is None or done < route.max:
                # With no upper bound, the rounds past the least are all alike.
                rounds = done + 1 if route.max is not None else min(done + 1, route.min)
                yield from _opening(route.part, _Rest(route, rounds, then))
            if done < route.min and not route.part.nullable:
                return
        rest = then
    yield None


def _opening(route: Route, then: _Rest | None) -> Iterator[tuple[Leaf, _Rest | None]]:
    """Yield each leaf that may write the first byte of `route`."""
    match route:
        case Leaf():
            yield route, then
        case Fork(options):
            for option in options:
                yield from _opening(option, then)
        case Series(parts):
            for index, part in enumerate(parts):
                yield from _opening(part, _Rest(route, index + 1, then))
                if not part.nullable:
                    break
        case Loop(part, least, most):
            if most != 0:
                yield from _opening(part, _Rest(route, 1 if most is not None else min(1, least), then))
