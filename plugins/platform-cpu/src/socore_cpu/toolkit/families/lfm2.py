"""LFM2 and LFM2.5 without experts: gated short convolutions, with attention in some layers."""

from typing import Any

from ..layout import Fused, convolution, projection, vector
from ..shape import DecoderShape, Mixer, ShortConvolution
from .base import Family


class Lfm2(Family):
    defaults = {
        "vocab_size": 65536,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "max_position_embeddings": 128000,
        "norm_eps": 1e-5,
        "rope_theta": 1e6,
        "tie_word_embeddings": True,
        "conv_L_cache": 3,
        "block_auto_adjust_ff_dim": True,
        "block_ffn_dim_multiplier": 1.0,
        "block_multiple_of": 256,
    }
    final_norm = "embedding_norm"
    unsupported = ("conv_bias",)

    def options(self) -> dict[str, Any]:
        tied = self.config.get("tie_embedding", self.config["tie_word_embeddings"])
        return {"qk_norm": True, "norm_eps": self.config["norm_eps"], "tied_head": tied}

    def mixer(self, index: int) -> Mixer:
        kinds, listed = self.config.get("layer_types"), self.config.get("full_attn_idxs")
        if kinds[index] != "conv" if kinds else listed is None or index in listed:
            return self.attention(index)
        return ShortConvolution(channels=self.config["hidden_size"], width=self.config["conv_L_cache"])

    def intermediate_size(self, index: int) -> int:
        config = self.config
        size: int = config.get("block_ff_dim") or config["intermediate_size"]
        if config["block_auto_adjust_ff_dim"]:
            size = 2 * size // 3
            if config["block_ffn_dim_multiplier"] is not None:
                size = int(config["block_ffn_dim_multiplier"] * size)
                size += -size % config["block_multiple_of"]
        return size

    def norms(self, spec: DecoderShape) -> dict[str, Fused]:
        stored = {"attention_norm": "operator_norm", "mlp_norm": "ffn_norm"}
        return {name: vector(f"{key}.weight", spec.hidden_size) for name, key in stored.items()}

    def mixer_weights(self, spec: DecoderShape, index: int) -> dict[str, Fused]:
        hidden = spec.hidden_size
        if isinstance(mixer := spec.mixers[index], ShortConvolution):
            return {
                **projection("qkv", [("conv.in_proj", 3 * hidden)], hidden),
                "convolution": convolution("conv.conv.weight", hidden, mixer.width),
                **projection("output", [("conv.out_proj", hidden)], hidden),
            }
        layer = self.attention(index)
        return {
            **{
                f"{each}_norm": vector(f"self_attn.{each}_layernorm.weight", layer.head_size) for each in "qk"
            },
            **projection("qkv", self.qkv_modules(layer), hidden),
            **projection("output", [("self_attn.out_proj", hidden)], layer.heads * layer.head_size),
        }

    def mlp_modules(self, inner: int) -> tuple[list[tuple[str, int]], str]:
        return [("feed_forward.w1", inner), ("feed_forward.w3", inner)], "feed_forward.w2"
