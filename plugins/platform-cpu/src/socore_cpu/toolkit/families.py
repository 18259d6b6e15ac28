"""What each family's config means, in the terms of `DecoderSpec`."""

from collections.abc import Mapping
from typing import Any

# What each family means by a key that its config leaves out.
_COMMON: dict[str, Any] = {
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
}
_QWEN = {
    "max_position_embeddings": 32768,
    "num_key_value_heads": 32,
    "sliding_window": 4096,
    "max_window_layers": 28,
}
_GRANITE = {
    "max_position_embeddings": 2048,
    **dict.fromkeys(
        ("attention_multiplier", "embedding_multiplier", "residual_multiplier", "logits_scaling"), 1
    ),
}
DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096},
    "qwen2": _QWEN,
    "qwen3": _QWEN | {"head_dim": 128},
    "granite": _GRANITE,
    "granitemoehybrid": _GRANITE | {"num_local_experts": 8, "shared_intermediate_size": 1024},
    "smollm3": {
        "max_position_embeddings": 32768,
        "num_key_value_heads": 4,
        "rope_theta": 2e6,
        "no_rope_layer_interval": 4,
        "tie_word_embeddings": True,
    },
    "phi3": {"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5},
    "gemma3_text": {
        "vocab_size": 262208,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "max_position_embeddings": 131072,
        "hidden_activation": "gelu_pytorch_tanh",
        "query_pre_attn_scalar": 256,
        "rope_theta": 1e6,
        "rope_local_base_freq": 1e4,
        "sliding_window": 4096,
        "sliding_window_pattern": 6,
        "tie_word_embeddings": True,
    },
}
AROUND_LLAMA = ("idefics3", "smolvlm")
"""Models for images whose text model is a plain Llama."""
DECODER_FAMILIES = frozenset(f"family:{name}" for name in (*DEFAULTS, *AROUND_LLAMA))
"""The abilities of a platform that honours every field of `DecoderSpec`."""


def completed(config: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the config with its defaults, or None if it describes anything but a dense decoder."""
    family = config.get("model_type")
    if family in AROUND_LLAMA and (text := config.get("text_config") or {}).get("model_type") == "llama":
        return (
            _COMMON
            | DEFAULTS["llama"]
            | text
            | {"tie_word_embeddings": bool(config.get("tie_word_embeddings"))}
        )
    if family not in DEFAULTS or not (config.get("architectures") or ["ForCausalLM"])[0].endswith(
        "ForCausalLM"
    ):
        return None
    full = _COMMON | DEFAULTS[family] | dict(config)
    if family == "granitemoehybrid":
        kinds = set(full.get("layer_types") or ["mamba"])
        if full["num_local_experts"] or not kinds <= {"attention", "full_attention"}:
            return None
        full["intermediate_size"] = full["shared_intermediate_size"]
    extras = ("attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention")
    return None if any(map(full.get, extras)) else full


def activation(config: Mapping[str, Any]) -> str | None:
    if config["model_type"] == "gemma3_text":
        return "gelu_tanh" if config["hidden_activation"] == "gelu_pytorch_tanh" else None
    return "silu" if config["hidden_act"] == "silu" else None


def window(config: Mapping[str, Any], index: int) -> int | None:
    match config["model_type"]:
        case "llama" | "granite" | "granitemoehybrid":
            slides = False
        case _ if config.get("layer_types"):
            slides = config["layer_types"][index] == "sliding_attention"
        case "mistral" | "phi3":
            slides = True
        case "gemma3_text":
            slides = (index + 1) % config["sliding_window_pattern"] > 0
        case "smollm3":
            slides = bool(config.get("use_sliding_window")) and rope_parameters(config, index) is None
        case _:
            slides = bool(config.get("use_sliding_window")) and index >= config["max_window_layers"]
    return config.get("sliding_window") if slides else None


def rope_parameters(config: Mapping[str, Any], index: int) -> dict[str, Any] | None:
    """Return a layer's rotary settings, or None if it has no positions."""
    given, theta = config.get("rope_scaling") or config.get("rope_parameters") or {}, config["rope_theta"]
    share = 1.0
    match config["model_type"]:
        case "granitemoehybrid" if config.get("position_embedding_type") != "rope":
            return None
        case "smollm3":
            turns = config.get("no_rope_layers")  # Despite its name, 1 means that the layer has them.
            if not (turns[index] if turns else (index + 1) % config["no_rope_layer_interval"]):
                return None
        case "gemma3_text" if window(config, index):
            given, theta = given.get("sliding_attention") or {}, config["rope_local_base_freq"]
        case "gemma3_text":
            given = given.get("full_attention", given)
        case "phi3":
            given = {**given, "original_max_position_embeddings": config["original_max_position_embeddings"]}
            share = given.get("partial_rotary_factor") or config.get("partial_rotary_factor", share)
            if given.get("rope_type", given.get("type")) in ("su", "yarn"):  # older names
                given["rope_type"] = "longrope"
    defaults = {"rope_theta": theta, "original_max_position_embeddings": config["max_position_embeddings"]}
    return {**defaults, **given, "partial_rotary_factor": share}
