"""One draw from one row of logits in host memory."""

import math

import numpy as np
from numpy.typing import NDArray

from socore.platform import Draw, Pick

_COLDEST = 1e-20
"""Lower temperatures pick as this one does, and would overflow float32."""

_Row = NDArray[np.float32]
_Ids = NDArray[np.intp]


def allowed_ids(mask: NDArray[np.int32], width: int) -> _Ids:
    """List the tokens below `width` that a packed mask row allows, in ascending order."""
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), count=width, bitorder="little").view(np.bool_))


def pick(logits: _Row, draw: Draw, ids: _Ids | None = None) -> Pick:
    """Make `draw`, overwriting `logits`.

    Under a mask, `ids` are the allowed tokens in ascending order, and `logits` are theirs alone.
    """
    if ids is None:
        ids = np.arange(len(logits))
    if not logits.max() < np.inf:
        return Pick(int(ids[0]), math.nan)
    _adjust(logits, ids, draw)
    token = int(ids[_choose(logits, draw)]) if draw.token is None else draw.token
    if draw.logprobs is None:
        return Pick(token)
    logits -= logits.max()
    logits -= np.log(np.exp(logits).sum())
    place, _ = _find(ids, np.array([token]))
    logprob = float(logits[place[0]]) if len(place) else -np.inf
    return Pick(token, logprob, _likeliest(logits, ids, draw.logprobs))


def _find(ids: _Ids, tokens: _Ids) -> tuple[_Ids, NDArray[np.bool_]]:
    """Return the places in `ids` of those `tokens` that are there, and which ones they are."""
    places = np.minimum(ids.searchsorted(tokens), len(ids) - 1)
    found = ids[places] == tokens
    return places[found], found


def _adjust(logits: _Row, ids: _Ids, draw: Draw) -> None:
    if draw.repetition_penalty != 1:
        places, _ = _find(ids, np.fromiter(draw.repeated, np.intp))
        penalty = min(max(draw.repetition_penalty, 1e-20), 1e20)  # so that no logit becomes infinite
        seen = logits[places]
        logits[places] = np.where(seen > 0, seen / penalty, seen * penalty)
    if draw.bias:
        places, found = _find(ids, np.fromiter(draw.bias, np.intp))
        logits[places] += np.fromiter(draw.bias.values(), np.float32)[found]


def _choose(logits: _Row, draw: Draw) -> int:
    best = int(logits.argmax())
    if draw.temperature == 0 or not np.isfinite(logits[best]):
        return best
    with np.errstate(over="ignore"):
        weights = np.exp((logits - logits[best]) / max(draw.temperature, _COLDEST))  # the likeliest weighs 1
    kept = np.flatnonzero(weights >= _least_kept(weights, draw))
    running = weights[kept].cumsum(dtype=np.float64)
    return int(kept[min(running.searchsorted(draw.uniform * running[-1], "right"), len(kept) - 1)])


def _least_kept(weights: _Row, draw: Draw) -> float:
    """The least weight that survives `min_p`, `top_k` and `top_p`. Tokens that tie are kept together."""
    floor = max(draw.min_p, float(np.finfo(np.float32).tiny))
    if 0 < draw.top_k < len(weights):
        floor = max(floor, float(np.partition(weights, -draw.top_k)[-draw.top_k]))
    if draw.top_p < 1:
        left = weights[weights >= floor]
        total = left.sum(dtype=np.float64)
        # Tokens lighter than this cannot add up to the share that is cut, so they need no sorting.
        ordered = np.sort(left[left >= (1 - draw.top_p) * total / len(left)])[::-1]
        last = ordered.cumsum(dtype=np.float64).searchsorted(draw.top_p * total)
        floor = float(ordered[min(last, len(ordered) - 1)])
    return floor


def _likeliest(logprobs: _Row, ids: _Ids, count: int) -> tuple[tuple[int, float], ...]:
    count = min(count, len(ids))
    if not count:
        return ()
    # The best of a sample are no better than the best of all, and leave few to be sorted.
    sample = logprobs[:: max(len(logprobs) // (256 * count), 1)]
    places = np.flatnonzero(logprobs >= np.partition(sample, -count)[-count])
    places = places[np.argsort(-logprobs[places], kind="stable")[:count]]
    places = places[logprobs[places] > -np.inf]
    return tuple(zip(ids[places].tolist(), logprobs[places].tolist(), strict=True))
