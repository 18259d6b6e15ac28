"""The threshold keeps its promise on values that it was not fitted to."""

import numpy as np
import pytest

from socore_learn.learning.scoring import Outcome, calibrate, f1, find_threshold


def simulated(draw, count):
    """An overconfident method, which is far more so on one field."""
    odds, hard = draw.normal(2, 2, count), draw.random(count) < 0.3
    right = draw.random(count) < 1 / (1 + np.exp(2 * hard - odds))
    stated = 1 / (1 + np.exp(-1.5 * odds - 1))
    return [Outcome(at // 3, f"/{hard[at]}", 1, 1, bool(right[at]), stated[at], False) for at in range(count)]


def test_the_precision_holds_on_unseen_values_and_the_confidence_is_calibrated():
    draw = np.random.default_rng(0)
    unseen, precisions, shares, means = simulated(draw, 1500), [], [], []
    for _ in range(20):
        calibration, surest_first = calibrate(simulated(draw, 300))
        threshold = find_threshold(surest_first, 0.9)
        chances = np.array([calibration.chance(each.field, each.confidence) for each in unseen])
        kept = [each.right for each, chance in zip(unseen, chances, strict=True) if chance >= threshold]
        precisions.append(np.mean(kept))
        shares.append(len(kept) / len(unseen))
        means.append(chances.mean())
    assert np.mean(precisions) >= 0.9
    assert min(precisions) >= 0.86
    assert np.mean(shares) > 0.45
    assert np.mean(means) == pytest.approx(np.mean([each.right for each in unseen]), abs=0.03)


def test_a_few_right_values_support_no_high_precision_and_leave_a_wide_interval():
    values = [Outcome(row, "/a", 1, 1, True, 0.99, False) for row in range(25)]
    assert find_threshold(values[:5], 0.9) is None
    assert find_threshold(values, 0.9) == 0.99
    assert find_threshold(values, 0.999) is None
    assert f1(values[:5], range(5))["low"] < 0.7
