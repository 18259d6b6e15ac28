"""The sizes and options that describe a decoder."""

from typing import TypeAlias

import numpy as np
from attrs import Factory, field, frozen
from numpy.typing import NDArray

from socore.platform import Checkpoint

from .families import is_extended
from .rope import Rotation

_BY_FAMILY = {"feature": "family"}


@frozen(kw_only=True)
class AttentionLayer:
    """One layer's causal attention. Query head `h` reads KV head `h // (heads // kv_heads)`."""

    heads: int
    kv_heads: int
    head_size: int
    scale: float
    window: int | None = None
    """How many positions a token sees, its own included. None is all of them."""
    soft_cap: float | None = None
    """Scaled scores become `soft_cap * tanh(score / soft_cap)`."""
    output_gate: bool = field(default=False, metadata=_BY_FAMILY)
    """`qkv` ends with a gate for each of the attention's outputs, which is multiplied by its sigmoid."""
    value_norm: bool = field(default=False, metadata=_BY_FAMILY)
    """Each value head is RMS-normalised, with no weight."""
    kv_source: int | None = field(default=None, metadata=_BY_FAMILY)
    """The earlier one of `layers` whose keys and values it reads. Then `qkv` holds queries alone.

    Such layers come last, so a token whose logits are not needed can skip them.
    """

    @property
    def qkv_heads(self) -> int:
        """The query, key and value heads that the layer computes."""
        return self.heads + (2 * self.kv_heads if self.kv_source is None else 0)


@frozen(kw_only=True)
class ShortConvolution:
    """`qkv` gives `b`, `c` and `x`, of `channels` each. The result is `c * convolve(b * x)`.

    Each channel is convolved by itself, causally: the last of its `width` taps multiplies the current token.
    """

    channels: int
    width: int


@frozen(kw_only=True)
class GatedDelta:
    """Gated DeltaNet. `qkv` gives queries, keys, values, and an output gate `z` for each value.

    The first three are convolved as in `ShortConvolution`, and go through SiLU. Each query and key head is
    divided by `sqrt(sum of squares + 1e-6)`, and queries also by `sqrt(key_size)`. Value head `h` reads key
    head `h // (value_heads // key_heads)`, and has a state `S` of [key_size, value_size]. `gates` gives `b`
    for each value head, and then `a`. For each token:

        S *= exp(decay_rate * softplus(a + decay_shift))
        S += outer(key, sigmoid(b) * (value - key @ S))
        result = rms_norm(query @ S, delta_norm) * silu(z)
    """

    key_heads: int
    value_heads: int
    key_size: int
    value_size: int
    width: int
    tiled: bool = False
    """Value head `h` reads key head `h % key_heads` instead, as in GGUF files."""

    @property
    def channels(self) -> int:
        """How many values are convolved."""
        return 2 * self.key_heads * self.key_size + self.value_heads * self.value_size


RecurrentLayer: TypeAlias = ShortConvolution | GatedDelta
Mixer: TypeAlias = AttentionLayer | RecurrentLayer
"""The part of a layer through which tokens see earlier ones."""


@frozen(kw_only=True)
class DecoderShape:
    """A pre-norm decoder with RMS norms, rotary positions and a gated MLP.

    The fields from `rotations` on differ from their defaults only for a platform that declares the family.
    """

    checkpoint: Checkpoint
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    context: int
    layers: tuple[AttentionLayer, ...] = field(repr=False)
    """The attention layers. Outside `EXTENDED_FAMILIES` they are all, and differ in `window` alone."""
    norm_eps: float
    rope_frequencies: NDArray[np.float32] = field(repr=False, eq=False)
    """Dimensions `i` and `i + head_size / 2` turn together, by `position * rope_frequencies[i]`."""
    rope_scale: float
    """Multiplies the cosines and sines."""
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    qk_norm: bool
    """Each query and key head is RMS-normalised before it is turned."""
    tied_head: bool
    rotations: tuple[Rotation, ...] = field(
        default=Factory(
            lambda self: (Rotation.uniform(self.rope_frequencies, self.rope_scale),) * len(self.layers),
            takes_self=True,
        ),
        repr=False,
        eq=False,
        metadata=_BY_FAMILY,
    )
    """For each of `layers`, in place of `rope_frequencies` and `rope_scale`. Equal ones are one object."""
    embedding_scale: float = field(default=1.0, metadata=_BY_FAMILY)
    activation: str = field(default="silu", metadata=_BY_FAMILY)
    """Of the MLP's gate: `silu` or `gelu_tanh`."""
    post_norms: bool = field(default=False, metadata=_BY_FAMILY)
    """The attention's and the MLP's results are RMS-normalised before they are added."""
    mixers: tuple[Mixer, ...] = field(
        default=Factory(lambda self: self.layers, takes_self=True), repr=False, metadata=_BY_FAMILY
    )
    """One for every layer: `layers`, with the recurrent ones among them.

    The fields from here on differ from their defaults only in `EXTENDED_FAMILIES`.
    """
    intermediate_sizes: tuple[int, ...] = field(
        default=Factory(lambda self: (self.intermediate_size,) * len(self.mixers), takes_self=True),
        repr=False,
        metadata=_BY_FAMILY,
    )
    """For every layer. `intermediate_size` is the largest."""
    layer_input_size: int = field(default=0, metadata=_BY_FAMILY)
    """The size of the input that each layer gets from each token, if any. With `x` as the scaled embedding,
    and both terms split into [layers, layer_input_size]:

        projected = rms_norm(input_projection(x) / sqrt(hidden_size), input_projection_norm)
        inputs = (projected + input_embedding[token] * sqrt(layer_input_size)) / sqrt(2)

    After its MLP, layer N adds `rms_norm(input_up(activation(input_gate(state)) * inputs[N]), input_norm)`.
    """
    layer_scales: bool = field(default=False, metadata=_BY_FAMILY)
    """Each layer ends by multiplying the residual stream by its weight `scale`."""
    logit_soft_cap: float | None = field(default=None, metadata=_BY_FAMILY)
    """Logits become `logit_soft_cap * tanh(logit / logit_soft_cap)`."""

    @property
    def is_plain(self) -> bool:
        """Whether the fields from `rotations` on have their defaults."""
        turns_alike = len(set(self.rotations)) == 1 and bool(
            np.all(self.rotations[0].scales == self.rope_scale)
        )
        is_llama = self.embedding_scale == 1 and self.activation == "silu" and not self.post_norms
        return turns_alike and is_llama and not is_extended(self.checkpoint.config)
