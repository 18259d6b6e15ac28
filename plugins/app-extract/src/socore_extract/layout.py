"""The rows that an extraction becomes: nested for JSON Lines, or else a column for each field."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

from attrs import evolve, field, frozen

from socore import ConfigError
from socore_extract.documents import Document
from socore_extract.extractor import Extraction
from socore_extract.outputs.table import CONFLICTS, ERROR, ID, RECORD, REVIEW, WRITTEN
from socore_extract.schema import Json, Keys, Schema, as_pointer, field_name, pointer_keys
from socore_extract.values import Value

_OURS = (ID, RECORD, ERROR, CONFLICTS, REVIEW, WRITTEN, "_overridden", "_confidence", "_sources")
_NUMBER = {"type": "number"}

Mark: TypeAlias = tuple[str, str]
"""A pointer from a column's value to the one that needs a look, and the reason."""


@frozen
class Draft:
    """A row as the model would have it, before it meets people's corrections."""

    cells: Json
    marks: dict[str, list[Mark]] = field(factory=dict)
    """Why each column needs a look. Under "" is what concerns the whole row."""


@frozen
class Layout:
    schema: Schema
    additions: Collection[str] = ()
    flat: bool = True
    has_pages: bool = False
    items: Keys | None = None
    """The list whose items get a row each."""
    inputs: Collection[str] = ()
    """The columns that the documents bring."""
    has_task: bool = False
    """Whether `_review` names values by their JSON pointers, as a task does, and not by their columns."""

    @property
    def has_records(self) -> bool:
        """Whether a document may have several rows."""
        return self.schema.is_list or self.items is not None

    @cached_property
    def fields(self) -> dict[Keys, Json]:
        """The subschema of each column that the model fills."""
        if not self.flat:
            return {keys[:1]: self.schema.fields.get(keys[:1], {}) for keys in self.schema.fields}
        fields: dict[Keys, Json] = {}
        for keys, subschema in self.schema.fields.items():
            fields |= self.schema.item_fields(keys) if keys == self.items else {keys: subschema}
        return fields

    @cached_property
    def field_columns(self) -> dict[str, Json]:
        return {field_name(keys): subschema for keys, subschema in self.fields.items()}

    @cached_property
    def item_columns(self) -> list[str]:
        """Those that tell the rows of one document apart."""
        items = self.items or ()
        return [field_name(keys) for keys in self.fields if keys[: len(items)] == items[: len(keys)]]

    @cached_property
    def columns(self) -> dict[str, Json]:
        """Every column in order, with the subschema of its cells."""
        extracted = [name for name, _ in self._extracted(Value(None))]
        if clash := next((name for name, times in Counter([*extracted, *_OURS]).items() if times > 1), None):
            raise ConfigError(f"The output would have two columns named {clash!r}. Rename that field.")
        columns: dict[str, Json] = {name: {} for name in (ID, *self._renamed(self.inputs))}
        columns |= {RECORD: {}} if self.has_records else {}
        for name in extracted:
            columns[name] = self.field_columns.get(name, _NUMBER if name.endswith(".confidence") else {})
        return columns | {name: {} for name in (*self._reports(Value(None)), REVIEW, WRITTEN, ERROR)}

    @cached_property
    def report_columns(self) -> list[str]:
        """Those that say more about the fields, such as their confidence."""
        others = {ID, REVIEW, WRITTEN, ERROR, *self.field_columns, *self._renamed(self.inputs)}
        return [name for name in self.columns if name not in others]

    def input_cells(self, document: Document) -> Json:
        return dict(zip(self._renamed(document.cells), document.cells.values(), strict=True))

    def drafts(self, document: Document, extraction: Extraction) -> list[Draft]:
        """Return a row for each record. A document with none still gets a row."""
        whole = extraction.value or Value(None)
        records, count = self._records(whole)
        drafts = []
        for number, record in enumerate(records, 1):
            cells = self.input_cells(document)
            if self.has_records:
                cells[RECORD] = f"{min(number, count)} of {count}"
            for name, value in self._extracted(record):
                if self.flat or value is not None or name in dict(record.members()):
                    cells[name] = value
            error = f"{document.place}: {'; '.join(extraction.errors)}" if extraction.errors else None
            marks = self._marks(record)
            if number == 1 and self.has_records:
                self._mark_list(whole, marks)
            drafts.append(Draft(cells | self._reports(record) | {ERROR: error}, dict(marks)))
        return drafts

    @cached_property
    def _taken(self) -> set[str]:
        return {*_OURS, *(name for name, _ in self._extracted(Value(None)))}

    def _renamed(self, names: Iterable[str]) -> list[str]:
        renamed: dict[str, None] = {}
        for name in names:
            while name in self._taken or name in renamed:
                name = f"input.{name}"
            renamed[name] = None
        return list(renamed)

    def _records(self, whole: Value) -> tuple[list[Value], int]:
        """Return what each row shows, and how many records there are."""
        if not self.has_records:
            return [whole], 1
        items = [item for _, item in whole.at(self.items or ()).members()]
        return [_with(whole, self.items or (), item) for item in items or [Value(None)]], len(items)

    def _extracted(self, record: Value) -> Iterator[tuple[str, Any]]:
        for keys in self.fields:
            name, value = field_name(keys), record.at(keys)
            yield name, value.plain()
            inside = [each for _, each in value.walk()] if self.flat and self.additions else []
            if inside and "confidence" in self.additions:
                known = [each.confidence for each in inside if each.confidence is not None]
                yield f"{name}.confidence", round(min(known), 6) if known else None
            if inside and "sources" in self.additions:
                for part in ("start", "end", "page", "box") if self.has_pages else ("start", "end"):
                    found = [each.source[part] for each in inside if each.source and part in each.source]
                    yield f"{name}.{part}", (found if value.members() else found[0]) if found else None

    def _reports(self, record: Value) -> Json:
        values, reports = record.by_pointer(), dict[str, Any]()
        if "overrides" in self.additions:
            reports["_overridden"] = [pointer for pointer, value in values.items() if value.overridden]
        if not self.flat and "confidence" in self.additions:
            reports["_confidence"] = {
                at: v.confidence for at, v in values.items() if v.confidence is not None
            }
        if not self.flat and "sources" in self.additions:
            reports["_sources"] = {pointer: value.source for pointer, value in values.items() if value.source}
        rivals = {at: list(map(_rival, value.rivals)) for at, value in values.items() if value.rivals}
        return reports | {CONFLICTS: rivals}

    def _marks(self, record: Value) -> dict[str, list[Mark]]:
        marks, values = defaultdict(list), record.by_pointer()
        for pointer, value in values.items():
            # What one part of a document lacked, another may have given.
            doubts = [
                each for each in value.doubts if not each.pointer or pointer + each.pointer not in values
            ]
            reasons = [(pointer + each.pointer, each.reason) for each in doubts]
            if value.rivals:
                others = " or ".join(json.dumps(each.plain(), ensure_ascii=False) for each in value.rivals)
                reasons.append((pointer, f"conflict: another part of the document has {others}"))
            for place, reason in dict.fromkeys(reasons):
                keys = tuple(pointer_keys(place))
                column = next(
                    (keys[:size] for size in range(len(keys) + 1) if keys[:size] in self.fields), None
                )
                inner = as_pointer(keys[len(column or ()) :])
                marks["" if column is None else field_name(column)].append((inner, reason))
        return marks

    def _mark_list(self, whole: Value, marks: dict[str, list[Mark]]) -> None:
        """No row shows the list itself, so the first says what is known against it, such as a lost item."""
        for doubt in whole.at(self.items or ()).doubts:
            marks[""].append((as_pointer(self.items or ()) + doubt.pointer, doubt.reason))


def _with(record: Value, keys: Keys, member: Value) -> Value:
    """Return a copy of `record` that has `member` at `keys`."""
    if not keys:
        return member
    members = record.content if isinstance(record.content, dict) else {}
    return evolve(record, content=members | {keys[0]: _with(record.at(keys[:1]), keys[1:], member)})


def _rival(value: Value) -> Json:
    return {"value": value.plain(), "confidence": value.confidence, **(value.source or {})}
