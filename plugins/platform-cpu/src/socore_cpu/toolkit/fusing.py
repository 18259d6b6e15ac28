"""Reads a checkpoint's tensors as a `DecoderSpec`'s fused weights, with its family's quirks folded in."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from socore.platform import Checkpoint

from .families import AROUND_LLAMA
from .lora import Adapter, LowRank
from .shape import DecoderShape
from .weights import WeightFiles, widened

_Parts = dict[str, tuple[int, ...]]
"""The stored tensors that one fused weight stacks, with their shapes."""

EMBEDDING, HEAD = "embed_tokens.weight", "lm_head.weight"
PROJECTIONS = ("qkv", "output", "gate_up", "down")
_TOWER = ("model.vision_model.", "model.connector.")


def text_prefix(checkpoint: Checkpoint) -> str:
    return "model.text_model" if checkpoint.config["model_type"] in AROUND_LLAMA else "model"


def _layout(spec: DecoderShape) -> dict[str, _Parts]:
    table, layer_parts = (spec.vocab_size, spec.hidden_size), _layer_parts(spec)
    prefix = text_prefix(spec.checkpoint)
    fused: dict[str, _Parts] = {"embedding": {f"{prefix}.{EMBEDDING}": table}}
    for index in range(len(spec.layers)):
        for name, parts in layer_parts.items():
            fused[f"{index}.{name}"] = {
                f"{prefix}.layers.{index}.{key}": shape for key, shape in parts.items()
            }
    fused["norm"] = {f"{prefix}.norm.weight": (spec.hidden_size,)}
    if not spec.tied_head:
        fused["head"] = {HEAD: table}
    return fused


def fused_weights(spec: DecoderShape) -> Iterator[tuple[str, NDArray[Any]]]:
    files, config, fused = WeightFiles.of(spec.checkpoint), spec.checkpoint.config, _layout(spec)
    tower = _TOWER if config["model_type"] in AROUND_LLAMA else ()
    files.refuse_others({HEAD, *(key for parts in fused.values() for key in parts)}, tower)

    for name, parts in fused.items():
        arrays = [files.read(key, shape) for key, shape in parts.items()]
        if len({array.dtype for array in arrays}) > 1:
            arrays = [widened(array) for array in arrays]
        array = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
        if name.endswith("norm") and config["model_type"] == "gemma3_text":
            array = widened(array).astype(np.float32) + 1
        if name == "norm" and config["model_type"].startswith("granite"):
            array = widened(array).astype(np.float32) / config.get("logits_scaling", 1)
        yield name, _paired(array, spec) if name.endswith(".qkv") else array


def fused_updates(spec: DecoderShape, adapter: Adapter) -> dict[str, LowRank]:
    """What an adapter adds to the fused matrices. One for `head` leaves a tied embedding as it is."""
    layout = _layout(spec) | {"head": {HEAD: (spec.vocab_size, spec.hidden_size)}}
    matrices = {
        name: {key.removesuffix(".weight"): shape for key, shape in parts.items()}
        for name, parts in layout.items()
        if name.rpartition(".")[2] in (*PROJECTIONS, "head")
    }
    linears = {module: shape for parts in matrices.values() for module, shape in parts.items()}
    updates, fused = adapter.updates(spec.checkpoint, linears), {}
    for name, parts in matrices.items():
        ends = list(accumulate(outputs for outputs, _ in parts.values()))
        changed = [
            (updates[module], end) for module, end in zip(parts, ends, strict=True) if module in updates
        ]
        if changed:
            # Each part has ranks of its own, which are zero in the other parts' outputs.
            up = np.hstack(
                [np.pad(each.up, [(end - len(each.up), ends[-1] - end), (0, 0)]) for each, end in changed]
            )
            down = np.vstack([each.down for each, _ in changed])
            fused[name] = LowRank(_paired(up, spec) if name.endswith(".qkv") else up, down)
    return fused


def _paired(qkv: NDArray[Any], spec: DecoderShape) -> NDArray[Any]:
    """Where only the first dimensions of a head turn, move their partners half a head away.

    Queries and keys are reordered alike, which changes no score.
    """
    layer, turning = spec.layers[0], int(np.count_nonzero(spec.rotations[0].frequencies))
    if turning in (0, layer.head_size // 2):
        return qkv
    turned, still = np.split(np.arange(layer.head_size), [2 * turning])
    order = np.hstack([turned.reshape(2, -1), still.reshape(2, -1)]).ravel()
    heads = qkv.reshape(-1, layer.head_size, qkv.shape[1]).copy()
    heads[: layer.heads + layer.kv_heads] = heads[: layer.heads + layer.kv_heads, order]
    return heads.reshape(qkv.shape)


def _layer_parts(spec: DecoderShape) -> dict[str, _Parts]:
    layer, hidden, inner = spec.layers[0], spec.hidden_size, spec.intermediate_size
    queries, keys = layer.heads * layer.head_size, layer.kv_heads * layer.head_size
    norms = {"attention_norm": "input", "mlp_norm": "post_attention"}
    if spec.post_norms:
        norms |= {
            "output_norm": "post_attention",
            "mlp_norm": "pre_feedforward",
            "down_norm": "post_feedforward",
        }
    parts: dict[str, _Parts] = {name: {f"{key}_layernorm.weight": (hidden,)} for name, key in norms.items()}
    if spec.qk_norm:
        parts |= {name: {f"self_attn.{name}.weight": (layer.head_size,)} for name in ("q_norm", "k_norm")}

    qkv = {"self_attn.q_proj": queries, "self_attn.k_proj": keys, "self_attn.v_proj": keys}
    gate_up, down = {"mlp.gate_proj": inner, "mlp.up_proj": inner}, "mlp.down_proj"
    match spec.checkpoint.config["model_type"]:
        case "phi3":
            qkv, gate_up = {"self_attn.qkv_proj": queries + 2 * keys}, {"mlp.gate_up_proj": 2 * inner}
        case "granitemoehybrid":
            gate_up, down = {"shared_mlp.input_linear": 2 * inner}, "shared_mlp.output_linear"
    for name, outputs, inputs, biased in (
        ("qkv", qkv, hidden, spec.qkv_bias),
        ("output", {"self_attn.o_proj": hidden}, queries, spec.output_bias),
        ("gate_up", gate_up, hidden, spec.mlp_bias),
        ("down", {down: hidden}, inner, spec.mlp_bias),
    ):
        if biased:
            parts[f"{name}_bias"] = {f"{module}.bias": (count,) for module, count in outputs.items()}
        parts[name] = {f"{module}.weight": (count, inputs) for module, count in outputs.items()}
    return parts
