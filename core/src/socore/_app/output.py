"""Writing results so that a kill or a full disk loses none that were written."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from socore._errors import ConfigError


class OutputFile:
    """Lines that one process appends. If it dies, all are whole but the last, which the next run cuts off."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists() and not path.is_file():
            raise ConfigError(f"{path} must be a regular file, since a job resumes from its output.")
        with _writing(path):
            self._file = path.open("a+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise ConfigError(f"Another job is writing {path}.") from None

    def resume(self, start: bytes) -> Iterator[bytes]:
        """Yield the lines. An unfinished last one is cut off, if it begins with `start` as all do."""
        self._file.seek(0)
        for line in self._file:
            if not line.endswith(b"\n") and start.startswith(line[: len(start)]):
                self._file.truncate(self._file.tell() - len(line))
                return
            yield line

    def append(self, line: bytes) -> None:
        with _writing(self.path):
            self._file.write(line + b"\n")
            self._file.flush()

    def clear(self) -> None:
        self._file.truncate(0)

    def close(self) -> None:
        # Going through the descriptor leaves out a line that the disk has already refused.
        with self._file.raw as raw:
            os.fsync(raw.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` in one step unless the block raises."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.new")
    try:
        with _writing(path), draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
