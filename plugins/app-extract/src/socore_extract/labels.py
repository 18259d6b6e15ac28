"""Documents with their right answers, from a table of labels or from an output that people have corrected."""

import json
import re
from argparse import Namespace
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from attrs import define, evolve, field, frozen

from socore import ConfigError
from socore.app import Conventions
from socore_extract.corrections import LabelledRows, read_corrected, with_file
from socore_extract.documents import FILE, Document, Inputs
from socore_extract.files import RowError
from socore_extract.notation import conventions_in, read_cell
from socore_extract.schema import Json, Keys, Schema, field_name
from socore_extract.tables import JSON_LINES_SUFFIXES, find_name

_EXPECTED = "expected"
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


@frozen
class Labels:
    record: Any
    fields: Collection[Keys] | None = None
    """Those that have labels, if not all do. The keys leave out the indices of lists."""

    def cover(self, keys: Keys) -> bool:
        return self.fields is None or any(keys[: len(labelled)] == labelled for labelled in self.fields)


@frozen
class Example:
    document: Document
    labels: Labels


@define
class Examples:
    items: list[Example] = field(factory=list)
    skipped: list[str] = field(factory=list)
    """The place and the cause, for each document whose labels cannot be read."""
    unplaced: dict[str, str | None] = field(factory=dict)
    """Each column that is not named like a field, with the unlabelled field that it most resembles."""
    unlabelled: list[str] = field(factory=list)


def read_examples(arguments: Namespace, schema: Schema | None) -> Examples:
    """`arguments` has the `inputs`, and the flags `column`, `encoding`, `limit` and `locale`."""
    examples = Examples()
    for path in arguments.inputs:
        groups = read_corrected(path, schema, arguments.column) if schema else None
        if groups is None:
            groups = _read_table(path, schema, arguments)
        if arguments.limit:
            groups = groups[: max(arguments.limit - len(examples.items) - len(examples.skipped), 0)]
        reader = _Reader(schema, arguments, groups)
        for group in groups:
            try:
                if group.document.problem:
                    raise RowError(group.document.problem)
                examples.items.append(Example(group.document, reader.labels(group)))
            except RowError as error:
                examples.skipped.append(f"{group.document.place}: {error}")
        examples.unplaced |= reader.unplaced
        examples.unlabelled = list(dict.fromkeys([*examples.unlabelled, *reader.unlabelled]))
    return examples


def typed(value: Any, written: Any, schema: Schema, conventions: Conventions) -> Any:
    """Return `value` with each scalar in the type and the form that its subschema has."""
    subschema = schema.resolve(written)
    value = read_cell(value, subschema, conventions)
    if isinstance(value, dict):
        properties = subschema.get("properties", {})
        return {key: typed(member, properties.get(key), schema, conventions) for key, member in value.items()}
    if isinstance(value, list):
        return [typed(item, subschema.get("items"), schema, conventions) for item in value]
    return value


def _read_table(path: Path, schema: Schema | None, arguments: Namespace) -> list[LabelledRows]:
    """Where a document has a row for each of its records or items, rows with the same text are joined."""
    column = arguments.column
    if column is None and path.is_file() and path.suffix.lower() not in JSON_LINES_SUFFIXES:
        raise ConfigError(
            f"{path} has no `_id` of `core extract`. Name the column that has the text with --column."
        )
    inputs = Inputs([path], column=column, encoding=arguments.encoding, chats=column is None)
    if schema is None and "schema" not in inputs.columns:
        raise ConfigError("Give --schema, or a `schema` in each row.")
    joins = (
        schema and _EXPECTED not in inputs.columns and (schema.is_list or _find_list(schema, inputs.columns))
    )
    groups: dict[object, LabelledRows] = {}
    for rank, document in enumerate(inputs):
        key = (document.table, document.content) if joins and document.content else rank
        if column == FILE and not document.problem:
            document = with_file(document, str(document.content), (document.table or path).parent)
        group = groups.setdefault(key, LabelledRows(document, []))
        group.rows.append(document.cells)
        group.document = evolve(group.document, problem=group.document.problem or document.problem)
    return list(groups.values())


def _find_list(schema: Schema, columns: Collection[str]) -> Keys | None:
    """Return the list whose items have columns of their own."""
    for keys in schema.lists().values():
        if any(item != keys and find_name(field_name(item), columns) for item in schema.item_fields(keys)):
            return keys
    return None


