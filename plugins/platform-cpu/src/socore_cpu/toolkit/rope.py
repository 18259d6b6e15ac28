"""Rotary position frequencies, with the scalings that do not depend on a sequence's length."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

_Frequencies = NDArray[np.float64]


@frozen(eq=False)
class Rotation:
    """Dimensions `i` and `i + head_size / 2` turn together, by `position * frequencies[i]`."""

    frequencies: NDArray[np.float32]
    scales: NDArray[np.float32]
    """Multiplies each pair's cosine and sine."""

    @classmethod
    def uniform(cls, frequencies: NDArray[np.floating[Any]], scale: float, still: int = 0) -> "Rotation":
        """The last `still` pairs do not turn."""
        scales = np.concatenate([np.full(len(frequencies), scale), np.ones(still)])
        return cls(np.pad(frequencies, (0, still)).astype(np.float32), scales.astype(np.float32))


def rotation(rope: Mapping[str, Any] | None, head_size: int, longest: int) -> Rotation | None:
    """None for a kind of scaling that is not known. With no `rope`, nothing turns."""
    if rope is None:
        return Rotation.uniform(np.zeros(0), 1.0, head_size // 2)
    size = int(head_size * rope["partial_rotary_factor"])
    if _kind(rope) == "proportional":  # the fastest of a whole head's frequencies
        fastest = rope["rope_theta"] ** -(np.arange(size // 2) * 2 / head_size)
        return Rotation.uniform(fastest / rope.get("factor", 1), 1.0, head_size // 2 - size // 2)
    frequencies, scale = rope["rope_theta"] ** -(np.arange(0, size, 2) / size), 1.0
    original = rope["original_max_position_embeddings"]
    rope = {**rope, "factor": rope.get("factor") or longest / original}
    match _kind(rope):
        case None | "default" | "dynamic":  # dynamic scaling begins only past the context
            pass
        case "linear":
            frequencies /= rope["factor"]
        case "llama3":
            frequencies = _llama3(frequencies, rope)
        case "yarn":
            frequencies, scale = _yarn(frequencies, rope), _yarn_scale(rope)
        case "longrope":
            frequencies /= rope["short_factor"]
            scale = rope.get("attention_factor") or math.sqrt(1 + math.log(max(rope["factor"], 1), original))
        case _:
            return None
    return Rotation.uniform(frequencies, scale, (head_size - size) // 2)


def longest_context(rope: Mapping[str, Any], longest: int) -> int:
    """The context that a config's `rope_parameters` allow. `longest` is its `max_position_embeddings`."""
    original = rope.get("original_max_position_embeddings") or longest
    if _kind(rope) == "longrope":
        # Past this point every position turns differently, in the whole batch and in the cached keys.
        return int(original)
    return max(longest, int(original * (rope.get("factor") or 1))) if _kind(rope) == "yarn" else longest


def _kind(rope: Mapping[str, Any]) -> Any:
    return rope.get("rope_type", rope.get("type"))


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
