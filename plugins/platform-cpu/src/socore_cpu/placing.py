"""Moves a transformers module onto a platform's device, type and matrix products."""

from collections.abc import Iterator

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from .experts import pack_experts
from .model import Linear, Placement


class _Product(nn.Module):
    def __init__(self, linear: Linear) -> None:
        super().__init__()
        self._linear = linear

    def forward(self, rows: Tensor) -> Tensor:
        return self._linear(rows.flatten(0, -2)).view(*rows.shape[:-1], -1)


def place(body: nn.Module, placement: Placement) -> None:
    if placement.make_linear:
        pack_experts(body, placement)
        for parent, name in list(_projections(body)):
            module = getattr(parent, name)
            weight = module.weight.T if isinstance(module, Conv1D) else module.weight
            setattr(parent, name, _Product(placement.linear(weight.data, module.bias)))
    # Buffers keep their type: rotary frequencies are wrong in 16 bits.
    for parameter in body.parameters():
        if parameter.is_floating_point():
            parameter.data = parameter.data.to(placement.dtype)
    body.to(placement.device)


def linear_shapes(whole: nn.Module, body: nn.Module) -> dict[str, tuple[int, ...]]:
    """Give [outputs, inputs] for each linear layer of `body`, by its name in `whole`."""
    inside = set(body.modules())
    return {
        name: tuple((module.weight.T if isinstance(module, Conv1D) else module.weight).shape)
        for name, module in whole.named_modules()
        if module in inside and isinstance(module, nn.Linear | Conv1D)
    }


def _projections(body: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    for parent in body.modules():
        for name, child in parent.named_children():
            if type(child) in (nn.Linear, Conv1D):
                yield parent, name
