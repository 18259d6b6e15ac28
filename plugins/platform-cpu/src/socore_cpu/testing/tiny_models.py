"""Tiny models with random weights, and what transformers computes for them."""

import json
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from socore.platform import Checkpoint

VOCAB_SIZE = 203  # fills no whole number of mask words
CONTEXT = 128

_SHAPE = {
    "vocab_size": VOCAB_SIZE,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": CONTEXT,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": None,
}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"rope_parameters": _LLAMA3_ROPE, "tie_word_embeddings": True},
    "mistral": {"sliding_window": 11},
    "qwen2": {
        "use_sliding_window": True,
        "sliding_window": 7,
        "max_window_layers": 1,
        "num_key_value_heads": 1,
    },
    "qwen3": {"num_attention_heads": 6},
    "gemma2": {
        "sliding_window": 9,
        "attn_logit_softcapping": 1.5,
        "final_logit_softcapping": 5.0,
        "query_pre_attn_scalar": 20,
    },
    "granitemoehybrid": {
        "layer_types": ["attention"] * 2,
        "num_local_experts": 0,
        "position_embedding_type": "rope",
        "attention_multiplier": 0.1,
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.3,
        "logits_scaling": 2.0,
        "shared_intermediate_size": 80,
        "rms_norm_eps": 0.01,
        "head_dim": 16,
        "mamba_n_heads": 8,
    },
    "smollm3": {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 7},
    "phi3": {
        "sliding_window": 6,
        "head_dim": 16,
        "original_max_position_embeddings": 64,
        "rope_parameters": {
            "rope_type": "longrope",
            "rope_theta": 100.0,
            "partial_rotary_factor": 0.75,
            "short_factor": [1 + pair / 8 for pair in range(6)],
            "long_factor": [4.0] * 6,
        },
    },
    "gemma3_text": {
        "sliding_window": 5,
        "layer_types": ["sliding_attention", "full_attention"],
        "query_pre_attn_scalar": 20,
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
            "full_attention": {"rope_type": "linear", "rope_theta": 1000.0, "factor": 8.0},
        },
    },
    "phi": {"num_key_value_heads": 4, "head_dim": 24},
}
_GEMMA4 = {
    "num_hidden_layers": 6,
    "layer_types": ["sliding_attention", "full_attention"] * 3,
    "sliding_window": 9,
    "num_key_value_heads": 1,
    "global_head_dim": 64,
    "pad_token_id": 0,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 32,
    "final_logit_softcapping": 5.0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        "full_attention": {"rope_type": "proportional", "rope_theta": 1000.0, "partial_rotary_factor": 0.25},
    },
}
_QWEN3_5 = {
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention", "linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "rms_norm_eps": 0.003,  # A random head's output may nearly cancel, and its norm would magnify rounding.
    "tie_word_embeddings": True,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 100.0,
        "partial_rotary_factor": 0.25,
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
}
EXTENDED_FAMILIES: dict[str, dict[str, Any]] = {
    "gemma4": _GEMMA4,
    "gemma4_text": _GEMMA4  # as the larger models are
    | {
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
        "num_key_value_heads": 2,
        "num_global_key_value_heads": 1,
        "attention_k_eq_v": True,
        "num_kv_shared_layers": 0,
        "hidden_size_per_layer_input": 0,
    },
    "lfm2": {
        "num_hidden_layers": 4,
        "layer_types": ["conv", "conv", "full_attention", "conv"],
        "head_dim": 16,
        "intermediate_size": 130,
        "block_multiple_of": 32,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},
    },
    "qwen3_5": _QWEN3_5,
    "qwen3_5_text": _QWEN3_5 | {"linear_num_key_heads": 4, "tie_word_embeddings": False},
}
"""Those that a platform is given only if it declares them."""
_TOWER = {"hidden_size": 16, "intermediate_size": 16}
_TOWERS: dict[str, dict[str, Any]] = {
    "gemma4": _TOWER | {"num_hidden_layers": 1, "head_dim": 4, "position_embedding_size": 4, "patch_size": 2},
    "qwen3_5": _TOWER
    | {"depth": 1, "num_heads": 1, "num_position_embeddings": 4, "out_hidden_size": 64, "patch_size": 2},
}
"""The families that are published with a vision tower."""


class TinyModel:
    """A checkpoint written to `folder`, in shards. Its weights are exact in both 16-bit types."""

    def __init__(self, folder: Path, family: str, **overrides: Any) -> None:
        self._model = _build(family, _SHAPE | (FAMILIES | EXTENDED_FAMILIES).get(family, {}) | overrides)
        generator = torch.Generator().manual_seed(0)
        scales = [(name, each) for name, each in self._model.named_buffers() if name.endswith("layer_scalar")]
        for name, parameter in (*self._model.named_parameters(), *scales):
            noise = torch.randn(parameter.shape, generator=generator) * 0.15
            parameter.copy_((_centre(family, name, parameter) + noise).bfloat16().half())
        self._model.save_pretrained(folder, max_shard_size="200KB")
        saved = json.loads((folder / "config.json").read_text())
        self.checkpoint = Checkpoint(f"tiny-{family}", folder, saved)

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float64]:
        """[tokens, vocabulary], for one whole sequence."""
        logits: NDArray[np.float64] = (
            self._model(torch.tensor([tokens]), use_cache=False).logits[0].double().numpy()
        )
        return logits


def _build(family: str, settings: dict[str, Any]) -> Any:
    auto: Any = transformers.AutoModelForCausalLM
    if family in ("gemma4", "gemma4_text"):
        settings = {"vocab_size_per_layer_input": settings["vocab_size"]} | settings
    if family in _TOWERS:
        auto, tied = transformers.AutoModelForImageTextToText, settings.get("tie_word_embeddings", True)
        settings = {"text_config": settings, "vision_config": _TOWERS[family], "tie_word_embeddings": tied}
    config = transformers.AutoConfig.for_model(family, **deepcopy(settings))
    return auto.from_config(config, attn_implementation="eager").eval().requires_grad_(False)


def _centre(family: str, name: str, parameter: torch.Tensor) -> float:
    """What a parameter's random values lie around."""
    if name.endswith(("A_log", "dt_bias")):
        return -1.5  # so that a recurrent state lasts for tens of tokens
    if family.startswith("gemma4") and name.endswith(("q_norm.weight", "k_norm.weight")):
        return 0.4  # Its scores are not scaled.
    if "conv" in name and parameter.ndim == 3 and family in EXTENDED_FAMILIES:
        return 0.25
    adds_one = ("gemma" in family and "gemma4" not in family) or (
        family.startswith("qwen3_5") and "linear_attn" not in name
    )
    return float(parameter.ndim == 1 and name.endswith(("weight", "layer_scalar")) and not adds_one)
