"""The engine's thread, which is reached only through messages."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from socore._config import EngineArgs
from socore._engine.messages import Event, Failed, Job, Stats
from socore._engine.stepper import Stepper
from socore._engine.task import send
from socore._errors import UnavailableError
from socore._plugins.runner import Runner
from socore._plugins.vocabulary import Vocabulary
from socore._threads import large_stacks

logger = logging.getLogger("socore.engine")


class Engine:
    """Any thread may call it. A job's sink is called on the engine's thread, and must not block."""

    def __init__(
        self,
        runner: Runner,
        vocabulary: Vocabulary,
        args: EngineArgs,
        on_death: Callable[[BaseException], None] | None = None,
    ) -> None:
        limits = runner.limits
        self.context = min(limits.context, limits.blocks * limits.block_size)
        """The most tokens that a prompt and its reply may have together."""
        self.alive = True
        self._runner = runner
        self._on_death = on_death
        self._lock = threading.Lock()  # no message is posted once `alive` is false
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._stepper = Stepper(runner, vocabulary, args, self._wake)
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        with large_stacks():
            self._thread.start()

    def submit(self, job: Job, sink: Callable[[Event], None]) -> None:
        with self._lock:
            if not self.alive:
                raise UnavailableError("The engine has stopped.")
            self._inbox.put(partial(self._stepper.add, job, sink))

    def abort(self, job: Job) -> None:
        self._inbox.put(partial(self._stepper.remove, job))

    def stats(self) -> Stats:
        return self._stepper.stats()

    def close(self) -> None:
        """Fail the jobs that are unfinished, and release the runner."""
        with self._lock:
            self.alive = False
        self._wake()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _wake(self) -> None:
        self._inbox.put(lambda: None)

    def _run(self) -> None:
        death = None
        try:
            while self.alive:
                self._read_inbox()
                if not self._stepper.step() and self.alive:
                    self._inbox.get()()
        except BaseException as error:
            logger.exception("The engine died")
            death = error
        with self._lock:
            self.alive = False
        try:
            self._fail_all("The engine died." if death else "The server is shutting down.")
        finally:  # a death may have left the accounts broken
            if death and self._on_death:
                self._on_death(death)
        self._stepper.close()
        self._runner.close()

    def _read_inbox(self) -> None:
        with suppress(Empty):
            while True:
                self._inbox.get_nowait()()

    def _fail_all(self, reason: str) -> None:
        self._read_inbox()
        for job, task in list(self._stepper.tasks.items()):
            self._stepper.remove(job)
            send(task.sink, Failed(UnavailableError(reason)))
