"""Granite 3, and the Granite 4 models that have neither experts nor Mamba layers."""

from typing import Any

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from ..shape import AttentionLayer
from .llama import Llama

_MULTIPLIERS = ("attention_multiplier", "embedding_multiplier", "residual_multiplier", "logits_scaling")


class Granite(Llama):
    defaults = {**Llama.defaults, **dict.fromkeys(_MULTIPLIERS, 1)}

    def options(self) -> dict[str, Any]:
        # Granite scales what each layer adds. Dividing the whole residual stream by that is the same.
        residual = self.config["residual_multiplier"]
        return super().options() | {
            "norm_eps": self.config["rms_norm_eps"] / residual**2,
            "embedding_scale": self.config["embedding_multiplier"] / residual,
        }

    def attention(self, index: int) -> AttentionLayer:
        return evolve(super().attention(index), scale=self.config["attention_multiplier"])

    def converted(self, name: str, values: NDArray[np.float32]) -> NDArray[np.float32]:
        return values / np.float32(self.config["logits_scaling"]) if name == "norm" else values


class Granite4(Granite):
    defaults = {**Granite.defaults, "num_local_experts": 8, "shared_intermediate_size": 1024}
    unsupported = (*Granite.unsupported, "num_local_experts")

    def is_supported(self) -> bool:
        kinds = set(self.config.get("layer_types") or ["mamba"])
        return super().is_supported() and kinds <= {"attention", "full_attention"}

    def options(self) -> dict[str, Any]:
        return super().options() | {"mlp_bias": False}

    def intermediate_size(self, index: int) -> int:
        return int(self.config["shared_intermediate_size"])

    def rope(self, index: int) -> dict[str, Any] | None:
        return super().rope(index) if self.config.get("position_embedding_type") == "rope" else None

    def mlp_modules(self, inner: int) -> tuple[list[tuple[str, int]], str]:
        return [("shared_mlp.input_linear", 2 * inner)], "shared_mlp.output_linear"
