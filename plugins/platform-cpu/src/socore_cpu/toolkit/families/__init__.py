"""What each family's config and tensor names mean, in the terms of `DecoderSpec`.

Every command imports this file, so a family's own is imported only when a checkpoint needs it.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .base import Family

# For each `model_type`, its class.
_DENSE = {
    "gemma3_text": "gemma3.Gemma3",
    "granite": "granite.Granite",
    "granitemoehybrid": "granite.Granite4",
    "idefics3": "llama.LlamaWithVision",
    "llama": "llama.Llama",
    "mistral": "llama.Mistral",
    "phi3": "phi3.Phi3",
    "qwen2": "qwen.Qwen2",
    "qwen3": "qwen.Qwen3",
    "smollm3": "smollm3.SmolLM3",
    "smolvlm": "llama.LlamaWithVision",
}
_EXTENDED = {
    "gemma4": "gemma4.Gemma4",
    "gemma4_text": "gemma4.Gemma4",
    "gemma4_unified": "gemma4.Gemma4Unified",
    "gemma4_unified_text": "gemma4.Gemma4Unified",
    "lfm2": "lfm2.Lfm2",
    "qwen3_5": "qwen3_5.Qwen35",
    "qwen3_5_text": "qwen3_5.Qwen35",
}

DECODER_FAMILIES = frozenset(f"family:{name}" for name in _DENSE)
"""The abilities of a platform that honours `DecoderSpec` up to its field `post_norms`."""
EXTENDED_FAMILIES = frozenset(f"family:{name}" for name in _EXTENDED)
"""The further abilities of a platform that honours every field."""


def family_of(config: Mapping[str, Any]) -> Family:
    """Raises `LookupError` unless the config `is_known`."""
    module, name = (_DENSE | _EXTENDED)[config["model_type"]].split(".")
    family: Family = getattr(import_module(f".{module}", __name__), name)(config)
    return family


def is_known(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") in (*_DENSE, *_EXTENDED)


def is_extended(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") in tuple(_EXTENDED)
