"""From final hidden states to picks. The head is applied here, once the masks are known."""

import math
import mmap
from collections.abc import Sequence
from ctypes import CDLL

import numpy as np
from numpy.typing import NDArray

from socore.platform import Draw, Pick
from socore_native.library import GROUP, DrawScratch, Head, Question, RowDraw
from socore_native.memory import Arena

_Hidden = NDArray[np.float32]
_Masks = NDArray[np.int32] | None

_ROWS = 96  # at a time: enough to hide the reading of the head, and few enough that their logits stay small
_RANKED = np.dtype([("token", np.int32), ("logprob", np.float32)])


class Sampler:
    def __init__(self, kernels: CDLL, pool: int, arena: Arena, head: Head) -> None:
        self._kernels, self._pool, self.head = kernels, pool, head
        self.exact_panels = 0
        """How many panels `head_draw` has computed from the exact head, summed over rows."""
        groups, outputs = -(-head.exact.inputs // GROUP), head.exact.outputs
        panels = outputs // kernels.matrix_panel()
        self._groups = arena.take(2 * _ROWS * groups * GROUP * np.int16().nbytes)
        self._scales = arena.keep(np.zeros((2, groups, _ROWS)))
        self._peaks = arena.keep(np.zeros((panels, _ROWS)))
        # Little of it is ever written, so it is not in the arena's huge pages.
        pages = mmap.mmap(-1, _ROWS * outputs * _RANKED.itemsize, flags=mmap.MAP_PRIVATE)
        self._ranked = np.frombuffer(pages, _RANKED).reshape(_ROWS, outputs)
        self._scratch = DrawScratch(
            logits=arena.take(_ROWS * outputs * np.float32().nbytes),
            ranked=self._ranked.ctypes.data,
            peaks=self._peaks,
            bounds=arena.keep(np.zeros((_ROWS, panels))),
            states=arena.take(_ROWS * panels),
        )

    def sample(self, hidden: _Hidden, masks: _Masks, draws: Sequence[Draw]) -> list[Pick]:
        shape = (len(hidden), -(-self.head.vocab_size // 32))
        if masks is not None and (masks.shape != shape or masks.dtype != np.int32):
            raise ValueError(f"Masks must be int32 of shape {shape}, not {masks.dtype} of {masks.shape}.")
        hidden, masks = np.ascontiguousarray(hidden), None if masks is None else np.ascontiguousarray(masks)
        picks: list[Pick] = []
        for start in range(0, len(hidden), _ROWS):
            own = draws[start : start + _ROWS]
            question = Question(
                hidden=hidden[start:].ctypes.data,
                masks=None if masks is None else masks[start:].ctypes.data,
                groups=self._groups,
                scales=self._scales,
                count=len(own),
            )
            # A soft cap can make logits equal that `head_argmax`, which leaves it out, would tell apart.
            is_argmax = not self.head.soft_cap and all(map(_is_greedy, own))
            picks += self._argmax(question) if is_argmax else self._draw(question, own)
        for row in np.flatnonzero(~np.isfinite(hidden).all(1)):
            picks[row] = Pick(0, math.nan)  # The head works in integers, which would hide it.
        return picks

    def _argmax(self, question: Question) -> list[Pick]:
        tokens = np.empty(question.count, np.int32)
        self._kernels.head_argmax(self._pool, self.head, question, self._peaks, tokens.ctypes.data)
        return [Pick(token) for token in tokens.tolist()]

    def _draw(self, question: Question, draws: Sequence[Draw]) -> list[Pick]:
        held: list[object] = []
        rows = (RowDraw * len(draws))(*(self._row_draw(draw, held) for draw in draws))
        self._kernels.head_draw(self._pool, self.head, question, self._scratch, rows)
        picks = []
        for row, ranked in zip(rows, self._ranked, strict=False):
            self.exact_panels += row.exact_panels
            logprob = row.logprob if row.logprobs >= 0 or math.isnan(row.logprob) else None
            picks.append(Pick(row.token, logprob, tuple(ranked[: row.top_count].tolist())))
        return picks

    def _row_draw(self, draw: Draw, held: list[object]) -> RowDraw:
        """The arrays that it points into are added to `held`."""
        width = self.head.vocab_size
        row = RowDraw(
            temperature=draw.temperature,
            uniform=draw.uniform,
            top_p=draw.top_p,
            min_p=draw.min_p,
            penalty=min(max(draw.repetition_penalty, 1e-20), 1e20),  # so that no logit becomes infinite
            top_k=draw.top_k if 0 < draw.top_k < width else 0,
            logprobs=-1 if draw.logprobs is None else min(draw.logprobs, width),
            token=-1 if draw.token is None else draw.token,
        )
        if draw.repetition_penalty != 1:
            repeated = np.unique(np.fromiter(draw.repeated, np.int32))
            held.append(repeated := repeated[(repeated >= 0) & (repeated < width)])
            row.repeated, row.repeated_count = repeated.ctypes.data, len(repeated)
        if draw.bias:
            biased, biases = np.fromiter(draw.bias, np.int32), np.fromiter(draw.bias.values(), np.float32)
            known = (biased >= 0) & (biased < width)
            held += (biased := biased[known], biases := biases[known])
            row.biased, row.biases, row.bias_count = biased.ctypes.data, biases.ctypes.data, len(biased)
        return row


def _is_greedy(draw: Draw) -> bool:
    """Whether the pick is just the likeliest allowed token."""
    adjusted = draw.bias or draw.repetition_penalty != 1
    return draw.temperature == 0 and not adjusted and draw.logprobs is None and draw.token is None
