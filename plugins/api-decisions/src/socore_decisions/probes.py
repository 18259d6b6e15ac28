"""Inputs whose answers show what a model favours whatever it reads."""

import math
from collections.abc import Sequence
from statistics import fmean

from socore_decisions.questions import Question

CONTENT_FREE = ("N/A", "", "...")
"""These favour no option, so what a model makes of them is its own liking (arXiv 2102.09690)."""

# Of an empty input, "no" is the right answer to most questions. So these are true and false equally often.
_PAIRS = {
    "The parcel came a week late.": ("Is this about a delivery?", "Is this about cooking?"),
    "I loved the film.": ("Is the writer pleased?", "Is the writer angry?"),
    "Rain is expected on Monday.": ("Does the text mention the weather?", "Does the text mention a price?"),
    "Please reset my password.": ("Is this a request?", "Is this a poem?"),
}
BALANCED = [
    (Question(kind="predicate", name=None, param="questions", instructions=(asked,)), (text,))
    for text, pair in _PAIRS.items()
    for asked in pair
]

_STRENGTH = 0.5
"""The power of a prior that is divided out. A few probes tell which way a model leans, but overstate it."""
_LEAST_PRIOR = 1e-30
_PENALTY = 0.25


def priors(probed: Sequence[Sequence[float]]) -> list[float]:
    """From the options' probabilities for each of `CONTENT_FREE`, what to divide them by."""
    return [max(fmean(each), _LEAST_PRIOR) ** _STRENGTH for each in zip(*probed, strict=True)]


def liking_for_yes(probed: Sequence[Sequence[float]]) -> float:
    """From the probabilities of yes and no for each of `BALANCED`, what to divide the odds of yes by.

    It is the intercept of a penalised logistic regression, so a model that is rightly sure is left alone.
    """
    shift = 0.0
    for _ in range(50):
        surplus = sum(yes / (yes + no * math.exp(shift)) - 0.5 for yes, no in probed)
        shift += (surplus - _PENALTY * shift) / (len(probed) / 4 + _PENALTY)
    return math.exp(shift)
