"""Reads a dense decoder's shape from its config."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from socore.platform import Checkpoint, ConfigError, weight_paths

from . import families
from .fusing import EMBEDDING, HEAD, fused_weights, text_prefix
from .rope import longest_context, rotation
from .shape import AttentionLayer, DecoderShape
from .weights import WeightFiles, widened


@frozen(kw_only=True)
class DecoderSpec(DecoderShape):
    """A dense decoder's shape, with the way to read its weights."""

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> DecoderSpec | None:
        """Describe a checkpoint of one of `DECODER_FAMILIES`. Any other gives None.

        So does one that is not `is_plain`, unless the platform has its family among its abilities.
        """
        if (config := families.completed(checkpoint.config)) is None:
            return None
        try:
            spec = cls._from_config(checkpoint, config)
        except KeyError as error:
            raise ConfigError(f"{checkpoint.folder / 'config.json'} has no {error}.") from None
        declared = f"family:{checkpoint.config['model_type']}" in checkpoint.abilities
        return spec if spec and (spec.is_plain or declared) else None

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
    files = WeightFiles.of(checkpoint)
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
