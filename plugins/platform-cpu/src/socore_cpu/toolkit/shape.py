"""The sizes and options that describe a dense decoder."""

import numpy as np
from attrs import Factory, field, frozen
from numpy.typing import NDArray

from socore.platform import Checkpoint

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
    """They differ in `window` alone."""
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
    """For each layer, in place of `rope_frequencies` and `rope_scale`. Layers that turn alike share one."""
    embedding_scale: float = field(default=1.0, metadata=_BY_FAMILY)
    activation: str = field(default="silu", metadata=_BY_FAMILY)
    """Of the MLP's gate: `silu` or `gelu_tanh`."""
    post_norms: bool = field(default=False, metadata=_BY_FAMILY)
    """The attention's and the MLP's results are RMS-normalised before they are added."""

    @property
    def is_plain(self) -> bool:
        """Whether the fields from `rotations` on have their defaults."""
        turns_alike = len(set(self.rotations)) == 1 and bool(
            np.all(self.rotations[0].scales == self.rope_scale)
        )
        return turns_alike and self.embedding_scale == 1 and self.activation == "silu" and not self.post_norms
