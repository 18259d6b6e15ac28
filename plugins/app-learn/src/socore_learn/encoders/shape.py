"""A schema as a tree whose leaves are copied from the text or chosen among options."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen

from socore.app import Conventions, forms, read_value, validator
from socore_learn.records import Json

_PRINTED_FORMATS = ("date", "time", "date-time")


@frozen(kw_only=True)
class Shape:
    """An object has `members`, a list has `items`, and anything else is a leaf with a `schema`."""

    name: str
    """A pointer with `*` for the items of lists."""
    required: bool = False
    nullable: bool = False
    members: dict[str, Shape] | None = None
    items: Shape | None = None
    schema: Json = field(factory=dict)
    options: list[Any] | None = None
    """For a leaf that is chosen. None among them stands for no value."""
    most_words: int = 1
    """For a leaf that is copied."""
    usual: bool = False
    """For an object: nearly every example has it, so it is written even with nothing copied in it."""
    most_items: int | None = None
    repeats: bool = False
    """For a list: its examples have several objects, or else the same scalar twice."""

    @classmethod
    def from_json(cls, data: Json) -> Shape:
        members = data["members"] and {key: cls.from_json(each) for key, each in data["members"].items()}
        return evolve(cls(**data), members=members, items=data["items"] and cls.from_json(data["items"]))

    def walk(self) -> Iterator[Shape]:
        yield self
        for child in [self.items] if self.items else (self.members or {}).values():
            yield from child.walk()

    @cached_property
    def copied(self) -> list[Shape]:
        return [each for each in self.walk() if each.is_leaf and each.options is None]

    @cached_property
    def chosen(self) -> list[Shape]:
        return [each for each in self.walk() if each.options is not None]

    @property
    def is_leaf(self) -> bool:
        return self.members is None and self.items is None

    @property
    def is_item(self) -> bool:
        return self.name.endswith("/*")

    @cached_property
    def is_text(self) -> bool:
        """Whether a value is the text's own words, and not a number or a date that is read from them."""
        return "string" in self.schema.get("type", "string") and (
            self.schema.get("format") not in _PRINTED_FORMATS
        )

    @cached_property
    def _validator(self) -> Any:
        return validator(self.schema)

    def read(self, printed: str, conventions: Conventions) -> list[Any]:
        """Return each value that this leaf allows and that `printed` may mean."""
        if self.is_text:
            value = printed if self.schema.get("x-quote") else " ".join(printed.split())
            return [value] if self._validator.is_valid(value) else []
        values = []
        for reading in read_value(printed, conventions):
            written = (json.loads(form.json) for form in forms(reading))
            values += [each for each in written if self._validator.is_valid(each)][:1]
        is_integer = "number" not in self.schema.get("type", "")
        return [int(each) if is_integer and isinstance(each, float) else each for each in values]
