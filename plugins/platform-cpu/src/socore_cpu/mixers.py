"""The parts of a layer through which tokens see earlier ones. `toolkit.shape` says what each computes."""

from typing import TypeAlias

import torch
from attrs import frozen
from torch import Tensor
from torch.nn import functional

from .model import Attend, Linear
from .recurrent import StepRecurrence
from .toolkit.rope import Rotation
from .toolkit.shape import AttentionLayer, GatedDelta, ShortConvolution

_UNIT_EPS = 1e-6


class Step:
    """What the mixers share in one forward pass."""

    def __init__(self, positions: Tensor, attend: Attend, recurrence: StepRecurrence | None) -> None:
        self.positions, self.attend, self._recurrence = positions, attend, recurrence
        self.turns: dict[tuple[Rotation, int, int], tuple[Tensor, Tensor]] = {}

    @property
    def recurrence(self) -> StepRecurrence:
        if self._recurrence is None:
            raise ValueError("The model has recurrent layers, and the platform keeps no state for them.")
        return self._recurrence


@frozen(kw_only=True)
class _Mixer:
    index: int
    """Among the model's attention layers, or among its recurrent ones."""
    norm_eps: float
    qkv: Linear

    def _norm(self, rows: Tensor, weight: Tensor | None) -> Tensor:
        return torch.rms_norm(rows, rows.shape[-1:], weight, self.norm_eps)


@frozen(kw_only=True)
class Attention(_Mixer):
    layer: AttentionLayer
    rotation: Rotation
    frequencies: Tensor
    scales: Tensor
    q_norm: Tensor | None = None
    k_norm: Tensor | None = None

    def __call__(self, rows: Tensor, step: Step) -> Tensor:
        layer = self.layer
        qkv = projected = self.qkv(rows).view(len(rows), -1, layer.head_size)
        if layer.output_gate:
            qkv = projected[:, : layer.qkv_heads]
        if self.q_norm is not None:
            qkv = self._norm_heads(qkv)
        cos, sin = self._turn(step, qkv.dtype)
        swapped = qkv.reshape(-1, 2, layer.head_size // 2).flip(1).view_as(qkv)
        attended = step.attend(self.index, torch.addcmul(qkv * cos, swapped, sin))
        return (
            attended * projected[:, layer.qkv_heads :].flatten(1).sigmoid() if layer.output_gate else attended
        )

    def _norm_heads(self, qkv: Tensor) -> Tensor:
        layer = self.layer
        if layer.kv_source is not None:
            return self._norm(qkv, self.q_norm)
        queries, keys, values = qkv.split_with_sizes([layer.heads, layer.kv_heads, layer.kv_heads], 1)
        values = self._norm(values, None) if layer.value_norm else values
        return torch.cat([self._norm(queries, self.q_norm), self._norm(keys, self.k_norm), values], 1)

    def _turn(self, step: Step, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Cosines and signed sines, [tokens, qkv_heads, head_size].

        Values get the identity, so that a layer turns its fused projection without splitting it.
        """
        values = (self.layer.qkv_heads - self.layer.heads) // 2
        turned = self.layer.qkv_heads - values
        if (key := (self.rotation, turned, values)) not in step.turns:
            angles = step.positions[:, None, None].float() * self.frequencies
            cos, sin = (angles.cos() * self.scales).to(dtype), (angles.sin() * self.scales).to(dtype)
            step.turns[key] = (
                functional.pad(torch.cat([cos, cos], 2).expand(-1, turned, -1), (0, 0, 0, values), value=1),
                functional.pad(torch.cat([-sin, sin], 2).expand(-1, turned, -1), (0, 0, 0, values), value=0),
            )
        return step.turns[key]


@frozen(kw_only=True)
class Convolution(_Mixer):
    layer: ShortConvolution
    convolution: Tensor

    def __call__(self, rows: Tensor, step: Step) -> Tensor:
        b, c, x = self.qkv(rows).chunk(3, 1)
        convolved = _convolve(step.recurrence.timeline(self.index, b * x), self.convolution)
        return c * step.recurrence.new_rows(convolved).to(c.dtype)


@frozen(kw_only=True)
class Delta(_Mixer):
    layer: GatedDelta
    gates: Linear
    convolution: Tensor
    decay_rate: Tensor
    decay_shift: Tensor
    delta_norm: Tensor

    def __call__(self, rows: Tensor, step: Step) -> Tensor:
        layer, heads = self.layer, self.layer.value_heads
        inputs, z = self.qkv(rows).tensor_split([layer.channels], 1)
        timeline = step.recurrence.timeline(self.index, torch.cat([inputs, self.gates(rows)], 1))
        inputs, b, a = timeline.split_with_sizes([layer.channels, heads, heads], 1)
        convolved = functional.silu(_convolve(inputs, self.convolution))
        queries, keys, values = convolved.tensor_split(
            [n * layer.key_heads * layer.key_size for n in (1, 2)], 1
        )
        mixed = step.recurrence.delta_rule(
            self.index,
            self._unit_heads(queries) * layer.key_size**-0.5,
            self._unit_heads(keys),
            values.view(len(values), heads, -1),
            b.sigmoid(),
            self.decay_rate * functional.softplus(a + self.decay_shift),
        )
        return self._norm(mixed, self.delta_norm).flatten(1).to(z.dtype) * functional.silu(z)

    def _unit_heads(self, rows: Tensor) -> Tensor:
        """Scale each key head to a length of 1, and repeat it for the value heads that read it."""
        heads = rows.view(len(rows), self.layer.key_heads, -1)
        heads = heads * (heads.square().sum(2, keepdim=True) + _UNIT_EPS).rsqrt()
        group = self.layer.value_heads // self.layer.key_heads
        return heads.repeat(1, group, 1) if self.layer.tiled else heads.repeat_interleave(group, 1)


def _convolve(timeline: Tensor, taps: Tensor) -> Tensor:
    """`taps` is [width, channels]. The rows of a sequence's saved window get results that mean nothing."""
    result = timeline * taps[-1]
    for back in range(1, len(taps)):
        result[back:].addcmul_(timeline[:-back], taps[-1 - back])
    return result


AnyMixer: TypeAlias = Attention | Convolution | Delta
