"""What `core extract` says at its end. It is read from the output, so it covers earlier runs too."""

import re
import sys
from collections import Counter

from socore_extract.outputs import Table
from socore_extract.outputs.table import CONFLICTS, REVIEW
from socore_extract.planning import Plan
from socore_extract.written import Written, canonical

_SHOWN = 10
_KINDS = re.compile(r"\b(overridden|left out|unsure): ")


def summarise(table: Table, plan: Plan, notes: Counter[str]) -> int:
    """Name the first errors and marks, count them all, and return the exit status."""
    documents = table.documents()
    errors, reviews, conflicts = [], [], 0
    for task in plan.tasks:
        rows = documents.get(task.id) or documents.get(task.old_id or "", [])
        errors += [error for row in rows if (error := Written(table, row).error)][:1]
        conflicts += any(canonical(row.cells.get(CONFLICTS)) for row in rows)
        reviews += [
            f"{task.document.place}: {text}" for row in rows if (text := canonical(row.cells.get(REVIEW)))
        ]
    for lines in (errors, list(dict.fromkeys(reviews))):
        more = [f"... and {len(lines) - _SHOWN} more."] if len(lines) > _SHOWN else []
        for line in (*lines[:_SHOWN], *more):
            _say("".join(each if each.isprintable() else " " for each in line[:500]))
    earlier = sum(not task.reason for task in plan.tasks)
    resumed = f", {earlier} from an earlier run" if earlier else ""
    kinds = Counter(_KINDS.findall("\n".join(reviews)))
    faults = f"{len(errors)} with errors, {conflicts} with conflicts"
    values = f"{kinds['overridden']} overridden, {kinds['left out']} left out"
    values += f", {kinds['unsure']} unsure" if kinds["unsure"] else ""
    whole = f"{len(plan.tasks)} documents{resumed}, {faults}"
    is_pointers = any(isinstance(row.cells.get(REVIEW), list) for row in table.rows)  # They name no kinds.
    marks = "" if is_pointers else f", with these marks: {values}"
    _say(f"{table.path}: {whole}. {len(reviews)} rows to review{marks}.")
    if plan.orphans:
        notes = notes + Counter({"no longer among the inputs, whose rows are kept": plan.orphans})
    if notes:
        _say(f"Documents: {'; '.join(f'{count} {note}' for note, count in notes.items())}.")
    if errors:
        _say("Failed documents are tried again by the next run. To accept a row as it is, clear its _error.")
    return int(bool(errors))


def _say(line: str) -> None:
    print(line, file=sys.stderr)
