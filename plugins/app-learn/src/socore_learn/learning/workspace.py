"""The unfinished work of `core learn`: its clock, its progress, and the results that a kill must not lose."""

import fcntl
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from socore import ConfigError
from socore_learn.folder import WORK, write_json

_LINE_SECONDS = 30
"""Between two lines of progress, where there is no terminal to redraw."""
_SAVE_SECONDS = 5


class Workspace:
    def __init__(self, task: Path, key: str, seconds: float, started: float) -> None:
        """Work that was done under another `key` is thrown away. `started` is by the monotonic clock."""
        self.folder, self.budget = task / WORK, seconds
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = (self.folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"Another `core learn` is writing {task}.") from None
        self._path = self.folder / "state.json"
        self._state = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        if self._state.get("key") == key:
            say(f"Going on from an earlier run, which had worked for {clock(self._state['spent'])}.")
        else:
            if self._state:
                say("Starting afresh, since the rows or the flags are not those of the unfinished run.")
            self._state = {"key": key, "spent": 0.0, "results": {}}
            for path in self.folder.glob("*.safetensors"):
                path.unlink()
        self._started, self._saved = started - self._state["spent"], 0.0

    @property
    def spent(self) -> float:
        return float(time.monotonic() - self._started)

    @property
    def left(self) -> float:
        return self.budget - self.spent

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a download, which says nothing of how long learning takes."""
        start = time.monotonic()
        try:
            yield
        finally:
            self._started += time.monotonic() - start

    def has(self, name: str) -> bool:
        return name in self._state["results"]

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """Return the JSON that `work` gives, or that it gave before a kill."""
        if not self.has(name):
            self._state["results"][name] = json.loads(json.dumps(work()))
            self._save()
        return self._state["results"][name]

    @contextmanager
    def stage(self, title: str) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes the share of the stage that is done."""
        console, said = Console(stderr=True), time.monotonic()
        columns = TextColumn(title), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
        with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
            task = bar.add_task(self._time_left(), total=1)

            def show(done: float) -> None:
                nonlocal said
                bar.update(task, completed=done, description=self._time_left())
                if self.spent - self._saved > _SAVE_SECONDS:
                    self._save()
                if not console.is_terminal and time.monotonic() - said > _LINE_SECONDS:
                    said = time.monotonic()
                    say(f"{title}: {done:.0%}, {self._time_left()}")

            if not console.is_terminal:
                say(f"{title}: {self._time_left()}")
            yield show

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def close(self) -> None:
        self._lock.close()

    def _time_left(self) -> str:
        return f"at most {clock(max(self.left, 0))} left"

    def _save(self) -> None:
        self._state["spent"] = self._saved = self.spent
        write_json(self._path, self._state)


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
