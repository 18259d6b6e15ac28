"""Gemma 3's text models."""

from typing import Any

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from ..shape import AttentionLayer
from .base import Family


class Gemma(Family):
    """What Gemma 3 and 4 share."""

    defaults = {
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "max_position_embeddings": 131072,
        "hidden_activation": "gelu_pytorch_tanh",
        "tie_word_embeddings": True,
    }

    def activation(self) -> str | None:
        return "gelu_tanh" if self.config["hidden_activation"] == "gelu_pytorch_tanh" else None

    def options(self) -> dict[str, Any]:
        scale = self.config["hidden_size"] ** 0.5
        return self.biases() | {"qk_norm": True, "post_norms": True, "embedding_scale": scale}


class Gemma3(Gemma):
    defaults = {
        **Gemma.defaults,
        "vocab_size": 262208,
        "query_pre_attn_scalar": 256,
        "rope_theta": 1e6,
        "rope_local_base_freq": 1e4,
        "sliding_window": 4096,
        "sliding_window_pattern": 6,
    }

    def attention(self, index: int) -> AttentionLayer:
        return evolve(super().attention(index), scale=self.config["query_pre_attn_scalar"] ** -0.5)

    def slides_by_default(self, index: int) -> bool:
        return bool((index + 1) % self.config["sliding_window_pattern"])

    def rope(self, index: int) -> dict[str, Any]:
        given = self.given_rope()
        if self.attention(index).window:
            given = {
                "rope_theta": self.config["rope_local_base_freq"],
                **(given.get("sliding_attention") or {}),
            }
        return self.completed_rope(given.get("full_attention", given)) | {"partial_rotary_factor": 1.0}

    def converted(self, name: str, values: NDArray[np.float32]) -> NDArray[np.float32]:
        return values + 1 if name.endswith("norm") else values
