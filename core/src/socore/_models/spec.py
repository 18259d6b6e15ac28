"""The shape of a dense decoder, read from its config without torch or transformers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import Factory, field, frozen
from numpy.typing import NDArray

from socore._errors import ConfigError
from socore._models import families
from socore._models.checkpoint import weight_paths
from socore._models.fusing import EMBEDDING, HEAD, fused_weights, text_prefix
from socore._models.rope import Rotation, longest_context, rotation
from socore._models.weights import WeightFiles, widened
from socore._plugins.abilities import has_ability
from socore._plugins.runner import Checkpoint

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
class DecoderSpec:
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

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> DecoderSpec | None:
        """Describe a Llama, Mistral, Qwen2 or Qwen3 checkpoint. Any other gives None.

        Those in `DECODER_FAMILIES` are described too, to a platform that has them among its abilities. So is
        the text model of `family:idefics3` and `family:smolvlm`.
        """
        config = families.completed(checkpoint.config)
        if config is None or not has_ability(checkpoint, f"family:{checkpoint.config['model_type']}"):
            return None
        try:
            return cls._from_config(checkpoint, config)
        except KeyError as error:
            raise ConfigError(f"{checkpoint.folder / 'config.json'} has no {error}.") from None

    @classmethod
    def _from_config(cls, checkpoint: Checkpoint, config: Mapping[str, Any]) -> DecoderSpec | None:
        family, layers, activation = config["model_type"], _layers(config), families.activation(config)
        ropes = [families.rope_parameters(config, index) for index in range(len(layers))]
        longest = config["max_position_embeddings"]
        distinct = {repr(rope): rotation(rope, layers[0].head_size, longest) for rope in ropes}
        rotations = tuple(each for rope in ropes if (each := distinct[repr(rope)]))
        if activation is None or len(rotations) < len(layers):
            return None
        # Granite scales what each layer adds. Dividing the whole residual stream by that is the same.
        is_granite, is_gemma = family.startswith("granite"), family == "gemma3_text"
        residual = config["residual_multiplier"] if is_granite else 1
        embedding = (
            config["embedding_multiplier"] if is_granite else config["hidden_size"] ** (0.5 * is_gemma)
        )
        attention_bias = family not in ("mistral", "qwen2", "phi3") and bool(config.get("attention_bias"))
        return cls(
            checkpoint=checkpoint,
            vocab_size=config["vocab_size"],
            hidden_size=config["hidden_size"],
            intermediate_size=config["intermediate_size"],
            context=min(longest_context(rope, longest) for rope in ropes if rope) if any(ropes) else longest,
            layers=layers,
            norm_eps=config["rms_norm_eps"] / residual**2,
            rope_frequencies=rotations[0].frequencies,
            rope_scale=float(rotations[0].scales[0]),
            qkv_bias=attention_bias or family == "qwen2",
            output_bias=attention_bias,
            mlp_bias=family in ("llama", "granite", "smollm3") and bool(config.get("mlp_bias")),
            qk_norm=family == "qwen3" or is_gemma,
            tied_head=config["tie_word_embeddings"] and not _has_own_head(checkpoint),
            rotations=rotations,
            embedding_scale=embedding / residual,
            activation=activation,
            post_norms=is_gemma,
        )

    def weights(self, *, widen: bool = True) -> Iterator[tuple[str, NDArray[Any]]]:
        """Read the fused weights one at a time, in float32 or float16.

        bfloat16 ones are widened to float32, or with `widen` false come as their bits in uint16.

        Matrices are [outputs, inputs]. The names are `embedding`, `norm` and, unless it is tied, `head`;
        and for layer N: `N.attention_norm`, `N.qkv`, `N.output`, `N.mlp_norm`, `N.gate_up` and `N.down`,
        with `N.q_norm`, `N.k_norm`, `N.output_norm`, `N.down_norm` and `N.qkv_bias` (and so on) where
        the model has them. A bias comes before its matrix. A tensor that nothing uses, or that is not
        finite, raises `ConfigError`.
        """
        return ((name, widened(array) if widen else array) for name, array in fused_weights(self))


def _has_own_head(checkpoint: Checkpoint) -> bool:
    """A head that is stored, and differs, counts even where the config calls it tied, as in transformers."""
    if not all(path.is_file() for path in weight_paths(checkpoint.folder)):
        return False
    files = WeightFiles(checkpoint)
    if (shape := files.shape(HEAD)) is None:
        return False
    return not np.array_equal(
        files.read(HEAD, shape), files.read(f"{text_prefix(checkpoint)}.{EMBEDDING}", shape)
    )


def _layers(config: Mapping[str, Any]) -> tuple[AttentionLayer, ...]:
    heads = config["num_attention_heads"]
    size = config.get("head_dim") or config["hidden_size"] // heads
    scale = size**-0.5
    if config["model_type"].startswith("granite"):
        scale = config["attention_multiplier"]
    elif config["model_type"] == "gemma3_text":
        scale = config["query_pre_attn_scalar"] ** -0.5
    return tuple(
        AttentionLayer(
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_size=size,
            scale=scale,
            window=families.window(config, index),
        )
        for index in range(config["num_hidden_layers"])
    )
