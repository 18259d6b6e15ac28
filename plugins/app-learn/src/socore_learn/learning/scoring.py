"""How well a method does on rows that it did not learn from, and which of its values can go unchecked."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from itertools import groupby
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from socore_learn.calibration import Calibration
from socore_learn.common.scoring import comparable, compare
from socore_learn.learning.job import Job, Trial
from socore_learn.records import Json, field_of, pointer

_RESAMPLES = 1000
_CALIBRATION_FOLDS = 5
_MARGIN = 0.84
"""Standard errors, one-sided: the precision asked for then holds for four in five sets of examples."""
_FEWEST_KEPT = 20


class Outcome(NamedTuple):
    """A value that was given, or expected, or both."""

    row: int
    field: str
    given: Any
    expected: Any
    right: bool
    confidence: float
    is_overridden: bool


def outcomes(job: Job, trial: Trial) -> list[Outcome]:
    def key(value: Any) -> Hashable:
        return comparable(value, ignore_punctuation=job.arguments.ignore_punctuation)

    found = []
    for row, answer in trial.answers.items():
        for path, given, expected, right in compare(answer.record, job.examples[row].record, key):
            confidence = answer.report["confidence"].get(pointer(path), 0.0)
            is_overridden = pointer(path) in answer.report["overridden"]
            found.append(Outcome(row, field_of(path), given, expected, right, confidence, is_overridden))
    return found


def f1(found: Sequence[Outcome], rows: Collection[int]) -> Json | None:
    """With a 90% interval, by resampling whole rows. None if nothing was given or expected."""
    counts = _counts(found, rows)
    right, total = counts.sum(0)
    if not total:
        return None
    resampled = _resampled(counts)
    low, high = np.nanquantile(resampled, [0.05, 0.95])
    # A few values that are all right resample to no doubt at all, which Wilson's interval mends.
    score, values = right / total, total / 2
    low, high = (
        min(low, _lower_bound(score, values, 1.645)),
        max(high, 1 - _lower_bound(1 - score, values, 1.645)),
    )
    return {"f1": float(score), "low": float(low), "high": float(high)}


def chance_of_lead(job: Job, one: Trial, other: Trial) -> float:
    """In what share of resamples of the rows that both have answered `one` has the higher F1."""
    rows = sorted(one.answers.keys() & other.answers.keys())
    ours, theirs = (_resampled(_counts(outcomes(job, each), rows)) for each in (one, other))
    return float(np.mean(ours > theirs))


def calibrate(found: Sequence[Outcome]) -> tuple[Calibration, list[Outcome]]:
    """Return the calibration, and the given values, surest first, as calibrated without their own rows."""

    def fit(values: Sequence[Outcome]) -> Calibration:
        return Calibration.fit([(each.field, each.confidence, each.right) for each in values])

    given = [each for each in found if each.given is not None]
    folds = {row: rank % _CALIBRATION_FOLDS for rank, row in enumerate({each.row: None for each in given})}
    fitted = [fit([each for each in given if folds[each.row] != fold]) for fold in range(_CALIBRATION_FOLDS)]
    calibrated = [
        each._replace(confidence=fitted[folds[each.row]].chance(each.field, each.confidence))
        for each in given
    ]
    return fit(given), sorted(calibrated, key=lambda each: -each.confidence)


def find_threshold(surest_first: Sequence[Outcome], precision: float) -> float | None:
    """Return the lowest confidence from which up the values reach `precision` with a margin for chance."""
    threshold, right, kept = None, 0, 0
    for confidence, tied in groupby(surest_first, key=lambda each: each.confidence):
        unmarked = [each.right for each in tied if not each.is_overridden]
        right, kept = right + sum(unmarked), kept + len(unmarked)
        if kept >= _FEWEST_KEPT and _lower_bound(right / kept, kept, _MARGIN) >= precision:
            threshold = confidence
    return threshold


def _lower_bound(share: float, count: float, errors: float) -> float:
    """Wilson's."""
    spread = errors * sqrt(share * (1 - share) / count + (errors / count / 2) ** 2)
    return max((share + errors**2 / count / 2 - spread) / (1 + errors**2 / count), 0.0)


def _counts(found: Sequence[Outcome], rows: Collection[int]) -> NDArray[np.float64]:
    """[rows, 2]: the numerator and the denominator of F1."""
    counts = defaultdict[int, NDArray[np.float64]](lambda: np.zeros(2))
    for each in found:
        counts[each.row] += 2 * each.right, (each.given is not None) + (each.expected is not None)
    return np.array([counts[row] for row in rows]).reshape(-1, 2)


def _resampled(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same rows are drawn each time, so that two methods can be compared draw by draw."""
    shares = np.full(len(counts), 1 / len(counts))
    right, total = (np.random.default_rng(0).multinomial(len(counts), shares, _RESAMPLES) @ counts).T
    scores: NDArray[np.float64] = right / np.where(total, total, np.nan)
    return scores
