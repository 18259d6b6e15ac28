"""Inputs whose answers show what a model favours whatever it reads."""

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
