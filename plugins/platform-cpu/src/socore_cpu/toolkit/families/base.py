"""What families have in common. Each one overrides what it does differently."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..layout import Fused, projection, vector
from ..shape import AttentionLayer, DecoderShape, Mixer

_COMMON = {"hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 10000.0, "tie_word_embeddings": False}


class Family:
    """Reads one checkpoint's config. A key that is needed and missing raises `KeyError`."""

    defaults: ClassVar[Mapping[str, Any]] = {}
    """What the family means by a key that its config leaves out."""
    prefixes: ClassVar[tuple[str, ...]] = ("model",)
    """What the names of the decoder's tensors may start with."""
    other_tensors: ClassVar[tuple[str, ...]] = ()
    """The prefixes of tensors that belong to no decoder, such as a vision tower's."""
    takes_images: ClassVar[bool] = False
    final_norm: ClassVar[str] = "norm"
    unsupported: ClassVar[tuple[str, ...]] = (
        "attn_logit_softcapping",
        "final_logit_softcapping",
        "use_bidirectional_attention",
    )
    """Keys that must be unset."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._architecture: str = (config.get("architectures") or ["ForCausalLM"])[0]
        self._is_multimodal = bool(self.other_tensors and config.get("text_config"))
        text = config["text_config"] if self._is_multimodal else config
        self.config: dict[str, Any] = {**_COMMON, **self.defaults, **text}
        if config.get("tie_word_embeddings"):
            self.config["tie_word_embeddings"] = True

    def is_supported(self) -> bool:
        """Whether a `DecoderSpec` can describe this variant."""
        generates = self._architecture.endswith("ForCausalLM") or (
            self._is_multimodal and self._architecture.endswith("ForConditionalGeneration")
        )
        return generates and self.activation() is not None and not any(map(self.config.get, self.unsupported))

    # The shape

    def activation(self) -> str | None:
        return "silu" if self.config["hidden_act"] == "silu" else None

    def options(self) -> dict[str, Any]:
        """The fields of `DecoderShape` in which the family differs from a Llama without biases."""
        return {}

    def biases(self, *, mlp: bool = False) -> dict[str, bool]:
        """The `options` of a family that reads `attention_bias`, and perhaps `mlp_bias`."""
        biased = bool(self.config.get("attention_bias"))
        return {
            "qkv_bias": biased,
            "output_bias": biased,
            "mlp_bias": mlp and bool(self.config.get("mlp_bias")),
        }

    def mixer(self, index: int) -> Mixer:
        return self.attention(index)

    def attention(self, index: int) -> AttentionLayer:
        heads = self.config["num_attention_heads"]
        size = self.config.get("head_dim") or self.config["hidden_size"] // heads
        return AttentionLayer(
            heads=heads,
            kv_heads=self.config.get("num_key_value_heads") or heads,
            head_size=size,
            scale=size**-0.5,
            window=self.config.get("sliding_window") if self.slides(index) else None,
        )

    def slides(self, index: int) -> bool:
        """Whether a layer has a sliding window."""
        kinds = self.config.get("layer_types")
        return kinds[index] == "sliding_attention" if kinds else self.slides_by_default(index)

    def slides_by_default(self, index: int) -> bool:
        """The same, for a config that has no `layer_types`."""
        return False

    def intermediate_size(self, index: int) -> int:
        return int(self.config["intermediate_size"])

    def rope(self, index: int) -> dict[str, Any] | None:
        """An attention layer's rotary settings, or None if it has no positions."""
        return self.completed_rope(self.given_rope()) | {"partial_rotary_factor": 1.0}

    def given_rope(self) -> dict[str, Any]:
        return dict(self.config.get("rope_scaling") or self.config.get("rope_parameters") or {})

    def completed_rope(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "rope_theta": self.config["rope_theta"],
            "original_max_position_embeddings": self.config["max_position_embeddings"],
            "partial_rotary_factor": self.config.get("partial_rotary_factor", 1.0),
            **given,
        }

    # The tensors

    def model_weights(self, spec: DecoderShape) -> dict[str, Fused]:
        """The weights outside the layers, but for the embedding, the final norm and the head."""
        return {}

    def layer_weights(self, spec: DecoderShape, index: int) -> dict[str, Fused]:
        return self.norms(spec) | self.mixer_weights(spec, index) | self.mlp_weights(spec, index)

    def norms(self, spec: DecoderShape) -> dict[str, Fused]:
        stored = {"attention_norm": "input", "mlp_norm": "post_attention"}
        if spec.post_norms:
            stored |= {
                "output_norm": "post_attention",
                "mlp_norm": "pre_feedforward",
                "down_norm": "post_feedforward",
            }
        return {name: vector(f"{key}_layernorm.weight", spec.hidden_size) for name, key in stored.items()}

    def mixer_weights(self, spec: DecoderShape, index: int) -> dict[str, Fused]:
        layer, hidden = self.attention(index), spec.hidden_size
        normed = ("q_norm", "k_norm") if layer.kv_source is None else ("q_norm",)
        output = [("self_attn.o_proj", hidden)]
        return {
            **{name: vector(f"self_attn.{name}.weight", layer.head_size) for name in normed if spec.qk_norm},
            **projection("qkv", self.qkv_modules(layer), hidden, bias=spec.qkv_bias),
            **projection("output", output, layer.heads * layer.head_size, bias=spec.output_bias),
        }

    def qkv_modules(self, layer: AttentionLayer) -> list[tuple[str, int]]:
        counts = {"q": layer.heads, "k": layer.kv_heads, "v": layer.kv_heads}
        return [(f"self_attn.{name}_proj", count * layer.head_size) for name, count in counts.items()]

    def mlp_weights(self, spec: DecoderShape, index: int) -> dict[str, Fused]:
        hidden, inner = spec.hidden_size, spec.intermediate_sizes[index]
        gate_up, down = self.mlp_modules(inner)
        return {
            **projection("gate_up", gate_up, hidden, bias=spec.mlp_bias),
            **projection("down", [(down, hidden)], inner, bias=spec.mlp_bias),
        }

    def mlp_modules(self, inner: int) -> tuple[list[tuple[str, int]], str]:
        """Those that give the gates and the ups, with their outputs, and the one that projects down."""
        return [("mlp.gate_proj", inner), ("mlp.up_proj", inner)], "mlp.down_proj"

    def stale_tensors(self, index: int) -> tuple[str, ...]:
        """The prefixes, within a layer, of tensors that some checkpoints store and no model reads."""
        return ()

    def converted(self, name: str, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Fold the family's conventions into a fused weight that is a vector."""
        return values
