"""Working out from the schema and the labels how each field gets its value."""

import json
from collections.abc import Sequence
from itertools import product
from typing import Any

from attrs import evolve

from socore.app import Conventions
from socore_extract.schema import Schema, types_of
from socore_learn.common.scoring import comparable
from socore_learn.encoders.shape import Shape
from socore_learn.encoders.words import split_words
from socore_learn.learning.examples import Example
from socore_learn.learning.placing import place_labels
from socore_learn.records import field_of, leaves, pointer

_DEEPEST = 8
_SCALARS = {"string", "number", "integer"}


def shape_of(schema: Schema, records: Sequence[Any]) -> Shape:
    """A part of the schema that has no fixed shape, such as an open object, is left out."""
    return _shape(schema, schema.root, "", list(records), required=True) or Shape(name="", members={})


def with_places(examples: Sequence[Example], shape: Shape) -> list[Example]:
    copied = {leaf.name: leaf for leaf in shape.copied}
    return [evolve(each, places=place_labels(each.text, each.record, copied)) for each in examples]


def reach(examples: Sequence[Example], shape: Shape) -> float:
    """The share of the labels that are options or are in their text, which is all that encoders can give."""
    chosen = {leaf.name for leaf in shape.chosen}
    reached = [
        field_of(location) in chosen or any(place.location == location for place in example.places)
        for example in examples
        for location, _ in leaves(example.record)
    ]
    return sum(reached) / max(len(reached), 1)


def learn_conventions(examples: Sequence[Example], shape: Shape) -> Conventions:
    """Find the decimal mark and the order of dates with which the texts mean their labels."""
    typed = {leaf.name: leaf for leaf in shape.copied if not leaf.is_text}
    pairs = [
        (leaf, example.text[place.start : place.end], dict(leaves(example.record))[place.location])
        for example in examples
        for place in example.places
        if (leaf := typed.get(field_of(place.location)))
    ]
    # Of those that do equally well the first assumes least, and leaves a doubtful value doubtful.
    marks: Any = (None, ".", ",")
    choices = [Conventions(*each) for each in product(marks, (None, "DMY", "MDY", "YMD"))]
    return max(choices, key=lambda one: sum(leaf.read(text, one) == [value] for leaf, text, value in pairs))


def _shape(schema: Schema, written: Any, name: str, values: list[Any], *, required: bool) -> Shape | None:
    """`values` has what each example has here, with None where its enclosing object has nothing."""
    subschema = schema.resolve(written)
    types, given = types_of(subschema) - {"null"}, [value for value in values if value is not None]
    shape = Shape(name=name, required=required, nullable=_is_nullable(written, subschema))
    options = [subschema["const"]] if "const" in subschema else subschema.get("enum")
    if options or types == {"boolean"}:
        options = [each for each in options or (True, False) if each is not None]
        may_lack = len(given) < len(values) and (shape.nullable or not required)
        return evolve(shape, options=options + [None] * may_lack)
    if name.count("/") > _DEEPEST or not (given or required):
        return None
    if subschema.get("properties"):
        members = {
            key: _shape(
                schema,
                member,
                name + pointer([key]),
                [value.get(key) for value in given if isinstance(value, dict)],
                required=key in subschema.get("required", ()),
            )
            for key, member in subschema["properties"].items()
        }
        known = {key: member for key, member in members.items() if member}
        return evolve(shape, members=known, usual=len(given) >= 0.9 * len(values))
    if types == {"array"}:
        lists = [value or [] for value in values]
        items = [item for each in lists for item in each]
        item = _shape(schema, subschema.get("items"), f"{name}/*", items, required=False)
        if item is None or item.items:
            return evolve(shape, items=Shape(name=f"{name}/*", members={}))
        shape = evolve(shape, most_items=subschema.get("maxItems"))
        if item.is_leaf:
            if subschema.get("x-quote"):
                item = evolve(item, schema=item.schema | {"x-quote": True})
            twice = sum(len(set(map(comparable, each))) < len(each) for each in lists)
            return evolve(shape, items=item, repeats=twice > 0.02 * len(lists))
        item = evolve(item, usual=sum(map(bool, lists)) >= 0.9 * len(lists))
        return evolve(shape, items=item, repeats=len(items) > 1.25 * sum(map(bool, lists)))
    if types and types <= _SCALARS and '"$ref"' not in json.dumps(subschema):
        longest = max((len(split_words(str(value))) for value in given), default=0)
        return evolve(shape, schema=subschema, most_words=2 * longest + 8)
    return None


def _is_nullable(written: Any, subschema: dict[str, Any]) -> bool:
    branches = [*written.get("anyOf", ()), *written.get("oneOf", ())] if isinstance(written, dict) else []
    return {"type": "null"} in branches or "null" in types_of(subschema)
