"""Shares workers among requests so that slow tasks cannot keep quick ones waiting."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from attrs import define

from socore._constraints.compiling.refusal import Refusal
from socore._constraints.compiling.workers.process import Deadline, Worker
from socore._errors import UnavailableError

T = TypeVar("T")

_GROW_AFTER = 0.25
"""Seconds for which every worker must be stuck before another is started. A burst of quick tasks is done
long before a new process would be."""
_SLOW_AFTER = 1.0
_START_TIMEOUT = 60.0
_TICK = 0.05


@define(eq=False)
class _Turn:
    """One task's claim on the pool."""

    deadline: Deadline
    slow: bool = False
    started: float = 0.0


class _Displaced(Exception):
    """A slow task has to give up its worker."""


class Pool:
    """Up to `size` workers, of which slow tasks may hold all but one.

    A slow task that finds their share taken is killed when a fresh task needs its worker, and waits to
    start again. One worker is kept warm; the others start when it is stuck.
    """

    def __init__(
        self,
        setup: Callable[[], object],
        warm_up: Callable[[Any], object] | None,
        *,
        size: int,
        max_memory: int,
        timeout: float,
    ) -> None:
        self._setup, self._size, self._max_memory, self._timeout = setup, size, max_memory, timeout
        self._warm_up = warm_up
        self._changed = threading.Condition()
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._waiting: list[_Turn] = []
        self._running: list[_Turn] = []
        self._starting = False
        self._start_failure: str | None = None
        self._closed = False

    def run(self, task: Callable[[Any], T], deadline: Deadline, share: float = 1.0) -> T | Refusal:
        """Return `task(context)` from a worker, or a refusal if it crashes or takes too much.

        It may take `share` of the time that is left.
        """
        turn = _Turn(deadline)
        while True:
            try:
                return self._run_once(task, turn, share)
            except _Displaced:
                turn.slow = True
            except Refusal as refusal:
                self._check_open()
                return refusal.with_traceback(None)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for worker in self._workers:
                worker.kill()
            while self._idle:
                self._discard(self._idle.pop())
            self._changed.notify_all()

    def _run_once(self, task: Callable[[Any], T], turn: _Turn, share: float) -> T:
        worker, sound = self._acquire(turn), False
        try:
            outcome: T = worker.run(task, turn.deadline, self._overseer(turn, worker, share))
            sound = True
            return outcome
        finally:
            self._release(turn, worker, sound)

    def _acquire(self, turn: _Turn) -> Worker:
        with self._changed:
            self._start_failure = None
            self._waiting.append(turn)
            try:
                while not (worker := self._take(turn)):
                    self._wait(turn)
            finally:
                self._waiting.remove(turn)
                self._changed.notify_all()
            turn.started = time.monotonic()
            self._running.append(turn)
            return worker

    def _take(self, turn: _Turn) -> Worker | None:
        # Newest first: after a flood of slow tasks, the next request should not wait for them all.
        fresh = [other for other in self._waiting if not other.slow]
        if turn is not (fresh or self._waiting)[-1] or (turn.slow and not self._room_for_slow()):
            return None
        while self._idle:
            worker = self._idle.pop()
            if worker.usable:
                return worker
            self._discard(worker)
        return None

    def _wait(self, turn: _Turn) -> None:
        self._check_open()
        if self._start_failure and not self._workers:
            raise UnavailableError(f"No compile worker could be started: {self._start_failure}.")
        if turn.deadline.remaining() <= 0:
            if turn.slow:
                raise turn.deadline.missed()
            raise UnavailableError("Every compile worker has been busy for too long. Try again later.")
        now = time.monotonic()
        if not self._idle and all(now - other.started > _GROW_AFTER for other in self._running):
            self._grow()
        self._changed.wait(_TICK)
        if not turn.slow:  # it has done nothing to earn the wait
            turn.deadline.extend(time.monotonic() - now)

    def _overseer(self, turn: _Turn, worker: Worker, share: float) -> Callable[[], None]:
        allowed = turn.deadline.remaining()

        def tick() -> None:
            spent = allowed - turn.deadline.remaining()
            if spent >= allowed * share:
                raise turn.deadline.missed()
            if spent > _SLOW_AFTER and not turn.slow:
                with self._changed:
                    if not self._idle:
                        self._grow()  # so that the next task need not wait for a process to start
                    turn.slow = self._room_for_slow()
                    # A kill that costs more than the wait would, on a busy machine, leave every worker cold.
                    if not turn.slow and self._crowded() and spent > _SLOW_AFTER + worker.loading_seconds:
                        raise _Displaced

        return tick

    def _room_for_slow(self) -> bool:
        return sum(turn.slow for turn in self._running) < max(self._size - 1, 1)

    def _crowded(self) -> bool:
        full = len(self._running) == self._size
        return full and any(not turn.slow for turn in self._waiting)

    def _release(self, turn: _Turn, worker: Worker, sound: bool) -> None:
        with self._changed:
            self._running.remove(turn)
            if sound and not self._closed and worker.usable:
                self._idle.append(worker)
            else:
                self._discard(worker)
                if not self._idle:
                    self._grow()
            self._changed.notify_all()

    def _discard(self, worker: Worker) -> None:
        self._workers.discard(worker)
        worker.close()

    def _check_open(self) -> None:
        if self._closed:
            raise UnavailableError("The server is shutting down.")

    def _grow(self) -> None:
        if self._starting or self._closed or len(self._workers) >= self._size:
            return
        try:
            worker = Worker(self._max_memory)
        except OSError as error:
            self._start_failure = str(error)
            return
        self._starting = True
        self._workers.add(worker)
        threading.Thread(target=self._start, args=[worker], name="compile-worker-start", daemon=True).start()

    def _start(self, worker: Worker) -> None:
        failure = _failure_of(worker, self._setup, _START_TIMEOUT)
        sound = failure is None
        if sound and self._warm_up and _failure_of(worker, self._warm_up, self._timeout):
            # A backend that fails even this must not keep the workers from serving the others.
            sound, self._warm_up = False, None
        with self._changed:
            self._starting, self._start_failure = False, failure
            if sound and not self._closed:
                self._idle.append(worker)
            else:
                self._discard(worker)
            self._changed.notify_all()


def _failure_of(worker: Worker, task: Callable[..., object], timeout: float) -> str | None:
    deadline = Deadline(timeout)

    def tick() -> None:
        if deadline.remaining() <= 0:
            raise deadline.missed()

    try:
        worker.run(task, deadline, tick)
    except Exception as error:  # a plugin that cannot be pickled raises anything
        return f"it {error.reason}" if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
    return None
