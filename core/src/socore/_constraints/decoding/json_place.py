"""Where the text of a reply stops, when that is inside JSON, and what the schema allows there."""

from functools import cached_property
from typing import TypeAlias

from attrs import frozen

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.checks.rules import Rules
from socore._constraints.decoding.scanner import Container, Cursor, Location, State

Path: TypeAlias = tuple[str | int, ...]


@frozen(eq=False, slots=False)
class JsonPlace:
    cursor: Cursor
    value_start: int | None
    """Where the unfinished string, number or word begins, if the text stops inside such a value."""
    rules: Rules

    @property
    def location(self) -> Location:
        return self.cursor.location

    @property
    def container(self) -> Container | None:
        return self.cursor.location.container

    @property
    def at_value(self) -> bool:
        """Whether a value is being written, or comes next."""
        return self.cursor.expects_value or self.cursor.state == State.IN_VALUE

    @cached_property
    def path(self) -> Path:
        return tuple(self.location.path())

    @cached_property
    def document_start(self) -> int:
        start = self.cursor.position if self.value_start is None else self.value_start
        container = self.container
        while container:
            start, container = container.start, container.location.container
        return start

    @cached_property
    def expectation(self) -> Expectation:
        """For the value at `path`."""
        return self.rules.expectation.at(self.path)