class _Reader:
    """Reads the rows of one file, whose unambiguous numbers and dates settle how the others are written."""

    def __init__(self, schema: Schema | None, arguments: Namespace, groups: list[LabelledRows]) -> None:
        self._schema = schema
        rows = [row for group in groups for row in group.rows]
        names = {name: None for row in rows for name in row}
        is_output = any(group.is_output for group in groups)
        columns = [
            name for name in names if is_output or name != find_name(arguments.column or "messages", names)
        ]
        self._items = _find_list(schema, columns) if schema else None
        self._fields = dict(schema.fields) if schema else {}
        if schema and self._items:
            del self._fields[self._items]
            self._fields |= schema.item_fields(self._items)
        self._has_expected = _EXPECTED in names and not is_output and (_EXPECTED,) not in self._fields
        found = {keys: find_name(field_name(keys), columns) for keys in self._fields}
        self._columns = {keys: name for keys, name in found.items() if name is not None}
        cells = ((row.get(name), self._fields[keys]) for keys, name in self._columns.items() for row in rows)
        locale = Conventions.of_locale(arguments.locale) if arguments.locale else Conventions()
        self._conventions = conventions_in(cells) | locale
        self.unlabelled = (
            [] if self._has_expected else [field_name(keys) for keys in found if not found[keys]]
        )
        self.unplaced = {
            name: next(iter(get_close_matches(name.casefold(), self.unlabelled, 1, 0.5)), None)
            for name in columns
            if name not in (*self._columns.values(), FILE) and not self._has_expected and schema
        }

    def labels(self, group: LabelledRows) -> Labels:
        schema, first = self._schema, group.rows[0]
        if self._has_expected and _EXPECTED in first:
            return Labels(self._expected(first[_EXPECTED]))
        if (
            not (schema and any(name in row for name in self._columns.values() for row in group.rows))
            and not group.is_output
        ):
            raise RowError("has no labels: neither `expected` nor a column named like a field")
        assert schema
        rows = [{keys: self._read(row, keys) for keys in self._columns} for row in group.rows]
        if not group.is_output and len(self._columns) > 1:  # With one column, "none" is a likely label.
            if all(value is None for row in rows for value in row.values()):
                raise RowError("has no labels yet: its cells are empty")
            if _TOTAL.fullmatch(str(group.document.content).strip()):
                raise RowError("is a row of totals")
        if schema.is_list:
            return Labels([_nested(row.items()) for row in rows], self._columns)
        size = len(self._items or ())
        inner = [keys for keys in self._columns if self._items and keys[:size] == self._items]
        values = [(keys, self._agreed(keys, group, rows)) for keys in self._columns if keys not in inner]
        if self._items:
            values.append(
                (self._items, [_nested((keys[size:], row[keys]) for keys in inner) for row in rows])
            )
        return Labels(_nested(values), self._columns)

    def _expected(self, cell: Any) -> Any:
        schema = self._schema
        try:
            if isinstance(cell, str) and (schema is None or schema.is_list or () not in schema.fields):
                cell = read_cell(cell, {"type": "object"}, self._conventions)
                if cell is None:
                    raise RowError("must be JSON")
            return typed(cell, schema.root, schema, self._conventions) if schema else cell
        except RowError as error:
            raise RowError(f"has {str(cell)[:80]!r} in {_EXPECTED!r}, with a value which {error}") from None

    def _read(self, row: Json, keys: Keys) -> Any:
        assert self._schema
        cell = row.get(column := self._columns[keys])
        try:
            return typed(cell, self._fields[keys], self._schema, self._conventions)
        except RowError as error:
            raise RowError(f"has {str(cell)[:80]!r} in {column!r}, which {error}") from None

    def _agreed(self, keys: Keys, group: LabelledRows, rows: list[dict[Keys, Any]]) -> Any:
        """A field of the whole document is repeated in each of its rows, and may be corrected in only one."""
        column = self._columns[keys]
        corrected = [row[keys] for rank, row in enumerate(rows) if (rank, column) in group.corrected]
        given = corrected or [row[keys] for row in rows if row[keys] is not None] or [None]
        if other := next(([each] for each in given if each != given[0]), None):
            raise RowError(f"has both {json.dumps(given[0])} and {json.dumps(other[0])} in {column!r}")
        return given[0]


def _nested(values: Iterable[tuple[Keys, Any]]) -> Any:
    record: Json = {}
    for keys, value in values:
        if not keys:
            return value
        parent = record
        for key in keys[:-1]:
            parent = parent.setdefault(key, {})
        parent[keys[-1]] = value
    return record
