"""SmolLM3, in which some layers have no positions."""

from typing import Any

from .base import Family


class SmolLM3(Family):
    defaults = {
        "max_position_embeddings": 32768,
        "num_key_value_heads": 4,
        "rope_theta": 2e6,
        "no_rope_layer_interval": 4,
        "tie_word_embeddings": True,
    }

    def options(self) -> dict[str, Any]:
        return self.biases(mlp=True)

    def slides_by_default(self, index: int) -> bool:
        return bool(self.config.get("use_sliding_window")) and self.rope(index) is None

    def rope(self, index: int) -> dict[str, Any] | None:
        listed = self.config.get("no_rope_layers")  # Despite its name, 1 means that the layer has them.
        has_positions = listed[index] if listed else (index + 1) % self.config["no_rope_layer_interval"]
        return super().rope(index) if has_positions else None
