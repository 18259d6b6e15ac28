"""Fills masks on other threads while the forward pass runs."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from socore._constraints.decoding.bitmask import Mask
from socore._engine.task import Task

PATIENCE = 0.02
"""How many seconds a step waits for masks once its forward pass has returned."""


class Masker:
    """A grammar that has proved slow gets a thread of its own, and joins a step only with its mask ready."""

    def __init__(self, sequences: int, wake: Callable[[], None]) -> None:
        self.seconds = 0.0
        self._wake = wake
        self._quick = ThreadPoolExecutor(min(8, max(2, (os.cpu_count() or 1) // 2)), "masks")
        self._slow = ThreadPoolExecutor(sequences, "slow-masks")

    def start(self, task: Task) -> None:
        """Fill masks beside this step's forward pass."""
        task.masks = self._quick.submit(self._fill, task)

    def start_aside(self, task: Task) -> None:
        """Fill masks for whichever step comes once they are ready."""
        task.masks = self._slow.submit(self._fill, task)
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
