"""Rotary position frequencies, with the scalings that do not depend on a sequence's length."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Frequencies = NDArray[np.float64]


def rope_frequencies(config: Mapping[str, Any], head_size: int) -> tuple[NDArray[np.float32], float] | None:
    """Return radians per position for each pair of dimensions, and the scale. None for other kinds."""
    rope = {
        "rope_theta": config["rope_theta"],
        "original_max_position_embeddings": config["max_position_embeddings"],
        **(config.get("rope_scaling") or config.get("rope_parameters") or {}),
    }
    frequencies = rope["rope_theta"] ** -(np.arange(0, head_size, 2) / head_size)
    scale = 1.0
    match rope.get("rope_type", rope.get("type")):
        case None | "default" | "dynamic":  # dynamic scaling begins only past the context
            pass
        case "linear":
            frequencies /= rope["factor"]
        case "llama3":
            frequencies = _llama3(frequencies, rope)
        case "yarn":
            if rope.get("factor") is None:
                rope["factor"] = config["max_position_embeddings"] / rope["original_max_position_embeddings"]
            frequencies, scale = _yarn(frequencies, rope), _yarn_scale(rope)
        case _:
            return None
    return frequencies.astype(np.float32), scale


def _slow_down(frequencies: _Frequencies, factor: float, share: _Frequencies) -> _Frequencies:
    """Blend each frequency with itself divided by `factor`."""
    return frequencies * (1 + np.clip(share, 0, 1) * (1 / factor - 1))


def _llama3(frequencies: _Frequencies, rope: Mapping[str, Any]) -> _Frequencies:
    turns = frequencies * rope["original_max_position_embeddings"] / math.tau
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    return _slow_down(frequencies, rope["factor"], (high - turns) / max(high - low, 1e-9))


def _yarn(frequencies: _Frequencies, rope: Mapping[str, Any]) -> _Frequencies:
    pairs = len(frequencies)

    def pair_that_turns(times: float) -> float:
        return pairs * math.log(
            rope["original_max_position_embeddings"] / (times * math.tau), rope["rope_theta"]
        )

    first, last = pair_that_turns(rope.get("beta_fast") or 32), pair_that_turns(rope.get("beta_slow") or 1)
    if rope.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    return _slow_down(frequencies, rope["factor"], (np.arange(pairs) - first) / (last - first or 1e-3))


def _yarn_scale(rope: Mapping[str, Any]) -> float:
    if rope.get("attention_factor") is not None:
        return float(rope["attention_factor"])
    growth = 0.1 * math.log(max(rope["factor"], 1))
    if rope.get("mscale") and rope.get("mscale_all_dim"):
        return float((1 + growth * rope["mscale"]) / (1 + growth * rope["mscale_all_dim"]))
    return 1 + growth
