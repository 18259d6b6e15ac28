"""From a method's own confidence to the chance that a value is right."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

_SUREST = 1e-5
_SPREAD = 4
"""Log-odds are divided by this, so that one penalty suits both a slope and an intercept."""
_FIELD_PENALTY = 3.0
"""A field departs from the others only as far as its own values show that it should."""


@frozen
class Calibration:
    """Platt scaling: an intercept and a slope on the log-odds, overall and for each field."""

    overall: Sequence[float]
    fields: dict[str, Sequence[float]]

    @classmethod
    def fit(cls, values: Sequence[tuple[str, float, bool]]) -> Self:
        """Each value is its field, its confidence, and whether it was right."""
        names = sorted({name for name, _, _ in values})
        features = np.zeros((len(values), 1 + len(names), 2))
        for row, (name, confidence, _) in enumerate(values):
            features[row, [0, 1 + names.index(name)]] = 1, _log_odds(confidence)
        penalties = np.array([0.2, 0.2] + [_FIELD_PENALTY] * 2 * len(names))
        right = np.array([is_right for _, _, is_right in values], float)
        weights = fit_logistic(features.reshape(len(values), len(penalties)), right, penalties)
        overall, *others = weights.reshape(-1, 2).tolist()
        return cls(overall, dict(zip(names, others, strict=True)))

    def chance(self, field: str, confidence: float) -> float:
        intercept, slope = np.add(self.overall, self.fields.get(field, (0, 0)))
        # However few the examples, a surer value never counts as less sure.
        return round(float(1 / (1 + np.exp(-intercept - max(slope, 0.05) * _log_odds(confidence)))), 6)


def fit_logistic(
    features: NDArray[np.float64], targets: NDArray[np.float64], penalties: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Logistic regression with a squared penalty on each weight, by damped Newton steps."""
    weights = np.zeros(features.shape[1])
    for _ in range(40):
        chances = np.exp(-np.logaddexp(0, -features @ weights))
        curvature = (features.T * (chances * (1 - chances))) @ features + np.diag(penalties)
        weights -= 0.5 * np.linalg.solve(curvature, features.T @ (chances - targets) + penalties * weights)
    return weights


def _log_odds(confidence: float) -> float:
    bounded = min(max(confidence, _SUREST), 1 - _SUREST)
    return float(np.log(bounded / (1 - bounded))) / _SPREAD
