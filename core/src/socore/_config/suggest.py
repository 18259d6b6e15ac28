"""The nearest valid name to a wrong one."""

from collections.abc import Iterable
from difflib import get_close_matches

_LISTED = 12
_LONGEST_WORD = 100


def nearest(word: str, valid: Iterable[str], *, listed: bool = True) -> str:
    """Return a sentence to put after "unknown X.": the likeliest meaning, and the valid names if few."""
    names = sorted(set(valid))
    if not names:
        return "There are none to choose from."
    close = get_close_matches(word[:_LONGEST_WORD].lower(), names, n=1)
    sentences = [f"Did you mean {name!r}?" for name in close]
    if listed and (len(names) <= _LISTED or not close):
        sentences.append(f"Valid names: {', '.join(names)}.")
    return " ".join(sentences)
