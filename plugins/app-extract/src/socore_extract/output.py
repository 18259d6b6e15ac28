"""Saving results to a file that people may be editing.

Each result is first appended to a journal beside the output, so a kill loses none. Now and then the output is
read as it is on disk, the journal is applied to it, and the new version takes its place in one step.
"""

import json
import shutil
import time
from contextlib import suppress
from pathlib import Path

from attrs import asdict

from socore import ConfigError
from socore.app import OutputFile, replacing
from socore_extract.files import logger
from socore_extract.layout import Draft, Layout
from socore_extract.outputs import Table, open_table
from socore_extract.updating import Update, apply_updates

_WORK_FOR_EACH_SAVE = 20
"""Saves are this many times their own duration apart, so they take a fixed share of a job of any size."""
_LEAST_SECONDS = 1.0


class _EditedError(Exception):
    """Someone saved the file while we were writing our version of it."""


class Output:
    def __init__(self, path: Path, layout: Layout) -> None:
        self._path, self._layout = path, layout
        if not path.parent.is_dir():
            raise ConfigError(f"There is no folder {path.parent} for {path}.")
        target = path.resolve()
        self._journal = OutputFile(target.with_name(f".{target.name}.journal"))
        if target.is_file():
            self._journal.path.chmod(target.stat().st_mode | 0o600)  # It holds the same data.
        self._pending = [_parse(line) for line in self._journal.resume(b"{")]
        self._table: Table | None = None
        self._due = 0.0

    def add(self, update: Update) -> None:
        self._journal.append(json.dumps(asdict(update)).encode())
        self._pending.append(update)

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            started = time.monotonic()
            with suppress(
                ConfigError
            ):  # The file may be half saved by a spreadsheet. The last save will tell.
                self.save()
            self._wait(started)

    def save(self) -> Table:
        """Return the table as it now is, for reading only."""
        started = time.monotonic()
        while self._pending or not self._table:
            version, table = self._stat(), open_table(self._path, self._layout.columns)
            with suppress(_EditedError):
                if self._pending:
                    self._write(table, version)
                self._table = table
        self._wait(started)
        return self._table

    def close(self) -> None:
        if not self._pending:
            self._journal.path.unlink(missing_ok=True)
        self._journal.close()

    def _write(self, table: Table, version: object) -> None:
        apply_updates(table, self._layout, self._pending)
        with replacing(self._path) as file:
            table.write(file)
            if self._stat() != version:
                raise _EditedError
            if table.backup_reason:
                backup = self._path.with_name(
                    f".{self._path.stem}.{time.strftime('%Y%m%d-%H%M%S')}{self._path.suffix}"
                )
                shutil.copy2(self._path, backup)
                logger.warning(
                    "%s is kept as you saved it in %s, since %s.", self._path, backup, table.backup_reason
                )
        self._journal.clear()
        self._pending.clear()

    def _wait(self, started: float) -> None:
        now = time.monotonic()
        self._due = max(self._due, now + max(_WORK_FOR_EACH_SAVE * (now - started), _LEAST_SECONDS))

    def _stat(self) -> object:
        with suppress(FileNotFoundError):
            found = self._path.stat()
            return found.st_ino, found.st_size, found.st_mtime_ns
        return None


def _parse(line: bytes) -> Update:
    try:
        entry = json.loads(line)
        return Update(**entry | {"drafts": [Draft(**draft) for draft in entry["drafts"]]})
    except (ValueError, TypeError, KeyError):
        return Update(
            "", None, {}
        )  # A power cut may leave a line of noise. Its document is simply read again.
