"""Which documents need the model: matching the inputs to the rows that the output already has.

An id has three digests. The first is of the document's name, which is its path, and for a table's row also
its first cell other than the text. The second is of its content, and the third of the job's settings.
"""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import define, field

from socore_extract.documents import FILE, Document
from socore_extract.layout import Layout
from socore_extract.outputs import Row, Table
from socore_extract.tables import find_name
from socore_extract.written import Written, canonical, digest


@define(eq=False)
class Task:
    document: Document
    name: str
    content: str
    has_key: bool
    """Whether the name alone could tell the document from others."""
    id: str
    old_id: str | None = None
    reason: str | None = "new"
    """Why it needs the model, if it does."""


@define
class Plan:
    tasks: list[Task]
    relabelled: list[Task] = field(factory=list)
    """Those that are done, but whose rows have another id or other input cells."""
    orphans: int = 0
    """How many documents have rows, and are not among the inputs."""
    obsolete: list[str] = field(factory=list)
    """The ids of others that are gone, whose rows hold nothing but an error."""


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:12]


def identify(
    documents: Iterable[Document], output: Path, column: str | None, settings: str
) -> Iterator[Task]:
    seen, folder = Counter[tuple[str, str]](), output.resolve().parent
    paths: dict[Path, str] = {}
    for document in documents:
        path = path_of(document)
        if path not in paths:
            paths[path] = os.path.relpath(path.parent.resolve() / path.name, folder)
        if document.table:
            text = find_name(column or "", document.cells)
            key = next(
                (canonical(cell) for name, cell in document.cells.items() if name not in (text, FILE)), ""
            )
            name, content = (
                digest_of(paths[path], key),
                digest_of(key, canonical(document.cells.get(text or ""))),
            )
        else:
            key, name, content = "file", digest_of(paths[path]), file_digest(path)
        seen[name, content] += 1
        if (repeat := seen[name, content]) > 1:
            content = digest_of(content, repeat)
        yield Task(document, name, content, bool(key), f"row_{name}_{content}_{settings[:8]}")


def path_of(document: Document) -> Path:
    return document.table or Path(document.cells[FILE])


def file_digest(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
    return digest_of(None)


def find_source(row: Row, output: Path) -> Path | None:
    """Return the file that a row names, from here or from the output's folder."""
    name = canonical(row.cells.get(FILE))
    return next((path for path in (Path(name), output.parent / name) if os.path.isfile(path)), None)  # noqa: PTH113


def make_plan(tasks: list[Task], table: Table, layout: Layout) -> Plan:
    """Tasks that already have an `old_id` keep it."""
    documents, plan = table.documents(), Plan(tasks)
    _match(tasks, documents, table.path)
    for task in filter(lambda task: task.old_id, tasks):
        written = [Written(table, row) for row in documents[task.old_id or ""]]
        if len(parts := str(task.old_id).split("_")) == 4:
            same_settings = task.id.endswith(parts[3])
            task.reason = (
                "changed" if parts[2] != task.content else None if same_settings else "with other settings"
            )
        if not task.reason and any(each.error for each in written):
            task.reason = "failed"
        cells = {digest(name, cell) for name, cell in _stored(layout, table, task.document).items()} - {""}
        if not task.reason and (
            task.id != task.old_id or (written[0].is_known and cells - {*written[0].digests})
        ):
            plan.relabelled.append(task)
    for identity in documents.keys() - {task.old_id for task in tasks}:
        row, *others = documents[identity]
        known = Written(table, row)
        has_values = others or any(canonical(row.cells.get(name)) for name in layout.field_columns)
        if known.error and not has_values and all(map(known.is_ours, row.cells)):
            plan.obsolete.append(identity)
        else:
            plan.orphans += 1
    return plan


def _stored(layout: Layout, table: Table, document: Document) -> dict[str, Any]:
    cells = layout.input_cells(document).items()
    return {name: cell[: table.longest_cell] if isinstance(cell, str) else cell for name, cell in cells}


def _match(tasks: list[Task], documents: dict[str, list[Row]], output: Path) -> None:
    """First by name and content, then by content as for a moved file, then by a name that is unique."""
    free = {identity: parts[1:3] for identity in documents if len(parts := identity.split("_")) == 4}
    old_names, new_names = Counter(name for name, _ in free.values()), Counter(task.name for task in tasks)

    def is_copy(task: Task, identity: str) -> bool:
        source = None if task.document.table else find_source(documents[identity][0], output)
        return bool(
            source
            and source.resolve() != path_of(task.document).resolve()
            and file_digest(source) == task.content
        )

    for part in (slice(0, 2), slice(1, 2), slice(0, 1)):
        waiting: dict[object, list[str]] = defaultdict(list)
        for identity in reversed(free):
            waiting[*free[identity][part]].append(identity)
        for task in tasks:
            if task.old_id or not (found := waiting.get((task.name, task.content)[part])):
                continue
            if part == slice(1, 2) and is_copy(task, found[-1]):
                continue
            if part == slice(0, 1) and not (
                task.has_key and old_names[task.name] == new_names[task.name] == 1
            ):
                continue
            task.old_id = found.pop()
            del free[task.old_id]
