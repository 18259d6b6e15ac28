"""Phi-3 and Phi-4, which store their projections fused."""

from typing import Any

import numpy as np

from ..layout import Fused, paired_order, reordered
from ..shape import AttentionLayer, DecoderShape
from .base import Family


class Phi3(Family):
    defaults = {
        "max_position_embeddings": 4096,
        "original_max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
    }

    def slides_by_default(self, index: int) -> bool:
        return True

    def rope(self, index: int) -> dict[str, Any]:
        rope = self.completed_rope({key: value for key, value in self.given_rope().items() if value})
        rope["original_max_position_embeddings"] = self.config["original_max_position_embeddings"]
        if rope.get("rope_type", rope.get("type")) in ("su", "yarn"):  # older names
            rope["rope_type"] = "longrope"
        return rope

    def mixer_weights(self, spec: DecoderShape, index: int) -> dict[str, Fused]:
        layer = self.attention(index)
        rows = np.arange(layer.qkv_heads * layer.head_size).reshape(-1, layer.head_size)
        rotated = layer.heads + layer.kv_heads
        rows[:rotated] = rows[:rotated, paired_order(layer.head_size, self.rope(index))]
        return reordered(super().mixer_weights(spec, index), qkv=rows.ravel())

    def qkv_modules(self, layer: AttentionLayer) -> list[tuple[str, int]]:
        return [("self_attn.qkv_proj", layer.qkv_heads * layer.head_size)]

    def mlp_modules(self, inner: int) -> tuple[list[tuple[str, int]], str]:
        return [("mlp.gate_up_proj", 2 * inner)], "mlp.down_proj"
