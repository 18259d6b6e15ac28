"""How a fused weight is made of a checkpoint's tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray


@frozen(eq=False)
class Fused:
    """Stored tensors, stacked by rows."""

    parts: tuple[tuple[str, tuple[int, ...]], ...]
    """The name and shape of each."""
    is_linear: bool = False
    """Whether they are the matrices of linear layers, which an adapter may change."""
    order: NDArray[np.integer] | None = None
    """The rows of the stack, in the order in which the fused weight has them."""

    def under(self, prefix: str) -> "Fused":
        return evolve(self, parts=tuple((f"{prefix}.{name}", shape) for name, shape in self.parts))


def vector(name: str, size: int) -> Fused:
    return Fused(((name, (size,)),))


def table(name: str, rows: int, size: int) -> Fused:
    return Fused(((name, (rows, size)),))


def convolution(name: str, channels: int, width: int) -> Fused:
    return Fused(((name, (channels, 1, width)),))


def projection(
    name: str, modules: Sequence[tuple[str, int]], inputs: int, *, bias: bool = False
) -> dict[str, Fused]:
    """The matrix of linear layers that read the same inputs, after its bias. Each is (module, outputs)."""
    matrix = Fused(tuple((f"{module}.weight", (count, inputs)) for module, count in modules), is_linear=True)
    biases = Fused(tuple((f"{module}.bias", (count,)) for module, count in modules))
    return {f"{name}_bias": biases, name: matrix} if bias else {name: matrix}


def reordered(weights: Mapping[str, Fused], **orders: NDArray[np.integer]) -> dict[str, Fused]:
    return {name: evolve(fused, order=orders.get(name)) for name, fused in weights.items()}


def paired_order(head_size: int, rope: Mapping[str, Any]) -> NDArray[np.integer]:
    """Where only the first dimensions of a head turn, the order that moves partners half a head apart.

    Queries and keys are reordered alike, which changes no score.
    """
    turned, still = np.split(np.arange(head_size), [int(head_size * rope["partial_rotary_factor"])])
    return np.hstack([turned.reshape(2, -1), still.reshape(2, -1)]).ravel()
