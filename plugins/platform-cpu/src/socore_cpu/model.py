"""A model as platforms see it. The platform supplies the matrix products and the attention."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from attrs import frozen
from torch import Tensor
from torch.nn import functional

from .adapters import Adapters
from .toolkit.image_inputs import ImageInputs
from .toolkit.shape import AttentionLayer, RecurrentLayer

Linear: TypeAlias = Callable[[Tensor], Tensor]
MakeLinear: TypeAlias = Callable[[Tensor, Tensor | None], Linear]
"""Given a stored weight [outputs, inputs] and its bias, return their product with [rows, inputs]."""
Attend: TypeAlias = Callable[[int, Tensor], Tensor]


@frozen(kw_only=True)
class Placement:
    """Where a model computes, and in what type."""

    device: torch.device
    dtype: torch.dtype
    make_linear: MakeLinear | None = None

    def place(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype)

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> Linear:
        if self.make_linear:
            return self.make_linear(weight, bias)
        weight, bias = self.place(weight), None if bias is None else self.place(bias)
        return lambda rows: functional.linear(rows, weight, bias)

    def table(self, weight: Tensor) -> Tensor:
        """Place a matrix whose rows are looked up. One that is narrower than `dtype` stays so."""
        if self.make_linear and weight.itemsize < self.dtype.itemsize:
            return weight.to(self.device)
        return self.place(weight)


class Head:
    """Turns hidden states into logits."""

    def __init__(
        self,
        table: Tensor,
        bias: Tensor | None,
        placement: Placement,
        adapters: Adapters | None = None,
        *,
        scale: float = 1.0,
        soft_cap: float | None = None,
    ) -> None:
        self._table, self._bias = table, None if bias is None else placement.place(bias)
        self._linear = placement.linear(table, bias)
        self._adapters = adapters
        self._scale, self._soft_cap = scale, soft_cap

    def __call__(self, hidden: Tensor, ids: Tensor | None) -> Tensor:
        if ids is None:
            logits = self._linear(hidden)
        else:
            bias = None if self._bias is None else self._bias[ids]
            logits = functional.linear(hidden, self._table.index_select(0, ids).to(hidden.dtype), bias)
        if self._adapters:
            logits = self._adapters.add("head", hidden, logits, ids)
        logits = logits.float() if self._scale == 1 else logits.float() * self._scale
        return torch.tanh(logits / self._soft_cap) * self._soft_cap if self._soft_cap else logits


class Model(ABC):
    """A causal language model with no KV cache of its own."""

    layers: tuple[AttentionLayer, ...]
    recurrent_layers: tuple[RecurrentLayer, ...] = ()
    context: int
    vocab_size: int
    hidden_size: int
    static: bool
    """Whether `hidden` is known to run the same operators for the same shapes, and never to read a value."""
    adapters: Adapters
    _head: Head

    @abstractmethod
    def hidden(
        self, tokens: Tensor, positions: Tensor, attend: Attend, images: ImageInputs | None = None
    ) -> Tensor:
        """Run a flat row of tokens through every layer, giving [tokens, hidden_size].

        `attend(layer, qkv)` gets [tokens, heads + 2 * kv_heads, head_size], contiguous: queries, keys,
        then values. It stores the keys and values, and returns [tokens, heads * head_size]. With `images`, it
        must let each token see up to its horizon. A layer with a `kv_source` brings queries alone.
        """

    def logits(self, hidden: Tensor, ids: Tensor | None = None) -> Tensor:
        """Give float32 [rows, vocab_size], or with `ids` only those columns."""
        return self._head(hidden, ids)


def kv_size(layers: Sequence[AttentionLayer]) -> int:
    """How many numbers the KV cache holds for each token."""
    return sum(2 * layer.kv_heads * layer.head_size for layer in layers if layer.kv_source is None)


def kv_tensors(
    layers: Sequence[AttentionLayer], allocate: Callable[[tuple[int, int]], Tensor]
) -> list[Tensor]:
    """Each layer's KV cache, given the shape of one token's entry. Layers that share their KV share one."""
    tensors: list[Tensor] = []
    for layer in layers:
        shape = (2 * layer.kv_heads, layer.head_size)
        tensors.append(allocate(shape) if layer.kv_source is None else tensors[layer.kv_source])
    return tensors


def with_images(embedded: Tensor, images: ImageInputs) -> Tensor:
    rows = torch.from_numpy(images.rows).to(embedded.device)
    return embedded.index_copy(0, rows, torch.from_numpy(images.embeddings).to(embedded))
