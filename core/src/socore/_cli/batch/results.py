"""The output of a batch job, which is also its only record of progress.

Rows are appended in the order of the input. Whenever the process dies, the file therefore holds the first
rows whole and at most a part of one more, and a later run needs no other state to go on.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from socore._app.output import OutputFile
from socore._cli.batch.lines import Line
from socore._errors import ConfigError

_SHOWN = 10


def make_row(line: Line, response: Any, code: str | None = None, message: str | None = None) -> bytes:
    error = {"code": code, "message": f"Line {line.number}: {message}"} if message else None
    return json.dumps(
        {"id": line.id, "custom_id": line.custom_id, "response": response, "error": error}
    ).encode()


def read_row(text: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        return {}


def find_answered(output: OutputFile, lines: Iterator[Line]) -> tuple[int, set[str]]:
    """Return how many lines have a row, and the ids of the requests among them that failed."""
    count, failed = 0, set()
    for count, row in enumerate(map(read_row, output.resume(b'{"id": "batch_req_')), 1):
        line = next(lines, None)
        if line is None or row.get("id") != line.id:
            raise ConfigError(
                f"{output.path}, line {count}, is not the result of this input's request {count}. "
                "Name another output file, or delete this one to start afresh."
            )
        if row.get("error") and not line.problem:
            failed.add(line.id)
    return count, failed


def summarise(path: Path, earlier: int) -> int:
    """Name the first rows of each kind that need a look, count them all, and return the exit status."""
    counts = Counter(
        dict.fromkeys(("with errors", "cut short", "with overridden values", "with values left out"), 0)
    )
    with path.open("rb") as file:
        for number, row in enumerate(map(read_row, file), 1):
            for kind, detail in zip(counts, _findings(row), strict=True):
                counts[kind] += bool(detail)
                if detail and counts[kind] <= _SHOWN:
                    print(f"{path}, line {number}, {kind}: {detail}", file=sys.stderr)
    resumed = [f"{earlier} from an earlier run"] if earlier else []
    parts = [f"{number} rows", *resumed, *(f"{count} {kind}" for kind, count in counts.items())]
    print(f"{path}: {', '.join(parts)}.", file=sys.stderr)
    return int(bool(counts["with errors"] or counts["cut short"]))


def _findings(row: dict[str, Any]) -> tuple[Any, ...]:
    body = (row.get("response") or {}).get("body") or {}
    report = body.get("structured_output") or {}
    ends = [
        body.get("status"),
        body.get("stop_reason"),
        *(one["finish_reason"] for one in body.get("choices", ())),
    ]
    is_cut = report and not {"length", "incomplete", "max_tokens"}.isdisjoint(ends)
    error = (row.get("error") or {}).get("message")
    return error, is_cut and "it ran out of tokens", report.get("overridden"), report.get("left_out")
