"""The parts of a long document: the text and the schema with which each is asked about."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from socore_extract.readers.pages import CELL_GAP
from socore_extract.schema import Schema, types_of
from socore_extract.splitting import Span
from socore_extract.values import Value


def excerpt(text: str, spans: Sequence[Span]) -> str:
    return "\n".join(text[slice(*span)] for span in spans).replace(CELL_GAP, " ")


def shift_sources(value: Value, spans: Sequence[Span]) -> None:
    """Turn offsets into an excerpt into offsets into the whole text."""

    def shift(offset: int) -> int:
        for span in spans[:-1]:
            if offset <= span.size:
                return span.start + offset
            offset -= span.size + 1
        return spans[-1].start + offset

    for _, each in value.walk():
        if each.source:
            each.source = {edge: shift(each.source[edge]) for edge in ("start", "end")}


def list_keys(schema: Schema) -> list[str]:
    properties = schema.resolve(schema.root).get("properties", {})
    return [key for key, each in properties.items() if "array" in types_of(schema.resolve(each))]


def only(schema: Schema, keys: Collection[str]) -> Schema | None:
    """The schema of some of a record's fields, or None if they cannot be taken apart."""
    top = schema.resolve(schema.root)
    if () in schema.fields or schema.is_list or re.search(r'"\$ref": "#("|/properties)', json.dumps(top)):
        return None
    properties = {key: each for key, each in top["properties"].items() if key in keys}
    required = [key for key in top.get("required", ()) if key in keys]
    kept = {key: each for key, each in top.items() if key not in ("minProperties", "dependentRequired")}
    return Schema(kept | {"properties": properties, "required": required})


def for_a_part(schema: Schema) -> Schema:
    """A part need not have every field, nor as many items as the whole."""

    def relaxed(written: Any, above: tuple[Any, ...]) -> Any:
        subschema = schema.resolve(written)
        if not subschema.keys() & {"properties", "minItems"} or written in above:
            return written
        loose = {key: each for key, each in subschema.items() if key not in ("minItems", "minProperties")}
        if properties := subschema.get("properties"):
            loose["properties"] = {key: relaxed(each, (*above, written)) for key, each in properties.items()}
            # An empty list says that there is nothing, and a small model passes over a list that it may skip.
            lists = [key for key, each in properties.items() if types_of(schema.resolve(each)) == {"array"}]
            loose["required"] = [key for key in subschema.get("required", ()) if key in lists]
        return loose

    return Schema(relaxed(schema.root, ()))


def surroundings(text: str, places: Collection[Span]) -> list[Span]:
    """The lines of these places, with a line to either side, in order and joined where they meet."""
    spans: list[Span] = []
    for start, end in sorted(places):
        start = text.rfind("\n", 0, max(text.rfind("\n", 0, start), 0)) + 1
        for skip in (0, 1):
            end = found if (found := text.find("\n", end + skip)) >= 0 else len(text)
        if spans and start <= spans[-1].end:
            previous = spans.pop()
            start, end = previous.start, max(end, previous.end)
        spans.append(Span(start, end))
    return spans
