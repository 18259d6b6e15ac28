"""Guesses that a reply goes on as its last bytes did when they occurred before."""

import re
from collections.abc import Iterator

from socore._engine.speculation.guess import Chance, Guess
from socore._engine.speculation.history import History

_WORD = re.compile(rb"[A-Za-z]+")
_BOUNDARIES = re.compile(
    rb"""(?P<line>\n)|(?P<comma>,(?= ))|(?P<mark>[.?!;:']+(?![\w'])|[\\"]|\Z)"""
    rb"|\b[A-Z0-9][\w.]*(?P<name> )(?=[a-z])|\b[a-z]\w*(?P<space> )(?=[A-Z0-9])"
)
"""Where a copied value is likely to end."""
_CONTEXTS = ((24, "long repeat"), (12, "repeat"), (6, "short repeat"))
_SHORTEST = 3
"""A value of fewer bytes says little about where it is copied from."""
_LENGTH = 48


def repeat(history: History, written: bytes, *, is_value: bool = False) -> Guess | None:
    """A value is first looked for whole, where a word begins."""
    tries = [(written[-length:], kind, False) for length, kind in _CONTEXTS if len(written) >= length]
    if is_value and 0 < len(written) < _CONTEXTS[0][0]:
        kind = "value start" if len(written) < _SHORTEST else tries[0][1] if tries else "short repeat"
        tries.insert(0, (written, kind, True))
    for suffix, kind, begins_word in tries:
        if (start := history.after(suffix, begins_word=begins_word)) is not None:
            return Guess(bytes(history.text[start : start + _LENGTH]), kind)
    return None


def string_guesses(history: History, written: bytes, chance: Chance, *, quotes: bool) -> Iterator[Guess]:
    """What follows the part of a JSON string that is `written`, best first."""
    if not (found := repeat(history, written, is_value=True)):
        if written[-1:].isalnum():
            yield Guess(b'"', "own end")
        return
    text, kind = found
    if (word := _WORD.match(text)) and written[-1:].isalpha() and kind != "long repeat":
        yield Guess(word[0], kind if kind == "value start" else "word rest")
    elif text.startswith(b'"'):
        yield Guess(b'"', "same end")
    last_word = written[-_LENGTH:].rpartition(b" ")[2]
    ends = {
        end.start(end.lastgroup) - len(last_word): end.lastgroup
        for end in _BOUNDARIES.finditer(last_word + text)
        if end.lastgroup
    }
    run = text[: min(at for at in (*ends, len(text)) if at > 0)].replace(b"\n", b" ")
    if boundary := ends.get(0):
        boundary = "line after comma" if boundary == "line" and written.endswith(b",") else boundary
        going, ending = f"past {boundary}", f"end at {boundary}"
    elif quotes and kind != "long repeat":
        going, ending = "quote", "early end"
    else:
        going, ending = "next word" if kind == "short repeat" and text.startswith(b" ") else kind, "early end"
    yield from sorted([Guess(run, going), Guess(b'"', ending)], key=lambda each: -chance(each.kind))
