"""Assembles packed weights into the structures that the kernels take."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from socore_native.library import ATTENTION, GATED_DELTA, SHORT_CONVOLUTION, Head, Layer, Matrix, Model
from socore_native.memory import Arena
from socore_native.packing import Packed, joined
from socore_native.toolkit.shape import GatedDelta, Mixer, ShortConvolution
from socore_native.toolkit.spec import DecoderSpec


def assemble(
    spec: DecoderSpec, weights: Iterable[Packed], adapters: Iterable[str], arena: Arena
) -> dict[str | None, tuple[Model, Head]]:
    """Give the head, and the model but for its caches and limits.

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
        soft_cap=spec.logit_soft_cap or 0,
    )
    return model, head


def _describe(spec: DecoderSpec, arena: Arena) -> Model:
    rotations = list(dict.fromkeys(spec.rotations))
    starts = np.cumsum([0, *(len(each.frequencies) for each in rotations)]).tolist()
    layers = [_layer(mixer, index, spec) for index, mixer in enumerate(spec.mixers)]
    attending = [layer for layer in layers if layer.mixer == ATTENTION]
    for layer, attention, rotation in zip(attending, spec.layers, spec.rotations, strict=True):
        layer.rotation = starts[rotations.index(rotation)]
        if attention.kv_source is not None:
            layer.source = attending[attention.kv_source].source
    return Model(
        layers=(Layer * len(layers))(*layers),
        rotations=arena.keep(np.hstack([np.array([each.frequencies, each.scales]) for each in rotations])),
        rotation_size=starts[-1],
        gelu=spec.activation == "gelu_tanh",
        layer_count=len(layers),
        hidden_size=spec.hidden_size,
        layer_input_size=spec.layer_input_size,
        norm_eps=spec.norm_eps,
        embedding_scale=spec.embedding_scale,
    )


def _layer(mixer: Mixer, index: int, spec: DecoderSpec) -> Layer:
    if isinstance(mixer, ShortConvolution):
        return Layer(mixer=SHORT_CONVOLUTION, source=index, channels=mixer.channels, width=mixer.width)
    if isinstance(mixer, GatedDelta):
        return Layer(
            mixer=GATED_DELTA,
            source=index,
            heads=mixer.value_heads,
            kv_heads=mixer.key_heads,
            head_size=mixer.key_size,
            value_size=mixer.value_size,
            channels=mixer.channels,
            width=mixer.width,
            tiled=mixer.tiled,
        )
    return Layer(
        mixer=ATTENTION,
        source=index,
        heads=mixer.heads,
        kv_heads=mixer.kv_heads,
        head_size=mixer.head_size,
        value_size=mixer.head_size,
        window=min(mixer.window or spec.context, spec.context),
        output_gate=mixer.output_gate,
        value_norm=mixer.value_norm,
        attention_scale=mixer.scale,
    )
