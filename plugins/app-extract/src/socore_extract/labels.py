"""The right answer of a labelled row."""

import json
import re
from collections.abc import Collection
from typing import Any

from attrs import frozen

from socore_extract.files import RowError
from socore_extract.schema import Json, Keys, Schema, field_name, types_of
from socore_extract.tables import find_name

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@frozen
class Labels:
    record: Any
    fields: Collection[Keys] | None = None
    """Those that have labels, if not all do."""

    def cover(self, keys: Keys) -> bool:
        return self.fields is None or any(keys[: len(labelled)] == labelled for labelled in self.fields)


def read_labels(cells: Json, schema: Schema | None, text_column: str | None) -> Labels:
    if "expected" in cells and not (schema and ("expected",) in schema.fields):
        expected = cells["expected"]
        is_record = schema is None or schema.is_list or () not in schema.fields
        return Labels(_parse("expected", expected) if is_record and isinstance(expected, str) else expected)
    record: Json = {}
    fields = []
    columns = [name for name in cells if name != find_name(text_column or "", cells)]
    for keys, subschema in schema.fields.items() if schema else ():
        if (column := find_name(field_name(keys), columns)) is not None:
            fields.append(keys)
            label = _typed(column, cells[column], subschema)
            if not keys:
                return Labels(label)
            parent = record
            for key in keys[:-1]:
                parent = parent.setdefault(key, {})
            parent[keys[-1]] = label
    if not fields:
        raise RowError("has no labels: neither `expected` nor a column named like a field")
    return Labels(record, fields)


def _typed(column: str, cell: Any, subschema: Json) -> Any:
    """A CSV cell is always text, so the schema says what it stands for."""
    if not isinstance(cell, str):
        return cell
    text, types = cell.strip(), types_of(subschema) - {"null"}
    if not text or "string" in types or text in subschema.get("enum", ()):
        return text
    if types & {"array", "object"}:
        return _parse(column, text)
    if types == {"boolean"} and text.casefold() in _BOOLEANS:
        return _BOOLEANS[text.casefold()]
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    if types:
        example = "true or false" if types == {"boolean"} else "a number such as 1234.5"
        raise RowError(f"has {text!r} in {column!r}, which must be {example}")
    return text


def _parse(column: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise RowError(f"has {text[:80]!r} in {column!r}, which must be JSON") from None
