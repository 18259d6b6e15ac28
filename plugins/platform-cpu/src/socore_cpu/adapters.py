"""LoRA adapters as low-rank products beside a model's own matrices."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from .toolkit.lora import LowRank


class Adapters:
    """The factors of all of a model's adapters. At most one adapter is active."""

    def __init__(
        self, updates: Mapping[str, Mapping[str, LowRank]], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.active: str | None = None
        self.matrices = {matrix for own in updates.values() for matrix in own}
        """The names of those that any adapter changes."""
        self._factors: dict[tuple[str | None, str], list[Tensor]] = {
            (name, matrix): [torch.from_numpy(each).to(device, dtype) for each in (update.up, update.down)]
            for name, own in updates.items()
            for matrix, update in own.items()
        }

    def wrap(self, matrix: str, linear: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """Give the product with a matrix as the active adapter changes it."""
        return (lambda rows: self.add(matrix, rows, linear(rows))) if matrix in self.matrices else linear

    def add(self, matrix: str, rows: Tensor, product: Tensor, ids: Tensor | None = None) -> Tensor:
        """Add the active adapter's share to the `product` of `rows` and a matrix, or its outputs `ids`."""
        if (factors := self._factors.get((self.active, matrix))) is None:
            return product
        up, down = factors
        return product + functional.linear(functional.linear(rows, down), up if ids is None else up[ids])
