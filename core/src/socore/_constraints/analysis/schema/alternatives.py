"""The normal form as a flat table, which pickles at any depth and is cheap to walk beside a reply."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeAlias

from attrs import field, frozen

from socore._config.settings import KeyOrder
from socore._constraints.analysis import regex
from socore._constraints.analysis.schema.forms import ANY, NEVER, Form, Place
from socore._constraints.analysis.schema.node import kind_of
from socore._constraints.analysis.schema.validation import plain_validator
from socore._regex.printer import anchored

NO_VALUE, ANY_VALUE = 0, 1
"""The rows that every table begins with."""


@frozen(eq=False, slots=False)
class Alternative:
    """One way to write a value. Numbers stand for the rows of the table that describe its members."""

    kind: str
    keywords: Mapping[str, Any] = field(factory=dict)
    """A schema for all that is asked of a scalar. For an object or an array, its counts and its `enum`."""
    properties: Mapping[str, int] = field(factory=dict)
    required: frozenset[str] = frozenset()
    patterns: Mapping[str, int] = field(factory=dict)
    prefix: tuple[int, ...] = ()
    rest: int = ANY_VALUE
    """The row for the keys or items that nothing above describes."""
    exact: bool = True
    """False if some keyword of the caller's is left to the checks on the text."""
    order: KeyOrder = "schema"
    """With `schema` the grammar keeps the keys in order. Otherwise they are left to the key rules."""

    @property
    def least(self) -> int:
        """How many members an object or an array must have."""
        return int(self.keywords.get("minItems") or self.keywords.get("minProperties", 0))

    @cached_property
    def positions(self) -> Mapping[str, int]:
        return {key: position for position, key in enumerate(self.properties)}

    @cached_property
    def required_in_order(self) -> list[str]:
        return [key for key in self.properties if key in self.required]

    @cached_property
    def _written_keys(self) -> list[tuple[bytes, str]]:
        return sorted((written_key(key), key) for key in self.properties)

    def keys_from(self, beginning: bytes) -> Iterator[tuple[bytes, str]]:
        """Yield the listed keys that are written with this beginning, as they are written and as text."""
        keys = self._written_keys
        for index in range(bisect_left(keys, (beginning,)), len(keys)):
            if not keys[index][0].startswith(beginning):
                return
            yield keys[index]

    def member(self, step: str | int) -> int:
        """Return the row for the value under a key or an index."""
        if isinstance(step, int):
            if step >= self.keywords.get("maxItems", step + 1):
                return NO_VALUE
            return self.prefix[step] if step < len(self.prefix) else self.rest
        if step in self.properties:
            return self.properties[step]
        matching = (row for text, row in self.patterns.items() if regex.matches(text, step, search=True))
        return next(matching, self.rest)

    @cached_property
    def accepts(self) -> Callable[[Any], bool]:
        """Tests a scalar of this alternative's kind."""
        if self.keywords.keys() == {"type"} and self.keywords["type"] != "integer":
            return lambda value: True
        return plain_validator(self.keywords).is_valid


Table: TypeAlias = list[tuple[Alternative, ...]]


def written_key(key: str) -> bytes:
    """Return the one spelling that a listed key has, without its quotes."""
    return json.dumps(key, ensure_ascii=False)[1:-1].encode()


def tabulate(
    root: Place, forms: Callable[[Place], Iterable[Form]], orders: Mapping[Form, KeyOrder]
) -> tuple[Table, int]:
    """Return the table of all that `root` can reach, and the root's row."""
    rows = {NEVER: NO_VALUE, ANY: ANY_VALUE}
    table: Table = [(), ()]
    pending = [ANY]

    def add(alternatives: tuple[Alternative, ...]) -> int:
        table.append(alternatives)
        return len(table) - 1

    def row(place: Place) -> int:
        if place not in rows:
            rows[place] = add(()) if place.forms else NO_VALUE
            pending.append(place)
        return rows[place]

    def constant(value: Any) -> Alternative:
        kind, keywords = kind_of(value), {"enum": [value]}
        if kind == "object":
            members = {key: add((constant(member),)) for key, member in value.items()}
            return Alternative(kind, keywords, members, frozenset(value), rest=NO_VALUE)
        if kind == "array":
            items = tuple(add((constant(item),)) for item in value)
            return Alternative(kind, keywords | {"minItems": len(items)}, prefix=items, rest=NO_VALUE)
        return Alternative(kind, keywords)

    def alternatives(form: Form) -> Iterable[Alternative]:
        if "enum" in form.keywords and form.shape.kind in ("object", "array"):
            return map(constant, form.keywords["enum"])
        return (_alternative(form, row, orders.get(form, "schema")),)

    first = row(root)
    for place in pending:
        table[rows[place]] = tuple(each for form in forms(place) for each in alternatives(form))
    return table, first


def _alternative(form: Form, row: Callable[[Place], int], order: KeyOrder) -> Alternative:
    keywords = dict(form.keywords)
    if "pattern" in keywords:
        keywords["pattern"] = anchored(keywords["pattern"])
    further = [{"pattern": anchored(expr)} for expr in keywords.pop("allOf", ())]
    if form.loose:  # Some formats have no pattern.
        further += ({"format": name} for name in getattr(form.shape, "formats", ()))
    return Alternative(
        form.shape.kind,
        properties={key: row(place) for key, place in keywords.pop("properties", {}).items()},
        required=frozenset(keywords.pop("required", ())),
        patterns={
            anchored(keys): row(place) for keys, place in keywords.pop("patternProperties", {}).items()
        },
        prefix=tuple(map(row, keywords.pop("prefixItems", ()))),
        rest=row(keywords.pop("items" if form.shape.kind == "array" else "additionalProperties", ANY)),
        keywords=keywords | {"allOf": further} if further else keywords,
        exact=not form.loose,
        order=order,
    )
