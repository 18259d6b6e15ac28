"""Gemma 4 without experts: two head sizes, and in E2B and E4B shared KV and per-layer inputs."""

from typing import Any

from attrs import evolve

from ..layout import Fused, projection, table, vector
from ..shape import AttentionLayer, DecoderShape
from .gemma3 import Gemma


class Gemma4(Gemma):
    defaults = {
        **Gemma.defaults,
        "vocab_size": 262144,
        "sliding_window": 512,
        "global_head_dim": 512,
        "hidden_size_per_layer_input": 256,
        "vocab_size_per_layer_input": 262144,
    }
    prefixes = ("model.language_model", "model")
    other_tensors = tuple(
        f"model.{name}."
        for name in ("vision_tower", "vision_embedder", "embed_vision", "audio_tower", "embed_audio")
    )
    unsupported = ("enable_moe_block",)

    def is_supported(self) -> bool:
        config = self.config
        return (
            super().is_supported()
            and config.get("use_bidirectional_attention") != "all"
            and self._first_shared() > 0
            and not (
                config["hidden_size_per_layer_input"] and self._layer_vocabulary() < config["vocab_size"]
            )
        )

    def options(self) -> dict[str, Any]:
        return super().options() | {
            "layer_input_size": self.config["hidden_size_per_layer_input"] or 0,
            "layer_scales": True,
            "logit_soft_cap": self.config.get("final_logit_softcapping"),
        }

    def slides(self, index: int) -> bool:
        return index < self.config["num_hidden_layers"] - 1 and super().slides(index)

    def slides_by_default(self, index: int) -> bool:
        return bool((index + 1) % 6)

    def attention(self, index: int) -> AttentionLayer:
        layer, own = super().attention(index), self._own_config(index)
        alike = [other for other in range(self._first_shared()) if self.slides(other) == self.slides(index)]
        return evolve(
            layer,
            head_size=own.get("head_dim") or layer.head_size,
            kv_heads=own.get("num_key_value_heads") or layer.kv_heads,
            scale=1.0,
            value_norm=True,
            kv_source=None if index in alike else alike[-1],
        )

    def intermediate_size(self, index: int) -> int:
        is_double = self.config.get("use_double_wide_mlp") and index >= self._first_shared()
        return super().intermediate_size(index) * (2 if is_double else 1)

    def rope(self, index: int) -> dict[str, Any]:
        given = self.given_rope() or {
            "sliding_attention": {"rope_theta": 1e4},
            "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
        }
        rope = self.completed_rope(given["sliding_attention" if self.slides(index) else "full_attention"])
        return rope if rope.get("rope_type") == "proportional" else rope | {"partial_rotary_factor": 1.0}

    def model_weights(self, spec: DecoderShape) -> dict[str, Fused]:
        if not (width := spec.layer_input_size * len(spec.mixers)):
            return {}
        return {
            "input_embedding": table("embed_tokens_per_layer.weight", self._layer_vocabulary(), width),
            **projection("input_projection", [("per_layer_model_projection", width)], spec.hidden_size),
            "input_projection_norm": vector("per_layer_projection_norm.weight", spec.layer_input_size),
        }

    def layer_weights(self, spec: DecoderShape, index: int) -> dict[str, Fused]:
        weights, hidden = super().layer_weights(spec, index), spec.hidden_size
        if size := spec.layer_input_size:
            weights |= projection("input_gate", [("per_layer_input_gate", size)], hidden)
            weights |= projection("input_up", [("per_layer_projection", hidden)], size)
            weights["input_norm"] = vector("post_per_layer_input_norm.weight", hidden)
        return weights | {"scale": vector("layer_scalar", 1)}

    def qkv_modules(self, layer: AttentionLayer) -> list[tuple[str, int]]:
        queries, keys, values = super().qkv_modules(layer)
        if layer.kv_source is not None:
            return [queries]
        return [queries, keys, keys if self.config.get("attention_k_eq_v") and not layer.window else values]

    def stale_tensors(self, index: int) -> tuple[str, ...]:
        return ("self_attn.k_", "self_attn.v_") if index >= self._first_shared() else ()

    def _first_shared(self) -> int:
        return int(self.config["num_hidden_layers"] - (self.config.get("num_kv_shared_layers") or 0))

    def _layer_vocabulary(self) -> int:
        return int(self.config["vocab_size_per_layer_input"])

    def _own_config(self, index: int) -> dict[str, Any]:
        """What a layer overrides. Published configs say so for all global layers, and newer ones for each."""
        if "per_layer_config" in self.config:
            listed = {int(key): own for key, own in (self.config["per_layer_config"] or {}).items()}
            return dict(listed.get(index, {}))
        if self.slides(index):
            return {}
        kv_heads = self.config.get("attention_k_eq_v") and self.config.get("num_global_key_value_heads")
        return {"head_dim": self.config["global_head_dim"], "num_key_value_heads": kv_heads}


class Gemma4Unified(Gemma4):
    """The 12B model, whose decoder is the same."""

    defaults = {**Gemma4.defaults, "hidden_size_per_layer_input": 0}
