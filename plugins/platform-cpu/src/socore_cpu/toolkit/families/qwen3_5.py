"""Qwen3.5 without experts: three Gated DeltaNet layers to each layer of gated attention."""

from typing import Any

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from ..layout import Fused, convolution, paired_order, projection, reordered, vector
from ..shape import AttentionLayer, DecoderShape, GatedDelta, Mixer
from .base import Family


class Qwen35(Family):
    defaults = {
        "vocab_size": 248320,
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "max_position_embeddings": 32768,
        "partial_rotary_factor": 0.25,
        "full_attention_interval": 4,
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 32,
    }
    prefixes = ("model.language_model", "model")
    other_tensors = ("model.visual.", "mtp.")

    def options(self) -> dict[str, Any]:
        return self.biases() | {"qk_norm": True}

    def mixer(self, index: int) -> Mixer:
        config, kinds = self.config, self.config.get("layer_types")
        if not (
            kinds[index] == "linear_attention" if kinds else (index + 1) % config["full_attention_interval"]
        ):
            return self.attention(index)
        return GatedDelta(
            key_heads=config["linear_num_key_heads"],
            value_heads=config["linear_num_value_heads"],
            key_size=config["linear_key_head_dim"],
            value_size=config["linear_value_head_dim"],
            width=config["linear_conv_kernel_dim"],
            tiled=bool(config.get("linear_value_heads_tiled")),
        )

    def attention(self, index: int) -> AttentionLayer:
        return evolve(super().attention(index), output_gate=True)

    def rope(self, index: int) -> dict[str, Any]:
        # Its rotation has three axes, and text has the same position on all of them.
        return self.completed_rope(self.given_rope())

    def mixer_weights(self, spec: DecoderShape, index: int) -> dict[str, Fused]:
        if isinstance(mixer := spec.mixers[index], GatedDelta):
            return _delta_weights(mixer, spec.hidden_size)
        layer = self.attention(index)
        order = paired_order(layer.head_size, self.rope(index))
        heads = np.arange((layer.qkv_heads + layer.heads) * layer.head_size).reshape(-1, layer.head_size)
        gated, keys, values = np.split(heads, [2 * layer.heads, 2 * layer.heads + layer.kv_heads])
        rows = np.vstack([gated[::2, order], keys[:, order], values, gated[1::2]]).ravel()
        return reordered(
            super().mixer_weights(spec, index), qkv=rows, qkv_bias=rows, q_norm=order, k_norm=order
        )

    def qkv_modules(self, layer: AttentionLayer) -> list[tuple[str, int]]:
        (queries, outputs), *rest = super().qkv_modules(layer)
        return [(queries, 2 * outputs), *rest]  # Each head's queries are followed by its gates.

    def converted(self, name: str, values: NDArray[np.float32]) -> NDArray[np.float32]:
        if name.endswith("decay_rate"):
            return -np.exp(values)
        return values + 1 if name.endswith("norm") and not name.endswith("delta_norm") else values


def _delta_weights(mixer: GatedDelta, hidden: int) -> dict[str, Fused]:
    heads, values = mixer.value_heads, mixer.value_heads * mixer.value_size
    inputs = [("linear_attn.in_proj_qkv", mixer.channels), ("linear_attn.in_proj_z", values)]
    return {
        **projection("qkv", inputs, hidden),
        **projection("gates", [("linear_attn.in_proj_b", heads), ("linear_attn.in_proj_a", heads)], hidden),
        "convolution": convolution("linear_attn.conv1d.weight", mixer.channels, mixer.width),
        "decay_rate": vector("linear_attn.A_log", heads),
        "decay_shift": vector("linear_attn.dt_bias", heads),
        "delta_norm": vector("linear_attn.norm.weight", mixer.value_size),
        **projection("output", [("linear_attn.out_proj", hidden)], values),
    }
