"""A piece of text that may come next, and the kinds of guess that there are."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

Chance: TypeAlias = Callable[[str], float]
"""For a kind, how likely it is to be accepted."""


class Guess(NamedTuple):
    text: bytes
    kind: str
    """Acceptance is measured for each kind."""


# The chance that a token is accepted, before this reply has shown its own: for the token that begins a
# guess, and for each later token of it.
PRIORS = {
    "forced": (0.95, 0.98),
    "predicted": (0.85, 0.95),
    "always": (0.93, 0.98),
    "usual": (0.7, 0.95),
    "quote": (0.8, 0.9),
    "skeleton": (0.95, 0.99),
    "style": (0.6, 0.98),
    "key": (0.97, 0.99),
    "another item": (0.7, 0.9),
    "boolean": (0.6, 0.9),
    "number end": (0.6, 0.9),
    "frame": (0.8, 0.98),
    "value start": (0.5, 0.8),
    "next word": (0.6, 0.7),
    "same value": (0.5, 0.95),
    "past line": (0.3, 0.9),
    "end at line": (0.7, 0.9),
    "past line after comma": (0.8, 0.9),
    "end at line after comma": (0.2, 0.9),
    "past comma": (0.5, 0.85),
    "end at comma": (0.45, 0.9),
    "past mark": (0.3, 0.85),
    "end at mark": (0.65, 0.9),
    "past name": (0.3, 0.85),
    "end at name": (0.65, 0.9),
    "past space": (0.5, 0.85),
    "end at space": (0.4, 0.9),
    "early end": (0.4, 0.9),
    "own end": (0.4, 0.9),
    "word rest": (0.9, 0.97),
    "same end": (0.9, 0.9),
    "long repeat": (0.75, 0.8),
    "repeat": (0.5, 0.75),
    "short repeat": (0.35, 0.6),
}
