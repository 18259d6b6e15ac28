"""Qwen2, Qwen2.5 and Qwen3."""

from typing import Any

from .base import Family


class Qwen2(Family):
    defaults = {
        "max_position_embeddings": 32768,
        "num_key_value_heads": 32,
        "sliding_window": 4096,
        "max_window_layers": 28,
    }

    def options(self) -> dict[str, Any]:
        return {"qkv_bias": True}

    def slides_by_default(self, index: int) -> bool:
        return bool(self.config.get("use_sliding_window")) and index >= self.config["max_window_layers"]


class Qwen3(Qwen2):
    defaults = {**Qwen2.defaults, "head_dim": 128}

    def options(self) -> dict[str, Any]:
        return self.biases() | {"qk_norm": True}
