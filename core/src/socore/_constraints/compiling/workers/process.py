"""The server's side of one worker."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Pipe
from typing import Any

import psutil

from socore._constraints.compiling.refusal import Refusal
from socore._constraints.compiling.workers import child

_TICK = 0.02
_MAX_IMPORT_GAP = 2.0
_MAX_GRACE = 60.0
_MAX_LEFTOVER = 512 << 20
"""What an idle worker may hold beyond its imports. Setting up a large vocabulary has to fit."""

# Not multiprocessing, which would import the caller's main module and refuses to start under a daemon.
_LAUNCH = f"import sys; sys.path[:] = sys.argv[2:]; from {child.__name__} import main; main(int(sys.argv[1]))"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}


class Deadline:
    """The time that one request may spend on compiling. Waiting and loading extend it, up to a point."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds
        self._latest = self._end + _MAX_GRACE

    def remaining(self) -> float:
        return self._end - time.monotonic()

    def extend(self, seconds: float) -> None:
        self._end = min(self._end + seconds, self._latest)

    def missed(self) -> Refusal:
        return Refusal(f"did not finish in time (compile_timeout is {self.seconds:g} s)", lasting=False)


class Worker:
    """A process that one thread uses at a time."""

    def __init__(self, max_memory: int) -> None:
        self._max_memory = max_memory
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _LAUNCH, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD,
                start_new_session=True,  # Ctrl-C is for the server, which may still have requests to drain
            )
        self._usage = psutil.Process(self._process.pid)
        self._loaded_size = 0
        self.loading_seconds = 0.0
        """The time spent on imports, which a replacement would have to spend again."""

    @property
    def usable(self) -> bool:
        """False once it is dead, or holds on to much of the memory that a past task took."""
        return self._process.poll() is None and self._size() - self._loaded_size < _MAX_LEFTOVER

    def run(self, task: Callable[..., Any], deadline: Deadline, tick: Callable[[], None]) -> Any:
        """Return the task's outcome. `tick` is called while waiting, and raises to give up."""
        try:
            self._connection.send(task)
            return self._outcome(deadline, tick)
        except (EOFError, OSError):
            raise self._death() from None

    def kill(self) -> None:
        """End the process. Any thread may call this."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        with self._process, self._connection:
            self.kill()

    def _outcome(self, deadline: Deadline, tick: Callable[[], None]) -> Any:
        reported, baseline = time.monotonic(), self._size()
        while True:
            if self._connection.poll(_TICK):
                message = self._connection.recv()
                if message != child.IMPORTING:
                    return message
                now = time.monotonic()
                gap = min(now - reported, _MAX_IMPORT_GAP)
                deadline.extend(gap)
                self.loading_seconds += gap
                reported = now
                self._loaded_size = baseline = self._size()
            elif self._size() - baseline > self._max_memory:
                # Resident size, because libraries reserve far more address space than they use.
                raise Refusal(f"took more memory than compile_memory ({self._max_memory} bytes)")
            tick()

    def _size(self) -> int:
        try:
            return self._usage.memory_info().rss
        except psutil.Error:
            return 0

    def _death(self) -> Refusal:
        self.kill()
        code = self._process.returncode
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        from_outside = -code in (signal.SIGKILL, signal.SIGTERM)
        return Refusal(f"crashed its compile worker ({cause})", lasting=not from_outside)
