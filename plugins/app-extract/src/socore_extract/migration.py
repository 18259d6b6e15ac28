"""Finding the documents of rows that commit e382a01 wrote.

Their id is one digest of a document's rank among the inputs, the job's settings and the document. The rank is
lost when people sort rows or add files, so rows are found by their input cells, and the id only confirms that
the document and the settings are unchanged. Where it does not, the document is read again, and its cells are
kept.
"""

import hashlib
import json
from argparse import Namespace
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from socore_extract.documents import FILE, Document
from socore_extract.layout import Layout
from socore_extract.outputs import Row, Table
from socore_extract.outputs.table import RECORD
from socore_extract.planning import Task, find_source, path_of
from socore_extract.priors import Decisions
from socore_extract.schema import Json
from socore_extract.tables import find_name
from socore_extract.written import canonical

_SETTINGS = ("column", "instructions", "split_on", "part_size", "extra_body", "decide", "estimate_priors")


def match_released_rows(
    tasks: list[Task], table: Table, layout: Layout, arguments: Namespace, decisions: Decisions
) -> None:
    """Set the `old_id` and the `reason` of each task that has such rows."""
    documents = {identity: rows for identity, rows in table.documents().items() if identity.count("_") == 1}
    if not documents:
        return
    settings = [layout.schema.root, sorted(layout.additions), arguments.engine_args.model]
    settings += [decisions.priors, decisions.shares, *(getattr(arguments, name) for name in _SETTINGS)]
    text = json.dumps(settings, default=str).encode()
    known = {identity.rpartition("_")[0] for identity in table.documents()}
    tasks = [task for task in tasks if task.id.rpartition("_")[0] not in known]
    _match(tasks, documents, table, layout, arguments.column)

    in_file = {identity: rank for rank, identity in enumerate(documents)}
    by_path = sorted(documents, key=lambda identity: Path(canonical(documents[identity][0].cells.get(FILE))))
    in_folder = {identity: rank for rank, identity in enumerate(by_path)}
    for in_input, task in enumerate(task for task in tasks if task.old_id):
        rows = documents[identity := task.old_id or ""]
        fingerprint = _fingerprint(task.document, rows[0])
        ranks = (in_input, in_file[identity], in_folder[identity])
        digests = (hashlib.sha256(b"%d %s %s" % (rank, text, fingerprint)).hexdigest() for rank in ranks)
        is_same = any(f"row_{digest[:12]}" in documents for digest in digests)
        is_cut = in_file[identity] == len(documents) - 1 and _is_cut(rows)
        task.reason = None if is_same and not is_cut else "changed"


def _match(
    tasks: list[Task], documents: dict[str, list[Row]], table: Table, layout: Layout, column: str | None
) -> None:
    """Match a file by its path, and a table's row by its text and if possible its first other cell."""
    names = list(layout.input_cells(tasks[0].document)) if tasks else []
    text = find_name(f"input.{column}", names) or find_name(column or "", names) or ""
    first = next((name for name in names if name not in (text, FILE)), "")
    free = dict(documents)
    for columns in ((text, first), (text,)):
        waiting: dict[object, list[str]] = defaultdict(list)
        for identity, rows in reversed(free.items()):
            source = None if column else find_source(rows[0], table.path)
            waiting[source.resolve() if source else _key(rows[0].cells, columns)].append(identity)
        for task in tasks:
            document = task.document
            key = _key(layout.input_cells(document), columns) if column else path_of(document).resolve()
            if not task.old_id and waiting.get(key):
                task.old_id = waiting[key].pop()
                del free[task.old_id]


def _key(cells: Json, columns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(canonical(cells.get(name)) for name in columns)


def _fingerprint(document: Document, row: Row) -> bytes:
    if document.table:
        return hashlib.sha256(json.dumps(document.cells).encode()).digest()
    digest = hashlib.sha256(json.dumps({FILE: row.cells.get(FILE)}).encode())
    with suppress(OSError), path_of(document).open("rb") as file:
        hashlib.file_digest(file, lambda: digest)
    return digest.digest()


def _is_cut(rows: list[Row]) -> bool:
    """Whether a kill came between two rows of the document."""
    numbers = [str(row.cells.get(RECORD, "")).partition(" of ") for row in rows]
    return all(number != count for number, _, count in numbers)
