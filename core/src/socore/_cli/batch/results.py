"""The output of a batch job, which is also its only record of progress.

Rows are appended in the order of the input. Whenever the process dies, the file therefore holds the first
rows whole and at most a part of one more, and a later run needs no other state to go on.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from socore._cli.batch.lines import Line
from socore._errors import ConfigError


class ResultFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.rows = 0
        self.errors = 0
        if path.exists() and not path.is_file():
            raise ConfigError(f"{path} must be a regular file, since a job resumes from its output.")
        try:
            self._file = path.open("a+b")
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            self._file.close()
            raise ConfigError(f"Another job is writing {path}.") from None

    def skip_answered(self, lines: Iterator[Line]) -> None:
        """Take from `lines` those that have a row, and cut off a row that was left unfinished."""
        self._file.seek(0)
        whole = 0
        for row in self._file:
            if not row.endswith(b"\n") and _could_begin_a_row(row):
                break
            line = next(lines, None)
            result = _parse(row)
            if line is None or result.get("id") != line.id:
                raise ConfigError(
                    f"{self._path}, line {self.rows + 1}, is not the result of this input's request "
                    f"{self.rows + 1}. Name another output file, or delete this one to start afresh."
                )
            self._count(result)
            whole += len(row)
        self._file.truncate(whole)

    def append(self, line: Line, response: dict[str, Any] | None, error: dict[str, Any] | None) -> None:
        result = {"id": line.id, "custom_id": line.custom_id, "response": response, "error": error}
        try:
            self._file.write(json.dumps(result).encode() + b"\n")
            self._file.flush()
        except OSError as failure:
            raise ConfigError(f"Cannot write {self._path}: {failure.strerror}.") from None
        self._count(result)

    def close(self) -> None:
        # Going through the descriptor leaves out a row that the disk has already refused.
        with self._file.raw as raw:
            os.fsync(raw.fileno())

    def _count(self, result: dict[str, Any]) -> None:
        self.rows += 1
        self.errors += result.get("error") is not None


def _could_begin_a_row(text: bytes) -> bool:
    start = b'{"id": "batch_req_'
    return start.startswith(text[: len(start)])


def _parse(row: bytes) -> dict[str, Any]:
    try:
        result = json.loads(row)
    except (ValueError, RecursionError):
        return {}
    return result if isinstance(result, dict) else {}
