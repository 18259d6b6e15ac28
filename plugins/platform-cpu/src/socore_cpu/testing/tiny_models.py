"""Tiny models with random weights, and what transformers computes for them."""

import json
from collections.abc import Sequence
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


class TinyModel:
    """A checkpoint written to `folder`, in shards. Its weights are exact in both 16-bit types."""

    def __init__(self, folder: Path, family: str, **overrides: Any) -> None:
        config = transformers.AutoConfig.for_model(family, **_SHAPE | FAMILIES.get(family, {}) | overrides)
        build: Any = transformers.AutoModelForCausalLM.from_config
        self._model = build(config, attn_implementation="eager").eval().requires_grad_(False)
        generator = torch.Generator().manual_seed(0)
        for name, parameter in self._model.named_parameters():
            centre = 1 if parameter.ndim == 1 and name.endswith("weight") and "gemma" not in family else 0
            noise = torch.randn(parameter.shape, generator=generator) * 0.15
            parameter.copy_((centre + noise).bfloat16().half())
        self._model.save_pretrained(folder, max_shard_size="200KB")
        saved = json.loads((folder / "config.json").read_text())
        self.checkpoint = Checkpoint(f"tiny-{family}", folder, saved)

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float64]:
        """[tokens, vocabulary], for one whole sequence."""
        logits: NDArray[np.float64] = (
            self._model(torch.tensor([tokens]), use_cache=False).logits[0].double().numpy()
        )
        return logits
