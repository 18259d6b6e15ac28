"""Gives the platform's products to a mixture of experts, whose matrices transformers stacks in one tensor."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from .model import Linear, Placement


class _Expert:
    """Stands in for one matrix, which the model's own code passes to `functional.linear`."""

    def __init__(self, linear: Linear) -> None:
        self._linear = linear

    @classmethod
    def __torch_function__(cls, function: Callable[..., Any], _: Any, args: Any, kwargs: Any = None) -> Any:
        if function is not functional.linear or len(args) != 2 or kwargs:
            return NotImplemented
        rows, expert = args
        return expert._linear(rows)


def pack_experts(body: nn.Module, placement: Placement) -> None:
    for module in body.modules():
        if type(module).__name__.endswith("Experts"):
            for name, stack in list(module.named_parameters(recurse=False)):
                if stack.ndim == 3:
                    delattr(module, name)
                    setattr(module, name, [_expert(matrix, placement) for matrix in stack.data])


def _expert(matrix: Tensor, placement: Placement) -> _Expert:
    linear, outputs = placement.linear(matrix, None), len(matrix)
    return _Expert(lambda rows: linear(rows) if len(rows) else rows.new_zeros(0, outputs))
