"""Our own decoder, over fused projections and a flat row of tokens."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from attrs import evolve, fields_dict, frozen
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from .adapters import Adapters
from .mixers import AnyMixer, Attention, Convolution, Delta, Step
from .model import Attend, Head, Linear, Model, Placement, with_images
from .recurrent import StepRecurrence
from .toolkit.fusing import PROJECTIONS, fused_updates
from .toolkit.image_inputs import ImageInputs
from .toolkit.lora import Adapter
from .toolkit.shape import AttentionLayer, GatedDelta
from .toolkit.spec import DecoderSpec

_ACTIVATIONS: dict[str, Linear] = {
    "silu": functional.silu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}
_MATRICES = (*PROJECTIONS, "input_projection", "input_gate", "input_up")
_IN_FLOAT32 = ("convolution", "decay_rate", "decay_shift", "delta_norm")


@frozen
class Tail:
    """The tokens of a step that go through the layers that share their KV, and the attention for them."""

    rows: Tensor
    attend: Attend


@frozen(kw_only=True)
class _LayerInput:
    input_gate: Linear
    input_up: Linear
    input_norm: Tensor


@frozen(kw_only=True)
class _Block:
    attention_norm: Tensor
    mixer: AnyMixer
    output: Linear
    mlp_norm: Tensor
    gate_up: Linear
    down: Linear
    output_norm: Tensor | None = None
    down_norm: Tensor | None = None
    layer_input: _LayerInput | None = None
    scale: Tensor | None = None


class Decoder(Model):
    def __init__(self, spec: DecoderSpec, placement: Placement, adapters: Mapping[str, Adapter]) -> None:
        updates = {name: fused_updates(spec, adapter) for name, adapter in adapters.items()}
        self.adapters = Adapters(updates, placement.device, placement.dtype)
        self.layers, self.context = spec.layers, spec.context
        self.recurrent_layers = tuple(each for each in spec.mixers if not isinstance(each, AttentionLayer))
        self.static = not self.recurrent_layers
        self.vocab_size, self.hidden_size = spec.vocab_size, spec.hidden_size
        self._spec, self._placement = spec, placement
        self._activation = _ACTIVATIONS[spec.activation]
        self._rotations = {
            each: {
                "frequencies": torch.from_numpy(each.frequencies).to(placement.device),
                "scales": torch.from_numpy(each.scales).to(placement.device),
            }
            for each in spec.rotations
        }
        self._first_shared = len(spec.mixers) - sum(each.kv_source is not None for each in spec.layers)

        weights: dict[str, dict[str, Any]] = defaultdict(dict)  # by layer, with the model's own under ""
        for name, array in spec.weights(widen=False):
            layer, _, part = name.rpartition(".")
            bias = weights[layer].pop(f"{part}_bias", None)
            weights[layer][part] = self._place(name, _as_tensor(array), bias)
        self._weights = weights[""]
        table = self._weights["embedding" if spec.tied_head else "head"]
        self._head = Head(table, None, placement, self.adapters, soft_cap=spec.logit_soft_cap)
        self._blocks = [self._block(index, weights[str(index)]) for index in range(len(spec.mixers))]

    def hidden(
        self,
        tokens: Tensor,
        positions: Tensor,
        attend: Attend,
        images: ImageInputs | None = None,
        *,
        recurrence: StepRecurrence | None = None,
        tail: Tail | None = None,
    ) -> Tensor:
        """With a `tail`, the result has its rows alone."""
        state = self._look_up("embedding", tokens)  # [tokens, hidden]
        if self._spec.embedding_scale != 1:
            state = state * self._spec.embedding_scale
        if images:
            state = with_images(state, images)
        inputs = self._layer_inputs(tokens, state) if self._spec.layer_input_size else None
        step = Step(positions, attend, recurrence)
        for index, block in enumerate(self._blocks):
            if tail and index == self._first_shared:
                state, inputs = state[tail.rows], None if inputs is None else inputs[tail.rows]
                if not len(state):
                    break
                step = Step(positions[tail.rows], tail.attend, None)
            state = self._layer(block, state, step, None if inputs is None else inputs[:, index])
        return self._norm(state, self._weights["norm"])

    def _layer(self, block: _Block, state: Tensor, step: Step, inputs: Tensor | None) -> Tensor:
        mixed = block.output(block.mixer(self._norm(state, block.attention_norm), step))
        state = state + self._norm(mixed, block.output_norm)
        gate, up = block.gate_up(self._norm(state, block.mlp_norm)).chunk(2, 1)
        state = state + self._norm(block.down(self._activation(gate) * up), block.down_norm)
        if (own := block.layer_input) and inputs is not None:
            gated = self._activation(own.input_gate(state)) * inputs
            state = state + self._norm(own.input_up(gated), own.input_norm)
        return state if block.scale is None else state * block.scale

    def _layer_inputs(self, tokens: Tensor, embedded: Tensor) -> Tensor:
        """[tokens, layers, layer_input_size]"""
        shape = (len(tokens), -1, self._spec.layer_input_size)
        projected = self._weights["input_projection"](embedded).view(shape) * self.hidden_size**-0.5
        looked_up = self._look_up("input_embedding", tokens).view(shape) * shape[2] ** 0.5
        inputs: Tensor = (
            self._norm(projected, self._weights["input_projection_norm"]) + looked_up
        ) * 0.5**0.5
        return inputs

    def _look_up(self, table: str, tokens: Tensor) -> Tensor:
        return torch.index_select(self._weights[table], 0, tokens).to(self._placement.dtype)

    def _norm(self, rows: Tensor, weight: Tensor | None) -> Tensor:
        return rows if weight is None else torch.rms_norm(rows, weight.shape, weight, self._spec.norm_eps)

    def _place(self, name: str, weight: Tensor, bias: Tensor | None) -> Tensor | Linear:
        placement, part = self._placement, name.rpartition(".")[2]
        if part in _MATRICES:
            return self.adapters.wrap(name, placement.linear(weight, bias))
        if part == "gates":  # It is small, and an error in a decay compounds, so it is never quantized.
            return self.adapters.wrap(name, evolve(placement, make_linear=None).linear(weight))
        if part in _IN_FLOAT32:
            return weight.t().contiguous().to(placement.device)
        return placement.table(weight) if weight.ndim == 2 else placement.place(weight)

    def _block(self, index: int, weights: dict[str, Any]) -> _Block:
        layer = self._spec.mixers[index]
        attention_layers = sum(isinstance(each, AttentionLayer) for each in self._spec.mixers[:index])
        given = {"layer": layer, "norm_eps": self._spec.norm_eps, **weights}
        mixer: AnyMixer
        if isinstance(layer, AttentionLayer):
            rotation = self._spec.rotations[attention_layers]
            given |= {"rotation": rotation, **self._rotations[rotation]}
            mixer = Attention(index=attention_layers, **_fields_of(Attention, given))
        else:
            kind = Delta if isinstance(layer, GatedDelta) else Convolution
            mixer = kind(index=index - attention_layers, **_fields_of(kind, given))
        layer_input = _LayerInput(**_fields_of(_LayerInput, given)) if self._spec.layer_input_size else None
        return _Block(mixer=mixer, layer_input=layer_input, **_fields_of(_Block, given))


def _fields_of(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in fields_dict(kind) if name in values}


def _as_tensor(array: NDArray[Any]) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if array.dtype == np.uint16 else tensor
