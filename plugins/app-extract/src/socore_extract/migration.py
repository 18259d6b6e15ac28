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
from socore_extract.planning import Task, find_source
from socore_extract.priors import Decisions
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
    column = arguments.column and (find_name(f"input.{arguments.column}", table.header) or arguments.column)
    waiting: dict[object, list[str]] = defaultdict(list)
    for identity, rows in documents.items():
        cell = rows[0].cells.get(find_name(column, rows[0].cells) or "") if column else None
        source = None if column else find_source(rows[0], table.path)
        waiting[source.resolve() if source else canonical(cell)].append(identity)

    in_file = {identity: rank for rank, identity in enumerate(documents)}
    by_path = sorted(documents, key=lambda identity: Path(canonical(documents[identity][0].cells.get(FILE))))
    in_folder = {identity: rank for rank, identity in enumerate(by_path)}
    matched = 0
    for rank, task in enumerate(tasks):
        document = task.document
        key = (
            canonical(document.cells.get(find_name(arguments.column, document.cells) or ""))
            if column
            else None
        )
        if not (found := waiting.get(key if column else Path(document.content).resolve())):
            continue
        fingerprint = _fingerprint(document, documents[found[0]][0])
        ranks = (rank, matched, in_file[found[0]], in_folder[found[0]])
        ids = (
            f"row_{hashlib.sha256(b'%d %s %s' % (each, text, fingerprint)).hexdigest()[:12]}"
            for each in ranks
        )
        confirmed = next((identity for identity in ids if identity in found), None)
        task.old_id, matched = confirmed or found[0], matched + 1
        found.remove(task.old_id)
        is_last = in_file[task.old_id] == len(documents) - 1
        task.reason = None if confirmed and not (is_last and _is_cut(documents[task.old_id])) else "changed"


def _fingerprint(document: Document, row: Row) -> bytes:
    if document.table:
        return hashlib.sha256(json.dumps(document.cells).encode()).digest()
    digest = hashlib.sha256(json.dumps({FILE: row.cells.get(FILE)}).encode())
    with suppress(OSError), Path(document.content).open("rb") as file:
        hashlib.file_digest(file, lambda: digest)
    return digest.digest()


def _is_cut(rows: list[Row]) -> bool:
    """Whether a kill came between two rows of the document."""
    numbers = [str(row.cells.get(RECORD, "")).partition(" of ") for row in rows]
    return all(number != count for number, _, count in numbers)
