"""The XLA device. Operators on it are only recorded, until `launch` runs them as one program."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch_xla
from numpy.typing import NDArray
from torch import Tensor
from torch_xla.debug import metrics

logger = logging.getLogger("socore.tpu")


def upload(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(np.array(array)).to(torch_xla.device())


def launch() -> None:
    """Start what has been recorded, without waiting. The same record is compiled only once."""
    torch_xla.sync()


def compilations() -> int:
    return int(metrics.counter_value("UncachedCompile") or 0)


@contextmanager
def check_tree(*, warm: bool) -> Iterator[None]:
    """Warn of the two things that slow XLA down silently: operators run on the host, and compiling again."""
    compiled, fallbacks = compilations(), set(metrics.executed_fallback_ops())
    yield
    if warm and compilations() > compiled:
        logger.warning("XLA compiled %d programs after warm-up.", compilations() - compiled)
    if operators := set(metrics.executed_fallback_ops()) - fallbacks:
        logger.warning("XLA fell back to the host for %s.", ", ".join(sorted(operators)))
