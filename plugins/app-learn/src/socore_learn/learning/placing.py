"""Finding where a text has each of its labels."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import regex

from socore.app import Conventions, find_values
from socore_learn.common.scoring import comparable
from socore_learn.encoders.shape import Shape
from socore_learn.encoders.words import Word, split_words
from socore_learn.records import Location, field_of, leaves

_NEAR = 0.85
"""How alike a label and the text must be, for a label that mends a misprint."""
_INSIDE_A_NUMBER = regex.compile(r"(?<=\d[.,:/])\d|(?<=\d)[.,:/]\d")


class Place(NamedTuple):
    start: int
    end: int
    location: Location
    is_exact: bool = True


def place_labels(text: str, record: Any, copied: Mapping[str, Shape]) -> list[Place]:
    """Return every place of each label, in order. None overlap, and longer labels choose first."""
    words, places, taken = split_words(text), [], set[int]()
    labels = [(at, value) for at, value in leaves(record) if field_of(at) in copied]
    labels.sort(key=lambda each: -len(str(each[1])))
    found = [list(_places(text, words, at, value, copied[field_of(at)])) for at, value in labels]
    # Each label gets one place before any gets a second, since two fields may have the same value.
    for is_first in (True, False):
        for candidates in found:
            for place in candidates:
                if taken.isdisjoint(characters := range(place.start, place.end)):
                    places.append(place)
                    taken.update(characters)
                    if is_first:
                        break
    return sorted(places, key=lambda place: place.start)


def _places(text: str, words: list[Word], location: Location, value: Any, leaf: Shape) -> Iterator[Place]:
    if not leaf.is_text:
        for start, end, _ in find_values(text, Conventions()):
            if value in leaf.read(text[start:end], Conventions()):
                yield Place(start, end, location)
        return
    starts, ends = {word.start for word in words}, {word.end for word in words}
    label = str(value)
    spaced = r"\s+".join(map(regex.escape, label.split()))
    loose = r"[\W_]{0,3}".join(regex.findall(r"[^\W_]", label))
    for pattern, flags in ((spaced, 0), (spaced, regex.IGNORECASE), (loose, regex.IGNORECASE)):
        spans = [each.span() for each in regex.finditer(pattern, text, flags)] if pattern else []
        spans = [(start, end) for start, end in spans if start in starts and end in ends]
        whole = [span for span in spans if not any(_INSIDE_A_NUMBER.match(text, at) for at in span)]
        if spans:
            yield from (Place(*_with_marks(text, *span, label), location) for span in whole or spans)
            return
    if near := _nearest(text, words, label):
        yield Place(*near, location, is_exact=False)


def _with_marks(text: str, start: int, end: int, label: str) -> tuple[int, int]:
    """Take in a bracket or a full stop that the label has at an end, and that a loose match left out."""
    return (
        start - (text[start] != label[0] == text[start - 1 : start] and not label[0].isalnum()),
        end + (text[end - 1] != label[-1] == text[end : end + 1] and not label[-1].isalnum()),
    )


def _nearest(text: str, words: list[Word], label: str) -> tuple[int, int] | None:
    """Try the spans around the longest piece that the label and the text have in common."""
    matcher = SequenceMatcher(None, text, label, autojunk=False)
    anchor = matcher.find_longest_match()
    start, slack = anchor.a - anchor.b, len(label) // 6 + 2
    starts = [word.start for word in words if abs(word.start - start) <= slack]
    ends = [word.end for word in words if abs(word.end - start - len(label)) <= slack]
    matcher.set_seq2(str(comparable(label)))
    best, least = None, _NEAR
    for span in ((start, end) for start in starts for end in ends if start < end):
        matcher.set_seq1(str(comparable(text[span[0] : span[1]])))
        if matcher.quick_ratio() > least and (ratio := matcher.ratio()) > least:
            best, least = span, ratio
    return best
