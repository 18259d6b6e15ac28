"""Threads on which a grammar library may run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STACK = 64 << 20
"""Well above a compile worker's, so that what passed its trial there cannot overflow here."""
_setting = threading.Lock()


@contextmanager
def large_stacks() -> Iterator[None]:
    """Give a large stack to the threads that start inside. The setting is the whole process's."""
    with _setting:
        usual = threading.stack_size(_STACK)
        try:
            yield
        finally:
            threading.stack_size(usual)
