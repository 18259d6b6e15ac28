"""The worker's side: run one task after another, and die with the server."""

import fcntl
import gc
import os
import resource
import sys
import threading
import time
from multiprocessing.connection import Connection

IMPORTING = "importing"
"""Sent between a task and its outcome, for as long as the task is importing modules."""

_REPORT_INTERVAL = 0.1


class _ImportReporter:
    """A finder that finds nothing. It tells the pool that time goes on loading a library."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reported = 0.0

    def find_spec(self, *_: object) -> None:
        now = time.monotonic()
        if now - self._reported > _REPORT_INTERVAL and threading.current_thread() is threading.main_thread():
            self._reported = now
            self._connection.send(IMPORTING)


def main(descriptor: int) -> None:
    """Build a context with the first message, then answer each task with `task(context)`."""
    _die_with_parent()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    connection = Connection(descriptor)
    sys.meta_path.insert(0, _ImportReporter(connection))
    try:
        context = connection.recv()()
        connection.send(None)
        while True:
            task = connection.recv()
            gc.disable()  # A large schema's graph stays alive, and scanning it would double the time.
            connection.send(task(context))
            gc.enable()
    except (EOFError, ConnectionError):
        return


def _die_with_parent() -> None:
    """Have the kernel send SIGIO, which is fatal, when the server's end of standard input closes.

    This works in the middle of native code that holds the GIL, where a watching thread would never run.
    PR_SET_PDEATHSIG would fire as soon as the thread that started this process ended.
    """
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
