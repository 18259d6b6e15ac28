"""The shape of a Llama-family model, read from its config without torch or transformers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import field, frozen
from numpy.typing import NDArray

from socore._errors import ConfigError
from socore._models.rope import rope_frequencies
from socore._models.weights import WeightFiles, widened
from socore._plugins.abilities import has_ability
from socore._plugins.runner import Checkpoint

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
_FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096},
    "qwen2": _QWEN,
    "qwen3": _QWEN | {"head_dim": 128},
}


@frozen(kw_only=True)
class AttentionLayer:
    """One layer's causal attention. Query head `h` reads KV head `h // (heads // kv_heads)`."""

    heads: int
    kv_heads: int
    head_size: int
    scale: float
    window: int | None = None
    """How many positions a token sees, its own included. None is all of them."""
    soft_cap: float | None = None
    """Scaled scores become `soft_cap * tanh(score / soft_cap)`."""


@frozen(kw_only=True)
class DecoderSpec:
    """A pre-norm decoder with RMS norms, rotary positions and a SiLU-gated MLP."""

    checkpoint: Checkpoint
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    context: int
    layers: tuple[AttentionLayer, ...] = field(repr=False)
    """They differ in `window` alone."""
    norm_eps: float
    rope_frequencies: NDArray[np.float32] = field(repr=False, eq=False)
    """Dimensions `i` and `i + head_size / 2` turn together, by `position * rope_frequencies[i]`."""
    rope_scale: float
    """Multiplies the cosines and sines."""
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    qk_norm: bool
    """Each query and key head is RMS-normalised before it is turned."""
    tied_head: bool

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> DecoderSpec | None:
        """Describe a Llama, Mistral, Qwen2 or Qwen3 checkpoint. Any other gives None.

        A family that is added to these is described only to a platform that declares `family:NAME`.
        """
        family = checkpoint.config.get("model_type")
        architectures = checkpoint.config.get("architectures") or ["ForCausalLM"]
        if family not in _FAMILIES or not architectures[0].endswith("ForCausalLM"):
            return None
        if not has_ability(checkpoint, f"family:{family}"):
            return None
        config: dict[str, Any] = _COMMON | _FAMILIES[family] | dict(checkpoint.config)
        try:
            layers = _layers(config)
            rope = rope_frequencies(config, layers[0].head_size)
            if rope is None or config["hidden_act"] != "silu":
                return None
            attention_bias = family in ("llama", "qwen3") and bool(config.get("attention_bias"))
            return cls(
                checkpoint=checkpoint,
                vocab_size=config["vocab_size"],
                hidden_size=config["hidden_size"],
                intermediate_size=config["intermediate_size"],
                context=config["max_position_embeddings"],
                layers=layers,
                norm_eps=config["rms_norm_eps"],
                rope_frequencies=rope[0],
                rope_scale=rope[1],
                qkv_bias=attention_bias or family == "qwen2",
                output_bias=attention_bias,
                mlp_bias=family == "llama" and bool(config.get("mlp_bias")),
                qk_norm=family == "qwen3",
                tied_head=config["tie_word_embeddings"],
            )
        except KeyError as error:
            raise ConfigError(f"{checkpoint.folder / 'config.json'} has no {error}.") from None

    def weights(self, *, widen: bool = True) -> Iterator[tuple[str, NDArray[Any]]]:
        """Read the fused weights one at a time, in float32 or float16.

        bfloat16 ones are widened to float32, or with `widen` false come as their bits in uint16.

        Matrices are [outputs, inputs]. The names are `embedding`, `norm` and, unless it is tied, `head`;
        and for layer N: `N.attention_norm`, `N.qkv`, `N.output`, `N.mlp_norm`, `N.gate_up` and `N.down`,
        with `N.q_norm`, `N.k_norm` and `N.qkv_bias` (and so on) where the model has them. A bias comes
        before its matrix.
        """
        return ((name, widened(array) if widen else array) for name, array in self._stored_weights())

    def _stored_weights(self) -> Iterator[tuple[str, NDArray[Any]]]:
        files = WeightFiles(self.checkpoint)
        table = (self.vocab_size, self.hidden_size)
        yield "embedding", files.read("model.embed_tokens.weight", table)
        for index in range(len(self.layers)):
            for name, parts in self._layer_parts().items():
                arrays = [files.read(f"model.layers.{index}.{key}", shape) for key, shape in parts.items()]
                if len({array.dtype for array in arrays}) > 1:
                    arrays = [widened(array) for array in arrays]
                yield f"{index}.{name}", np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
        yield "norm", files.read("model.norm.weight", (self.hidden_size,))
        if not self.tied_head:
            yield "head", files.read("lm_head.weight", table)

    def _layer_parts(self) -> dict[str, dict[str, tuple[int, ...]]]:
        """For each fused weight of a layer, the stored tensors that it stacks, with their shapes."""
        layer, hidden, inner = self.layers[0], self.hidden_size, self.intermediate_size
        queries, keys = layer.heads * layer.head_size, layer.kv_heads * layer.head_size
        parts: dict[str, dict[str, tuple[int, ...]]] = {
            "attention_norm": {"input_layernorm.weight": (hidden,)},
            "mlp_norm": {"post_attention_layernorm.weight": (hidden,)},
        }
        if self.qk_norm:
            parts |= {name: {f"self_attn.{name}.weight": (layer.head_size,)} for name in ("q_norm", "k_norm")}
        for name, module, outputs, inputs, biased in (
            ("qkv", "self_attn", {"q": queries, "k": keys, "v": keys}, hidden, self.qkv_bias),
            ("output", "self_attn", {"o": hidden}, queries, self.output_bias),
            ("gate_up", "mlp", {"gate": inner, "up": inner}, hidden, self.mlp_bias),
            ("down", "mlp", {"down": hidden}, inner, self.mlp_bias),
        ):
            if biased:
                parts[f"{name}_bias"] = {f"{module}.{key}_proj.bias": (n,) for key, n in outputs.items()}
            parts[name] = {f"{module}.{key}_proj.weight": (n, inputs) for key, n in outputs.items()}
        return parts


def _layers(config: Mapping[str, Any]) -> tuple[AttentionLayer, ...]:
    heads = config["num_attention_heads"]
    size = config.get("head_dim") or config["hidden_size"] // heads
    return tuple(
        AttentionLayer(
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_size=size,
            scale=size**-0.5,
            window=config["sliding_window"] if _slides(config, index) else None,
        )
        for index in range(config["num_hidden_layers"])
    )


def _slides(config: Mapping[str, Any], index: int) -> bool:
    if config["model_type"] == "llama":
        return False
    if config.get("layer_types"):
        return bool(config["layer_types"][index] == "sliding_attention")
    if config["model_type"] == "mistral":
        return True
    return bool(config.get("use_sliding_window")) and index >= config["max_window_layers"]
