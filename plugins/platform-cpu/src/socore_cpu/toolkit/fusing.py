"""Reads a checkpoint's tensors as a `DecoderSpec`'s fused weights, and an adapter's as updates to them.

Matrices are only stacked by rows and indexed by rows, so quantized ones can pass through as they are.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .families import family_of
from .families.base import Family
from .layout import Fused, projection, table, vector
from .lora import Adapter, LowRank
from .shape import DecoderShape
from .weights import WeightFiles, stacked, widened

EMBEDDING, HEAD = "embed_tokens.weight", "lm_head.weight"
PROJECTIONS = ("qkv", "output", "gate_up", "down")
"""The matrices that every layer has."""


def text_prefix(family: Family, files: WeightFiles) -> str:
    """What the names of the decoder's tensors start with in these files."""
    stored = (prefix for prefix in family.prefixes if files.shape(f"{prefix}.{EMBEDDING}"))
    return next(stored, family.prefixes[0])


def layout(spec: DecoderShape, prefix: str) -> dict[str, Fused]:
    """Every fused weight, with `head` even if it is tied."""
    family = family_of(spec.checkpoint.config)
    weights = {"embedding": table(EMBEDDING, spec.vocab_size, spec.hidden_size), **family.model_weights(spec)}
    for index in range(len(spec.mixers)):
        for name, fused in family.layer_weights(spec, index).items():
            weights[f"{index}.{name}"] = fused.under(f"layers.{index}")
    weights["norm"] = vector(f"{family.final_norm}.weight", spec.hidden_size)
    head = projection("head", [(HEAD.removesuffix(".weight"), spec.vocab_size)], spec.hidden_size)
    return {name: fused.under(prefix) for name, fused in weights.items()} | head


def check_tensors(spec: DecoderShape) -> dict[str, Fused]:
    """Return the weights to read. Raise `ConfigError` unless the files have their tensors and no others."""
    files, family = WeightFiles.of(spec.checkpoint), family_of(spec.checkpoint.config)
    prefix = text_prefix(family, files)
    weights = layout(spec, prefix)
    stale = (
        f"{prefix}.layers.{index}.{start}"
        for index in range(len(spec.mixers))
        for start in family.stale_tensors(index)
    )
    used = {key for fused in weights.values() for key, _ in fused.parts}
    files.refuse_others(used, (*family.other_tensors, *stale))
    if spec.tied_head:
        del weights["head"]
    for fused in weights.values():
        for key, shape in fused.parts:
            files.require(key, shape)
    return weights


def fused_weights(spec: DecoderShape) -> Iterator[tuple[str, NDArray[Any]]]:
    files, family = WeightFiles.of(spec.checkpoint), family_of(spec.checkpoint.config)
    for name, fused in check_tensors(spec).items():
        array = stacked([files.read_stored(key, shape) for key, shape in fused.parts])
        if fused.order is not None:
            array = array[fused.order]
        if len(array.shape) == 1:
            array = family.converted(name, widened(array).astype(np.float32))
        elif len(array.shape) == 3:
            array = widened(array[:, 0]).astype(np.float32)
        yield name, array


def fused_updates(spec: DecoderShape, adapter: Adapter) -> dict[str, LowRank]:
    """What an adapter adds to the fused matrices. One for `head` leaves a tied embedding as it is."""
    # It may have been trained on the whole of a multimodal model, or on its text model alone.
    family = family_of(spec.checkpoint.config)
    weights = layout(spec, next(filter(adapter.changes, family.prefixes), family.prefixes[0]))
    matrices = {name: fused for name, fused in weights.items() if fused.is_linear}
    linears = {key.removesuffix(".weight"): shape for each in matrices.values() for key, shape in each.parts}
    by_module = adapter.updates(spec.checkpoint, linears, () if family.takes_images else family.other_tensors)
    updates = {f"{module}.weight": each for module, each in by_module.items()}
    result = {}
    for name, fused in matrices.items():
        ends = list(accumulate(shape[0] for _, shape in fused.parts))
        changed = [
            (updates[key], end) for (key, _), end in zip(fused.parts, ends, strict=True) if key in updates
        ]
        if changed:
            # Each part has ranks of its own, which are zero in the other parts' outputs.
            up = np.hstack(
                [np.pad(each.up, [(end - len(each.up), ends[-1] - end), (0, 0)]) for each, end in changed]
            )
            down = np.vstack([each.down for each, _ in changed])
            result[name] = LowRank(up if fused.order is None else up[fused.order], down)
    return result
