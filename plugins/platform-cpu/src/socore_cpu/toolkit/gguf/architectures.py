"""For each architecture, how to undo what llama.cpp's converter did to a model's config and tensors."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from .header import Header

Config = dict[str, Any]
Keys = dict[str, Any]
"""The metadata under the architecture's name. Whatever is honoured is taken out of it."""

_GEMMA3_27B_LAYERS = 62
_HUGE = 1e20


class UnsupportedError(Exception):
    """The file may be sound, but no Hugging Face config that we know describes it."""


@frozen
class Architecture:
    model_type: str
    config: Callable[[Keys, Header, Config], Config] = lambda *_: {}
    """Given the config that all architectures share, return what this one adds or changes."""
    interleaved_rope: bool = False
    """The rows of a query or key head that turn together are neighbours, not half a head apart."""
    partial_rope: bool = False
    """Its family can turn only a part of each head. The others would turn all of it."""
    shifted_norms: bool = False
    """1 is already added to the norms' weights, but for a recurrent layer's own."""


def _by_layer(header: Header, key: str) -> list[int]:
    keys = header.under(header.architecture)
    return [int(value) for value in np.broadcast_to(keys[key], keys["block_count"])]


def _llama(_keys: Keys, header: Header, _config: Config) -> Config:
    return {
        "attention_bias": "blk.0.attn_q.bias" in header.tensors,
        "mlp_bias": "blk.0.ffn_up.bias" in header.tensors,
    }


def _granite(keys: Keys, header: Header, config: Config) -> Config:
    if any(".ssm_" in name for name in header.tensors):
        raise UnsupportedError("it has Mamba layers")
    if not keys.pop("rope.scaling.finetuned", True):  # For Granite, this says that it has positions.
        raise UnsupportedError("it has no rotary positions")
    # A Granite 4 with attention alone keeps these from its hybrid siblings.
    for key in [key for key in keys if key.startswith("ssm.")]:
        del keys[key]
    return _llama(keys, header, config) | {
        "intermediate_size": keys.pop("expert_shared_feed_forward_length", 0) or config["intermediate_size"],
        "attention_multiplier": keys.pop("attention.scale", 0) or config["head_dim"] ** -0.5,
        "embedding_multiplier": keys.pop("embedding_scale", 0) or 1.0,
        "residual_multiplier": keys.pop("residual_scale", 0) or 1.0,
        "logits_scaling": keys.pop("logit_scale", 0) or 1.0,
    }


def _smollm3(keys: Keys, header: Header, config: Config) -> Config:
    return _llama(keys, header, config) | {"no_rope_layers": keys.pop("attention.rope_pattern", None)}


def _phi3(keys: Keys, _header: Header, config: Config) -> Config:
    return {
        "sliding_window": keys.pop("attention.sliding_window", 0) or None,
        "original_max_position_embeddings": config["rope_parameters"]["original_max_position_embeddings"],
    }


def _gemma3(keys: Keys, _header: Header, config: Config) -> Config:
    layers, window = config["num_hidden_layers"], keys.pop("attention.sliding_window", 0)
    slides = keys.pop("attention.sliding_window_pattern", 6 if window else 1)
    if isinstance(slides, int):
        slides = [(index + 1) % slides > 0 for index in range(layers)]
    # No file has the attention's scale. llama.cpp tells the one model where it differs by its depth.
    width = config["hidden_size"] // config["num_attention_heads"]
    return {
        "sliding_window": window or None,
        "layer_types": _attention_types(slides),
        "rope_parameters": {
            "full_attention": config["rope_parameters"],
            "sliding_attention": _local_rope(keys),
        },
        "query_pre_attn_scalar": width if layers == _GEMMA3_27B_LAYERS else config["head_dim"],
    }


