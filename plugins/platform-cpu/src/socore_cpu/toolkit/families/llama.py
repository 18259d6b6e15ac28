"""Llama, Mistral, and the models for images whose text model is a Llama."""

from collections.abc import Mapping
from typing import Any

from .base import Family


class Llama(Family):
    defaults = {"max_position_embeddings": 2048}

    def options(self) -> dict[str, Any]:
        return self.biases(mlp=True)

    def slides(self, index: int) -> bool:
        return False


class LlamaWithVision(Llama):
    prefixes = ("model.text_model",)
    other_tensors = ("model.vision_model.", "model.connector.")
    takes_images = True

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self.config["tie_word_embeddings"] = bool(config.get("tie_word_embeddings"))

    def is_supported(self) -> bool:
        return self.config.get("model_type") == "llama" and self.activation() is not None


class Mistral(Family):
    defaults = {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096}

    def slides_by_default(self, index: int) -> bool:
        return True
