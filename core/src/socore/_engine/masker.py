"""Fills masks on other threads while the forward pass runs, and runs the writers' background work."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from socore._constraints.decoding.bitmask import Mask
from socore._engine.task import Task
from socore._threads import large_stacks

T = TypeVar("T")

PATIENCE = 0.02
"""The seconds that a step waits for masks after its forward pass, and then for background work."""


class Masker:
    """A grammar that has proved slow gets a thread of its own, and joins a step only with its mask ready."""

    def __init__(self, sequences: int, wake: Callable[[], None]) -> None:
        self.seconds = 0.0
        self._wake = wake
        self._quick = ThreadPoolExecutor(min(8, max(2, (os.cpu_count() or 1) // 2)), "masks")
        self._slow = ThreadPoolExecutor(sequences, "slow-masks")

    def start(self, task: Task) -> None:
        """Fill masks beside this step's forward pass."""
        task.masks = _submit(self._quick, self._fill, task)

    def start_aside(self, task: Task) -> None:
        """Fill masks for whichever step comes once they are ready."""
        task.masks = _submit(self._slow, self._fill, task)
        task.masks.add_done_callback(lambda _: self._wake())

    def wait(self, tasks: Sequence[Task]) -> set[Task]:
        """Return the tasks whose masks are too late for this step."""
        pending = {task.masks: task for task in tasks if task.masks and not task.masks.done()}
        if not pending:
            return set()
        late = wait(pending, timeout=PATIENCE).not_done
        for masks in late:
            if masks.cancel():  # it is queued behind slow grammars
                self.start_aside(pending[masks])
            else:
                masks.add_done_callback(lambda _: self._wake())
        return {pending[masks] for masks in late}

    def work_in_background(self, tasks: Sequence[Task]) -> None:
        """Wait a moment for them, and leave those that take longer in their tasks."""
        futures = {_submit(self._slow, _work, task): task for task in tasks}
        for future in wait(futures, timeout=PATIENCE).not_done if futures else ():
            futures[future].background = future
            future.add_done_callback(lambda _: self._wake())

    def close(self) -> None:
        for pool in (self._quick, self._slow):
            pool.shutdown(wait=False, cancel_futures=True)

    def _fill(self, task: Task) -> Mask:
        started = time.thread_time()
        masks = task.writer.masks(task.draft)
        seconds = time.thread_time() - started
        self.seconds += seconds
        task.slow = seconds > PATIENCE * len(masks)
        return masks


def _work(task: Task) -> None:
    with task.isolated():
        task.writer.work_in_background()


def _submit(pool: ThreadPoolExecutor, work: Callable[[Task], T], task: Task) -> Future[T]:
    with large_stacks():  # A pool starts its threads as work comes.
        return pool.submit(work, task)
