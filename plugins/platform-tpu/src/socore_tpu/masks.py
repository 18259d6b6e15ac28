"""Packed masks, unpacked and applied on the device."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from socore.platform import allowed_ids
from socore_tpu.device import upload

_BITS = (np.uint32(1) << np.arange(32, dtype=np.uint32)).view(np.int32)


def apply_masks(logits: Tensor, masks: NDArray[np.int32] | None) -> Tensor:
    """Set disallowed logits to -inf. Rows past `masks` allow everything: the program never varies."""
    rows, width = logits.shape
    words = np.full((rows, -(-width // 32)), -1, np.int32)
    if masks is not None:
        words[: len(masks)] = masks
    # Not `>>`: with a broadcast tensor of shifts, torch-xla 2.9 gives wrong bits.
    allowed = (upload(words)[:, :, None] & upload(_BITS)) != 0
    return torch.where(allowed.flatten(1)[:, :width], logits, -torch.inf)


def masking_fault(rows: int, width: int) -> str | None:
    """Mask random logits on the device, and say how the result differs from the host's."""
    random = np.random.default_rng(rows)
    logits = random.standard_normal((rows, width), np.float32)
    masks = random.integers(-(2**31), 2**31, (rows, -(-width // 32)), np.int32)
    expected = np.full_like(logits, -np.inf)
    for row, mask in enumerate(masks):
        ids = allowed_ids(mask, width)
        expected[row, ids] = logits[row, ids]
    try:
        found = apply_masks(upload(logits), masks).cpu().numpy()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0]
    wrong = np.count_nonzero(found != expected)
    return f"{wrong} of {logits.size} masked logits were wrong" if wrong else None
