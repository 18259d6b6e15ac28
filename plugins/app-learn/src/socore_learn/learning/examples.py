"""The labelled rows: reading them, naming those that cannot be learned from, and setting some aside."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Hashable, Sequence
from random import Random
from typing import Any

from attrs import frozen

from socore import ConfigError
from socore_extract.files import RowError
from socore_extract.labels import read_examples
from socore_extract.schema import Schema, types_of
from socore_learn.common.scoring import comparable, compare
from socore_learn.learning.placing import Place
from socore_learn.records import field_of, leaves

FEWEST = 8


@frozen
class Example:
    place: str
    text: str
    record: Any
    places: Sequence[Place] = ()


def load_examples(arguments: Namespace, schema: Schema) -> tuple[list[Example], list[str]]:
    """Return the sound examples, and the place and the cause of each that is left out."""
    labelled = read_examples(arguments, schema)
    if labelled.unlabelled:
        near = [f" Is {column!r} meant for {name}?" for column, name in labelled.unplaced.items() if name]
        raise ConfigError(
            f"These fields have no column, so they cannot be learned: {', '.join(labelled.unlabelled)}. "
            f"Label them, or take them out of the schema.{''.join(near)}"
        )
    problems, by_text = list(labelled.skipped), defaultdict[Hashable, list[Example]](list)
    for item in labelled.items:
        document = item.document
        if document.messages is not None:
            raise ConfigError(
                "A task learns from texts, not from `messages`. Name their column with --column."
            )
        try:
            text = document.read(arguments.encoding).plain_text
            record = _tidy(item.labels.record, schema.root, schema)
            if fault := schema.fault(record):
                raise RowError(f"breaks the schema: {fault}")
            if not text.strip():
                raise RowError("has no text that can be read")
        except RowError as error:
            problems.append(f"{document.place}: {error}")
        else:
            by_text[comparable(text)].append(Example(document.place, text, record))
    examples = []
    for first, *others in by_text.values():
        if rival := next((each for each in others if _differences(first, each)), None):
            fields = ", ".join(_differences(first, rival))
            problems.append(f"{first.place}: has the same text as {rival.place}, but they differ in {fields}")
        else:
            examples.append(first)  # A copy among the rows set aside would flatter the scores.
    return examples, problems


def make_folds(examples: Sequence[Example], count: int, chosen: set[str]) -> list[list[int]]:
    """Deal the rows out so that each fold has its share of each option of the `chosen` fields."""
    order = Random(0).sample(range(len(examples)), len(examples))
    order.sort(key=lambda row: [str(v) for at, v in leaves(examples[row].record) if field_of(at) in chosen])
    folds = [order[start::count] for start in range(count)]
    return [Random(0).sample(fold, len(fold)) for fold in folds]


def _differences(one: Example, other: Example) -> list[str]:
    return list(dict.fromkeys(field_of(c.path) for c in compare(one.record, other.record) if not c.right))


def _tidy(value: Any, written: Any, schema: Schema) -> Any:
    """Leave out what is empty, as a blank cell is, unless the schema requires it. Order keys as it does."""
    subschema = schema.resolve(written)
    if value is None and types_of(subschema) == {"array"}:
        return []
    if isinstance(value, list):
        items = [_tidy(item, subschema.get("items"), schema) for item in value]
        return items if "prefixItems" in subschema else [item for item in items if any(leaves(item))]
    if not isinstance(value, dict):
        return value
    properties, required = subschema.get("properties", {}), subschema.get("required", ())
    members = {key: _tidy(value.get(key), properties.get(key), schema) for key in properties | value}
    return {key: member for key, member in members.items() if key in required or any(leaves(member))}