def _gemma4(keys: Keys, header: Header, config: Config) -> Config:
    slides, local_size = keys.pop("attention.sliding_window_pattern"), keys.pop("attention.key_length_swa")
    for key in ("attention.value_length_swa", "rope.dimension_count_swa"):
        if keys.get(key) == local_size:
            del keys[key]
    # The frequencies that do not turn are stored as a huge divisor.
    rope = config["rope_parameters"]
    divisors = rope.get("short_factor", [])
    if not divisors or any(1 != each < _HUGE for each in divisors):
        raise UnsupportedError("its rotary frequencies are not those of Gemma 4")
    share = divisors.count(1) / len(divisors)
    kv_heads, inner = (_by_layer(header, key) for key in ("attention.head_count_kv", "feed_forward_length"))
    return {
        "layer_types": _attention_types(slides),
        "sliding_window": keys.pop("attention.sliding_window"),
        "per_layer_config": {
            index: {"head_dim": local_size if local else config["head_dim"], "num_key_value_heads": count}
            for index, (local, count) in enumerate(zip(slides, kv_heads, strict=True))
        },
        "attention_k_eq_v": f"blk.{slides.index(False)}.attn_v.weight" not in header.tensors,
        "num_kv_shared_layers": keys.pop("attention.shared_kv_layers", 0),
        "use_double_wide_mlp": inner[-1] > inner[0],
        "hidden_size_per_layer_input": keys.pop("embedding_length_per_layer_input", 0),
        "vocab_size_per_layer_input": config["vocab_size"],
        "final_logit_softcapping": keys.pop("final_logit_softcapping", 0) or None,
        "rope_parameters": {
            "full_attention": rope | {"rope_type": "proportional", "partial_rotary_factor": share},
            "sliding_attention": _local_rope(keys),
        },
    }


def _qwen35(keys: Keys, _header: Header, config: Config) -> Config:
    layers = config["num_hidden_layers"] - keys.pop("nextn_predict_layers", 0)
    interval, value_heads = keys.pop("full_attention_interval", 4), keys.pop("ssm.time_step_rank")
    usual = [(index + 1) % interval for index in range(layers)]
    recurrent = keys.pop("attention.recurrent_layers", usual)[:layers]
    keys.pop("rope.dimension_sections", None)  # Text has the same position in all of them.
    return {
        "num_hidden_layers": layers,
        "layer_types": ["linear_attention" if each else "full_attention" for each in recurrent],
        "linear_conv_kernel_dim": keys.pop("ssm.conv_kernel"),
        "linear_key_head_dim": keys.pop("ssm.state_size"),
        "linear_value_head_dim": keys.pop("ssm.inner_size") // value_heads,
        "linear_num_key_heads": keys.pop("ssm.group_count"),
        "linear_num_value_heads": value_heads,
        # The converter reorders them. That cannot be undone, since a quantized block spans several heads.
        "linear_value_heads_tiled": True,
    }


def _lfm2(keys: Keys, header: Header, config: Config) -> Config:
    kv_heads = _by_layer(header, "attention.head_count_kv")
    return {
        "layer_types": ["full_attention" if count else "conv" for count in kv_heads],
        "conv_L_cache": keys.pop("shortconv.l_cache"),
        "norm_eps": config["rms_norm_eps"],
        "block_auto_adjust_ff_dim": False,
    }


def _attention_types(slides: list[bool]) -> list[str]:
    return ["sliding_attention" if each else "full_attention" for each in slides]


def _local_rope(keys: Keys) -> Config:
    return {"rope_type": "default", "rope_theta": keys.pop("rope.freq_base_swa", 10_000.0)}


ARCHITECTURES: Mapping[str, Architecture] = {
    "llama": Architecture("llama", _llama, interleaved_rope=True),
    "granite": Architecture("granite", _granite, interleaved_rope=True),
    "granitehybrid": Architecture("granite", _granite, interleaved_rope=True),
    "smollm3": Architecture("smollm3", _smollm3, interleaved_rope=True),
    "qwen2": Architecture("qwen2"),
    "qwen3": Architecture("qwen3"),
    "phi3": Architecture("phi3", _phi3, partial_rope=True),
    "gemma3": Architecture("gemma3_text", _gemma3, shifted_norms=True),
    "gemma4": Architecture("gemma4_text", _gemma4),
    "qwen35": Architecture("qwen3_5_text", _qwen35, partial_rope=True, shifted_norms=True),
    "lfm2": Architecture("lfm2", _lfm2),
}
