"""Assembles packed weights into the structures that the kernels take."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from socore_native.library import Head, Layer, Matrix, Model
from socore_native.memory import Arena
from socore_native.packing import Packed, joined
from socore_native.toolkit.spec import DecoderSpec


def assemble(
    spec: DecoderSpec, weights: Iterable[Packed], adapters: Iterable[str], arena: Arena
) -> dict[str | None, tuple[Model, Head]]:
    """Give the head, and the model but for its cache and limits.

    The base model is under None. An adapter shares with it all that it does not change.
    """
    own: dict[str | None, dict[str, Matrix | int]] = {each: {} for each in (None, *adapters)}
    for name, value, adapter in weights:
        own[adapter][name] = joined(value, arena) if isinstance(value, list) else arena.keep(value)
    return {each: _assemble(spec, own[None] | changed, arena) for each, changed in own.items()}


def _assemble(spec: DecoderSpec, weights: Mapping[str, Any], arena: Arena) -> tuple[Model, Head]:
    model = _describe(spec, arena)
    for name, value in weights.items():
        if name.startswith("head") or name.endswith("_bias"):
            continue
        if isinstance(value, Matrix):
            value.bias = weights.get(f"{name}_bias")
        index, _, part = name.rpartition(".")
        setattr(model.layers[int(index)] if index else model, part, value)
    head = Head(
        exact=weights.get("head", weights["embedding"]),
        screen=weights.get("head_screen", Matrix()),
        roundings=weights.get("head_roundings"),
        vocab_size=spec.vocab_size,
    )
    return model, head


def _describe(spec: DecoderSpec, arena: Arena) -> Model:
    rotations = list(dict.fromkeys(spec.rotations))
    layers = [
        Layer(window=min(layer.window or spec.context, spec.context), rotation=rotations.index(rotation))
        for layer, rotation in zip(spec.layers, spec.rotations, strict=True)
    ]
    attention = spec.layers[0]
    return Model(
        layers=(Layer * len(layers))(*layers),
        rotations=arena.keep(np.array([[each.frequencies, each.scales] for each in rotations])),
        rotation_count=len(rotations),
        gelu=spec.activation == "gelu_tanh",
        layer_count=len(layers),
        hidden_size=spec.hidden_size,
        heads=attention.heads,
        kv_heads=attention.kv_heads,
        head_size=attention.head_size,
        norm_eps=spec.norm_eps,
        embedding_scale=spec.embedding_scale,
        attention_scale=attention.scale,
    )
