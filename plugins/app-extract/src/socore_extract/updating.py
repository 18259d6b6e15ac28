"""Putting a document's new rows in place of its old ones, around whatever people have typed there."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

from attrs import field, frozen

from socore_extract.common.scoring import pair_up
from socore_extract.layout import Draft, Layout, Mark
from socore_extract.outputs import Row, Table
from socore_extract.outputs.table import ABSENT, ERROR, ID, RECORD, REVIEW, WRITTEN
from socore_extract.schema import Json, as_pointer, field_name
from socore_extract.written import Written, canonical, corrected_digest, digest, join_digests

_NOTES = "_notes"
_GONE = "changed: this row is no longer found in the document, and is kept for what you typed"
_NEW = "changed: this row is new, or you had deleted it"


@frozen
class Update:
    """What a run has to say of one document."""

    id: str
    old_id: str | None
    cells: Json
    """For all of the document's rows, if they are kept."""
    drafts: list[Draft] = field(factory=list)
    """Its new rows."""
    keeps_rows: bool = False
    """The document was not read again, or that failed. Rows that it has keep their values."""


def apply_updates(table: Table, layout: Layout, updates: Sequence[Update]) -> None:
    """Applying an update twice changes nothing more."""
    documents = table.documents()
    for row in chain.from_iterable(documents.values()):
        _adopt(table, layout, row)
    for update in updates:
        rows = documents.pop(update.id, None) or documents.pop(update.old_id or "", [])
        if rows and update.keeps_rows:
            for row in rows:
                _write_cells(table, layout, row, update.id, update.cells)
        elif rows:
            rows = _replace_rows(table, layout, rows, update)
        else:
            rows = [_write_draft(table, layout, Row(), update.id, draft) for draft in update.drafts]
            table.rows += rows
        documents[update.id] = rows


def _replace_rows(table: Table, layout: Layout, rows: list[Row], update: Update) -> list[Row]:
    partners = _pair(table, layout, rows, update.drafts)
    had_records = any(canonical(row.cells.get(name)) for row in rows for name in layout.item_columns)
    paired, current = set(partners.values()), []
    for index, row in enumerate(rows):
        written = Written(table, row)
        if index in paired:
            continue
        row.old_review = canonical(row.cells.get(REVIEW))
        if all(map(written.is_ours, row.cells)):
            row.is_removed = True
        else:
            review = _review(table, layout, {"": [("", _GONE)]})
            _write_cells(table, layout, row, update.id, {REVIEW: review, ERROR: None})
            current.append(row)
    anchor = next((row for row in reversed(rows) if row.number), None)
    for index, draft in enumerate(update.drafts):
        if index in partners:
            row = rows[partners[index]]
        else:
            (anchor.followers if anchor else table.rows).append(row := Row())
            if had_records:
                draft = Draft(draft.cells, draft.marks | {"": [*draft.marks.get("", ()), ("", _NEW)]})
        current.append(_write_draft(table, layout, row, update.id, draft))
    return current


def _pair(table: Table, layout: Layout, rows: list[Row], drafts: list[Draft]) -> dict[int, int]:
    """Map each draft to the row that has at least half of its values, as we wrote them or as they are now."""
    old: list[set[str]] = []
    for row in rows:
        written = Written(table, row)
        now = (digest(name, written.value(name)) for name in layout.item_columns)
        old.append({*now, *(each for name in layout.item_columns for each in written.of(name))} - {""})
    new = [{digest(name, draft.cells.get(name)) for name in layout.item_columns} - {""} for draft in drafts]
    return {
        one: other
        for one, other in pair_up(new, old).items()
        if not layout.has_records or not old[other] or 2 * len(new[one] & old[other]) >= max(len(new[one]), 1)
    }


