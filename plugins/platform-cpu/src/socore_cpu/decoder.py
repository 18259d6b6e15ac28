"""The dense decoder, over fused projections and a flat row of tokens."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from attrs import frozen
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from .adapters import Adapters
from .model import Attend, Head, Linear, Model, Placement, with_images
from .toolkit.fusing import PROJECTIONS, fused_updates
from .toolkit.image_inputs import ImageInputs
from .toolkit.lora import Adapter
from .toolkit.spec import DecoderSpec

_ACTIVATIONS: dict[str, Linear] = {
    "silu": functional.silu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}


@frozen(kw_only=True)
class _Block:
    attention_norm: Tensor
    qkv: Linear
    output: Linear
    mlp_norm: Tensor
    gate_up: Linear
    down: Linear
    q_norm: Tensor | None = None
    k_norm: Tensor | None = None
    output_norm: Tensor | None = None
    down_norm: Tensor | None = None


class Decoder(Model):
    static = True

    def __init__(self, spec: DecoderSpec, placement: Placement, adapters: Mapping[str, Adapter]) -> None:
        updates = {name: fused_updates(spec, adapter) for name, adapter in adapters.items()}
        self.adapters = Adapters(updates, placement.device, placement.dtype)
        self.layers, self.context = spec.layers, spec.context
        self.vocab_size, self.hidden_size = spec.vocab_size, spec.hidden_size
        self._spec, self._dtype = spec, placement.dtype
        self._activation = _ACTIVATIONS[spec.activation]
        self._rotations = {
            each: [torch.from_numpy(array).to(placement.device) for array in (each.frequencies, each.scales)]
            for each in spec.rotations
        }

        blocks: list[dict[str, Any]] = [{} for _ in spec.layers]
        for name, array in spec.weights(widen=False):
            weight = _as_tensor(array)
            match name.split("."):
                case [index, part] if part in PROJECTIONS:
                    block = blocks[int(index)]
                    linear = placement.linear(weight, block.pop(f"{part}_bias", None))
                    block[part] = self.adapters.wrap(name, linear)
                case [index, part]:
                    blocks[int(index)][part] = placement.place(weight)
                case ["norm"]:
                    self._final_norm = placement.place(weight)
                case ["embedding"]:
                    self._embedding = placement.table(weight)
                    if spec.tied_head:
                        self._head = Head(self._embedding, None, placement, self.adapters)
                case ["head"]:
                    self._head = Head(placement.table(weight), None, placement, self.adapters)
        self._blocks = [_Block(**block) for block in blocks]

    def hidden(
        self, tokens: Tensor, positions: Tensor, attend: Attend, images: ImageInputs | None = None
    ) -> Tensor:
        size = self.layers[0].head_size
        turns = {each: self._rotation(positions, *arrays) for each, arrays in self._rotations.items()}
        state = self._embedding.index_select(0, tokens).to(self._dtype)  # [tokens, hidden]
        if self._spec.embedding_scale != 1:
            state = state * self._spec.embedding_scale
        if images:
            state = with_images(state, images)
        for index, block in enumerate(self._blocks):
            cos, sin = turns[self._spec.rotations[index]]
            qkv = block.qkv(self._norm(state, block.attention_norm)).view(len(state), -1, size)
            if block.q_norm is not None and block.k_norm is not None:
                qkv = self._norm_heads(qkv, block.q_norm, block.k_norm)
            swapped = qkv.view(-1, 2, size // 2).flip(1).view_as(qkv)
            attended = block.output(attend(index, torch.addcmul(qkv * cos, swapped, sin)))
            state = state + self._norm(attended, block.output_norm)
            gate, up = block.gate_up(self._norm(state, block.mlp_norm)).chunk(2, 1)
            state = state + self._norm(block.down(self._activation(gate) * up), block.down_norm)
        return self._norm(state, self._final_norm)

    def _rotation(self, positions: Tensor, frequencies: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """Cosines and signed sines, [tokens, heads + 2 * kv_heads, head_size].

        Values get the identity, so that a layer turns its fused projection without splitting it.
        """
        layer = self.layers[0]
        angles = positions[:, None, None].float() * frequencies
        cos, sin = (angles.cos() * scale).to(self._dtype), (angles.sin() * scale).to(self._dtype)
        turned, values = (-1, layer.heads + layer.kv_heads, -1), (0, 0, 0, layer.kv_heads)
        return (
            functional.pad(torch.cat([cos, cos], 2).expand(turned), values, value=1),
            functional.pad(torch.cat([-sin, sin], 2).expand(turned), values, value=0),
        )

    def _norm(self, rows: Tensor, weight: Tensor | None) -> Tensor:
        return rows if weight is None else torch.rms_norm(rows, weight.shape, weight, self._spec.norm_eps)

    def _norm_heads(self, qkv: Tensor, q_norm: Tensor, k_norm: Tensor) -> Tensor:
        layer = self.layers[0]
        queries, keys, values = qkv.split_with_sizes([layer.heads, layer.kv_heads, layer.kv_heads], 1)
        return torch.cat([self._norm(queries, q_norm), self._norm(keys, k_norm), values], 1)


def _as_tensor(array: NDArray[Any]) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if array.dtype == np.uint16 else tensor
