"""The nearest valid name to a wrong one."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_LISTED = 12
_LONGEST_WORD = 100
_NEGATIONS = ("no", "skip", "without")


def closest(word: str, valid: Iterable[str], cutoff: float = 0.6) -> list[str]:
    """The likeliest meaning, if there is one. A name's opposite is spelt much like it, and is not meant."""
    negative, ends = _sense(word)
    senses = {name: _sense(name) for name in get_close_matches(word, valid, n=_LISTED, cutoff=cutoff)}
    return [name for name, sense in senses.items() if sense[0] == negative and sense[1] * ends >= 0][:1]


def _sense(name: str) -> tuple[bool, int]:
    """Whether a name switches something off, and whether it is of a maximum (1) or a minimum (-1)."""
    words = re.split(r"[-_.]+", name.lower())
    negations = [
        word in _NEGATIONS or bool(get_close_matches(word, ["disable"], cutoff=0.8)) for word in words
    ]
    return sum(negations) % 2 == 1, ("max" in words) - ("min" in words)


def nearest(word: str, valid: Iterable[str], *, listed: bool = True) -> str:
    """Return a sentence to put after "unknown X.": the likeliest meaning, and the valid names if few."""
    names = sorted(set(valid))
    if not names:
        return "There are none to choose from."
    close = closest(word[:_LONGEST_WORD].lower(), names)
    sentences = [f"Did you mean {name!r}?" for name in close]
    if listed and (len(names) <= _LISTED or not close):
        sentences.append(f"Valid names: {', '.join(names)}.")
    return " ".join(sentences)
