"""How many threads a step should use."""

import math
import os
from contextlib import suppress
from pathlib import Path

# Past this, memory is saturated for decoding and more threads only lengthen each hand-over.
_MOST = 16
_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked):
        return int(asked)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cpus = min(usable or 1, _MOST)
    # A container's CPU limit does not show in its affinity. It reads "max" where there is none.
    with suppress(OSError, ValueError):
        quota, period = map(int, _QUOTA.read_text().split())
        cpus = min(cpus, math.ceil(quota / period))
    return cpus