def _write_draft(table: Table, layout: Layout, row: Row, identity: str, draft: Draft) -> Row:
    written = Written(table, row)
    marks = {name: list(reasons) for name, reasons in draft.marks.items()}
    cells = dict.fromkeys(layout.columns, ABSENT) | draft.cells
    for name in layout.field_columns:
        new, is_ours = draft.cells.get(name), written.is_ours(name)
        if not is_ours:
            marks.pop(name, None)
        if not row.cells or digest(name, new) in (
            digest(name, written.value(name)),
            digest(name, row.cells.get(name)),
        ):
            continue
        if not is_ours and digest(name, new) not in ("", *written.digests):
            marks[name] = [("", f"changed: yours is kept, but the document now gives {_shown(new)}")]
        elif is_ours and canonical(row.cells.get(name)):
            marks.setdefault(name, []).append(("", f"changed: it was {_shown(written.value(name))}"))
    if layout.has_task:
        columns = {field_name(keys): as_pointer(keys) for keys in layout.fields}
        for name, each in marks.items():
            each[:] = ((columns.get(name, "") + pointer, reason) for pointer, reason in each)
    row.marks = {name: _reasons(each) for name, each in marks.items()}
    row.old_review = canonical(row.cells.get(REVIEW))
    _write_cells(table, layout, row, identity, cells | {REVIEW: _review(table, layout, marks)})
    return row


def _write_cells(table: Table, layout: Layout, row: Row, identity: str, cells: Json) -> None:
    """Write those of `cells` that no person has changed, and note them in `_written`."""
    written = Written(table, row)
    digests = dict.fromkeys(written.digests)
    writable = {
        name
        for name in cells
        if written.is_ours(name) or not (name in layout.field_columns or canonical(row.cells.get(name)))
    }
    for name in (REVIEW, ERROR):
        if canonical(cells.get(name)) and name not in writable:  # What we have to say must not go unsaid.
            row.put(
                _NOTES, "; ".join(filter(None, (canonical(row.cells.get(each)) for each in (_NOTES, name))))
            )
            writable.add(name)
    for name, value in (cells | {ID: identity}).items():
        if name in writable or name == ID:
            row.put(name, value)
        if name in (ID, WRITTEN):
            continue
        if isinstance(value, str) and table.longest_cell:
            value = value[: table.longest_cell]
        for each in written.of(name):
            digests.pop(each, None)
        digests[digest(name, None if value is ABSENT else value)] = None
        if name not in writable and name in layout.field_columns:
            digests[corrected_digest(name)] = None
    row.put(WRITTEN, join_digests(digests))


def _adopt(table: Table, layout: Layout, row: Row) -> None:
    """Give digests to a row that has none. Any of its fields may be a correction, even an empty one."""
    written = Written(table, row)
    if written.is_known:
        return
    digests = [digest(ERROR, written.error)]
    for name in layout.report_columns:  # Nobody types a confidence, or the JSON of `_conflicts`.
        if not isinstance(value := written.value(name), str) or (name == RECORD and " of " in value):
            digests.append(digest(name, value))
    if not written.error and any(canonical(row.cells.get(name)) for name in layout.field_columns):
        digests += (corrected_digest(name) for name in layout.field_columns if name in table.header)
    row.put(WRITTEN, join_digests(digests))


def _review(table: Table, layout: Layout, marks: dict[str, list[Mark]]) -> Any:
    """In a sheet it holds each cell's comment word for word, which tells ours from people's."""
    if layout.has_task:
        all_ = [mark for each in marks.values() for mark in each]
        return _reasons(all_) if table.is_flat else list(dict.fromkeys(pointer for pointer, _ in all_))
    reasons = {name: _reasons(each) for name, each in marks.items()}
    if table.is_flat:
        return "; ".join(f"{name}: {reason}" if name else reason for name, reason in reasons.items())
    return reasons


def _reasons(marks: list[Mark]) -> str:
    return "; ".join(f"{pointer} {reason}".lstrip() for pointer, reason in marks)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:200]}..."
