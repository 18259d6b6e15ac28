"""The rows that an extraction becomes: nested for JSON Lines, or a column for each field for CSV."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from attrs import frozen

from socore import ConfigError
from socore_extract.documents import Document
from socore_extract.extractor import Extraction
from socore_extract.schema import Json, Schema, field_name
from socore_extract.values import Value

ID, RECORD, ERROR = "_id", "_record", "_error"
_OURS = (ID, RECORD, ERROR, "_conflicts", "_overridden", "_confidence", "_sources")


@frozen
class Layout:
    schema: Schema
    additions: Collection[str]
    flat: bool
    has_pages: bool = False

    def header(self, columns: Collection[str]) -> list[str]:
        names = Counter(name for name, _ in self._extracted(Value(None)))
        names.update(_OURS)
        if clash := next((name for name, times in names.items() if times > 1), None):
            raise ConfigError(f"The output would have two columns named {clash!r}. Rename that field.")
        return list(next(self.rows("", Document(place="", cells=dict.fromkeys(columns)), Extraction(None))))

    def rows(self, identity: str, document: Document, extraction: Extraction) -> Iterator[Json]:
        """Yield a row for each record. A document with none still gets a row."""
        whole = extraction.value or Value(None)
        records = [record for _, record in whole.members()] if self.schema.is_list else [whole]
        taken = {*_OURS, *(name for name, _ in self._extracted(Value(None)))}
        error = "; ".join(extraction.errors)
        for number, record in enumerate(records or [Value(None)], 1):
            row: Json = {ID: identity}
            for name, cell in document.cells.items():
                while name in taken or name in row:
                    name = f"input.{name}"
                row[name] = cell
            if self.schema.is_list:
                row[RECORD] = f"{min(number, len(records))} of {len(records)}"
            for name, value in self._extracted(record):
                if self.flat or value is not None or name in dict(record.members()):
                    row[name] = value
            values = record.by_pointer()
            if "overrides" in self.additions:
                row["_overridden"] = [pointer for pointer, value in values.items() if value.overridden]
            if not self.flat and "confidence" in self.additions:
                row["_confidence"] = {
                    at: v.confidence for at, v in values.items() if v.confidence is not None
                }
            if not self.flat and "sources" in self.additions:
                row["_sources"] = {pointer: value.source for pointer, value in values.items() if value.source}
            row["_conflicts"] = {
                pointer: [_rival(each) for each in value.rivals]
                for pointer, value in values.items()
                if value.rivals
            }
            row[ERROR] = f"{document.place}: {error}" if error else None
            yield row

    def _extracted(self, record: Value) -> Iterator[tuple[str, Any]]:
        if not self.flat:
            for key in dict.fromkeys(keys[:1] for keys in self.schema.fields):
                yield field_name(key), record.at(key).plain()
            return
        for keys in self.schema.fields:
            name, value = field_name(keys), record.at(keys)
            yield name, value.plain()
            inside = [each for _, each in value.walk()]
            if "confidence" in self.additions:
                known = [each.confidence for each in inside if each.confidence is not None]
                yield f"{name}.confidence", round(min(known), 6) if known else None
            if "sources" in self.additions:
                for part in ("start", "end", "page") if self.has_pages else ("start", "end"):
                    found = [each.source[part] for each in inside if each.source and part in each.source]
                    yield f"{name}.{part}", (found if value.members() else found[0]) if found else None


def _rival(value: Value) -> Json:
    return {"value": value.plain(), "confidence": value.confidence, **(value.source or {})}
