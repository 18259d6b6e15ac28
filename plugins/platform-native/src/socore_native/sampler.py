"""From final hidden states to picks. The head is applied here, once the masks are known."""

import math
from collections.abc import Sequence
from ctypes import CDLL

import numpy as np
from numpy.typing import NDArray

from socore.platform import Draw, Pick
from socore_native.library import GROUP, Head, Question
from socore_native.memory import Arena
from socore_native.toolkit.sampling import allowed_ids, pick

_Hidden = NDArray[np.float32]
_Masks = NDArray[np.int32] | None

_ROWS = 96  # at a time: enough to hide the reading of the head, and few enough that their logits stay small


class Sampler:
    def __init__(self, kernels: CDLL, pool: int, arena: Arena, head: Head) -> None:
        self._kernels, self._pool, self.head = kernels, pool, head
        groups = -(-head.exact.inputs // GROUP)
        self._groups = arena.take(2 * _ROWS * groups * GROUP * np.int16().nbytes)
        self._scales = arena.keep(np.zeros((2, groups, _ROWS)))
        self._peaks = arena.keep(np.zeros((head.exact.outputs // kernels.matrix_panel(), _ROWS)))
        self._logits = np.empty((_ROWS, head.exact.outputs), np.float32)

    def sample(self, hidden: _Hidden, masks: _Masks, draws: Sequence[Draw]) -> list[Pick]:
        shape = (len(hidden), -(-self.head.vocab_size // 32))
        if masks is not None and (masks.shape != shape or masks.dtype != np.int32):
            raise ValueError(f"Masks must be int32 of shape {shape}, not {masks.dtype} of {masks.shape}.")
        greedy = [row for row, draw in enumerate(draws) if _is_greedy(draw)]
        others = [row for row, draw in enumerate(draws) if not _is_greedy(draw)]
        picks: dict[int, Pick] = {}
        for rows in _chunks(greedy):
            found = self._argmax(hidden[rows], None if masks is None else masks[rows])
            picks.update(zip(rows, found, strict=True))
        for rows in _chunks(others):
            found = self._draw(
                hidden[rows], None if masks is None else masks[rows], [draws[row] for row in rows]
            )
            picks.update(zip(rows, found, strict=True))
        # The head works in integers, which would hide these.
        picks.update((int(row), Pick(0, math.nan)) for row in np.flatnonzero(~np.isfinite(hidden).all(1)))
        return [picks[row] for row in range(len(draws))]

    def _argmax(self, hidden: _Hidden, masks: _Masks) -> list[Pick]:
        tokens = np.empty(len(hidden), np.int32)
        question = self._question(hidden, masks)
        self._kernels.head_argmax(self._pool, self.head, question, self._peaks, tokens.ctypes.data)
        return [Pick(token) for token in tokens.tolist()]

    def _draw(self, hidden: _Hidden, masks: _Masks, draws: Sequence[Draw]) -> list[Pick]:
        self._kernels.head_logits(
            self._pool, self.head, self._question(hidden, masks), self._logits.ctypes.data
        )
        width, picks = self.head.vocab_size, []
        for row, draw in enumerate(draws):
            ids = None if masks is None else allowed_ids(masks[row], width)
            picks.append(
                pick(self._logits[row, :width] if ids is None else self._logits[row][ids], draw, ids)
            )
        return picks

    def _question(self, hidden: _Hidden, masks: _Masks) -> Question:
        return Question(
            hidden=hidden.ctypes.data,
            masks=None if masks is None else masks.ctypes.data,
            groups=self._groups,
            scales=self._scales,
            count=len(hidden),
        )


def _is_greedy(draw: Draw) -> bool:
    """Whether the pick is just the likeliest allowed token."""
    adjusted = draw.bias or draw.repetition_penalty != 1
    return draw.temperature == 0 and not adjusted and draw.logprobs is None and draw.token is None


def _chunks(rows: list[int]) -> list[list[int]]:
    return [rows[start : start + _ROWS] for start in range(0, len(rows), _ROWS)]
