"""A batch of draws on an accelerator. Shapes follow from the draws alone, and one tensor comes back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from socore.platform import Draw, Pick

_STATIC_TOP = 32
_COLDEST = 1e-20  # lower temperatures pick as this one does, and would overflow float32
_BELOW_ONE = 1 - 2.0**-23


class TensorSampler:
    """Makes draws as `pick` does, on the device that `upload` copies arrays to.

    Stages that no draw needs are left out. With `static`, for devices that compile each new sequence of
    operators, there are two sequences for each shape of logits: one for plain greedy draws, and one for
    all the rest (up to 32 reported tokens).
    """

    def __init__(self, upload: Callable[[NDArray[Any]], Tensor], *, static: bool = False) -> None:
        self._upload, self._static = upload, static

    def __call__(self, logits: Tensor, draws: Sequence[Draw]) -> list[Pick]:
        """`logits` is float32 [rows, vocabulary], with -inf where masked. Rows past `draws` are padding."""
        return self.read(self.launch(logits, draws).cpu().numpy(), draws)

    def launch(self, logits: Tensor, draws: Sequence[Draw]) -> Tensor:
        """The part on the device: it never waits for it. A row that is not finite gets the token -1."""
        finite = logits.amax(1, keepdim=True) < torch.inf
        if all(map(_is_plain, draws)):
            return torch.where(finite, logits.argmax(1, keepdim=True), -1)
        draws = [*draws, *[Draw()] * (len(logits) - len(draws))]
        logits = self._adjust(logits, draws)
        tokens = logits.argmax(1, keepdim=True)
        if self._static or any(draw.temperature for draw in draws):
            tokens = self._choose(logits, tokens, draws)
        if self._static or any(draw.token is not None for draw in draws):
            given = self._upload(np.array([[-1 if d.token is None else d.token] for d in draws], np.int64))
            tokens = torch.where(given < 0, tokens, given)
        counts = [draw.logprobs for draw in draws if draw.logprobs is not None]
        if self._static:
            counts.append(_STATIC_TOP)
        if not counts:
            return torch.where(finite, tokens, -1)
        logprobs = logits.log_softmax(1)
        top, top_ids = logprobs.topk(min(max(counts), logits.shape[1]))
        marked = torch.where(finite, tokens, -1)
        # Token ids are exact in float32, so that one copy brings everything back.
        return torch.cat([marked.float(), logprobs.gather(1, tokens), top_ids.float(), top], 1)

    @staticmethod
    def read(results: NDArray[Any], draws: Sequence[Draw]) -> list[Pick]:
        """The part on the host, given a copy of what `launch` returned."""
        picks = []
        for row, draw in zip(results.tolist(), draws, strict=False):
            if row[0] < 0 or draw.logprobs is None:
                picks.append(Pick(0, np.nan) if row[0] < 0 else Pick(int(row[0])))
                continue
            middle = 1 + len(row) // 2
            pairs = zip(row[2:middle], row[middle:][: draw.logprobs], strict=False)
            picks.append(Pick(int(row[0]), row[1], tuple((int(id_), p) for id_, p in pairs if p > -np.inf)))
        return picks

    def _adjust(self, logits: Tensor, draws: Sequence[Draw]) -> Tensor:
        penalties = [
            dict.fromkeys(draw.repeated, _penalty(draw)) if draw.repetition_penalty != 1 else {}
            for draw in draws
        ]
        if self._static or any(penalties):
            penalty = self._spread(penalties, logits, fill=1)
            logits = torch.where(logits > 0, logits / penalty, logits * penalty)
        if self._static or any(draw.bias for draw in draws):
            logits = logits + self._spread([draw.bias for draw in draws], logits, fill=0)
        return logits

    def _spread(self, rows: Sequence[Mapping[int, float]], logits: Tensor, *, fill: float) -> Tensor:
        """Lay each row's values out at their token ids, in the shape of `logits`."""
        width = logits.shape[1]
        ids = np.concatenate([np.fromiter(row, np.int64) for row in rows])
        values = np.concatenate([np.fromiter(row.values(), np.float32) for row in rows])
        places = np.repeat(np.arange(len(rows)) * width, [len(row) for row in rows]) + ids
        inside = (ids >= 0) & (ids < width)
        places, values = places[inside], values[inside]
        if self._static:
            dense = np.full(logits.shape, fill, np.float32)
            dense.put(places, values)
            return self._upload(dense)
        spread = logits.new_full([logits.numel()], fill)
        return spread.scatter_(0, self._upload(places), self._upload(values)).view(logits.shape)

    def _choose(self, logits: Tensor, best: Tensor, draws: Sequence[Draw]) -> Tensor:
        width = logits.shape[1]
        top_ks = [draw.top_k if 0 < draw.top_k < width else width for draw in draws]
        settings = [
            (d.temperature and max(d.temperature, _COLDEST), min(d.uniform, _BELOW_ONE), d.min_p, k, d.top_p)
            for d, k in zip(draws, top_ks, strict=True)
        ]
        temperature, uniform, floor, top_k, top_p = self._upload(np.array(settings, np.float32)).chunk(5, 1)
        weights = ((logits - logits.gather(1, best)) / temperature.clamp(min=_COLDEST)).exp()
        depths = [
            k for d, k in zip(draws, top_ks, strict=True) if d.temperature and (k < width or d.top_p < 1)
        ]
        if self._static or depths:
            floor = _least_kept(weights, width if self._static else max(depths), floor, top_k, top_p)
        weights = torch.where(weights >= floor, weights, 0)
        running = weights.cumsum(1)
        # A parallel sum may rise a little at a token that has no weight.
        passed = (running > uniform * running[:, -1:]) & (weights > 0)
        first = passed.int().argmax(1, keepdim=True)
        return torch.where(passed.gather(1, first) & (temperature > 0), first, best)


def _is_plain(draw: Draw) -> bool:
    unadjusted = draw.repetition_penalty == 1 and not draw.bias
    return unadjusted and not draw.temperature and draw.logprobs is None and draw.token is None


def _least_kept(weights: Tensor, depth: int, floor: Tensor, top_k: Tensor, top_p: Tensor) -> Tensor:
    """Raise each row's `floor` to what `top_k` and `top_p` keep. Only `depth` tokens are put in order."""
    ordered = weights.topk(depth).values
    kth = ordered.gather(1, (top_k.clamp(max=depth) - 1).long())
    floor = torch.where(top_k <= depth, torch.maximum(floor, kth), floor)
    total = torch.where(weights >= floor, weights, 0).sum(1, keepdim=True)
    last = (ordered.cumsum(1) < top_p * total).sum(1, keepdim=True).clamp(max=depth - 1)
    return torch.where(top_p < 1, torch.maximum(floor, ordered.gather(1, last)), floor)


def _penalty(draw: Draw) -> float:
    """The repetition penalty, bounded so that no logit becomes infinite."""
    return float(np.clip(draw.repetition_penalty, 1e-20, 1e20))
