"""Counting right and wrong fields, and finding the confidence above which they can be trusted."""

import heapq
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from attrs import define, field

from socore_extract.labels import Labels
from socore_extract.schema import Json, Keys, field_name
from socore_extract.values import Value, wrap


@define
class _Counts:
    expected: int = 0
    given: list[tuple[float, bool]] = field(factory=list)
    """The confidence of each value, and whether it was right."""


class Scores:
    """The items of a list are compared in any order, each field apart from the others."""

    def __init__(self, *, ignore_punctuation: bool, misses: int) -> None:
        self._ignore_punctuation, self._most_misses = ignore_punctuation, misses
        self._counts: dict[Keys, _Counts] = defaultdict(_Counts)
        self._misses: list[Json] = []

    def add(self, place: str, answer: Value | None, labels: Labels) -> None:
        labelled, given = _by_field(wrap(labels.record)), _by_field(answer or Value(None))
        for keys in filter(labels.cover, labelled | given):
            counts, expected = self._counts[keys], labelled.get(keys, [])
            counts.expected += len(expected)
            unmatched = Counter(self._comparable(value.content) for value in expected)
            wrong: list[Value] = []
            for value in given.get(keys, ()):
                comparable = self._comparable(value.content)
                right = unmatched[comparable] > 0
                unmatched[comparable] -= right
                counts.given.append((value.confidence or 0.0, right))
                wrong += [] if right else [value]
            missed = [value.content for value in expected if unmatched[self._comparable(value.content)]]
            for value in wrong or ([Value(None)] if missed else []):
                miss = {"place": place, "field": field_name(keys), "given": value.content}
                miss |= {"expected": missed[0] if missed else None, "confidence": value.confidence}
                self._misses.append(miss)
        self._misses = heapq.nlargest(
            self._most_misses, self._misses, key=lambda miss: miss["confidence"] or 0
        )

    def report(self, precision: float) -> Json:
        counts = self._counts.values()
        overall = _Counts(
            sum(each.expected for each in counts), [one for each in counts for one in each.given]
        )
        return {
            "overall": _figures(overall, precision),
            "fields": {
                field_name(keys): _figures(self._counts[keys], precision) for keys in sorted(self._counts)
            },
            "misses": self._misses,
        }

    def _comparable(self, content: Any) -> Any:
        if not isinstance(content, str):
            return isinstance(content, bool), content
        text = unicodedata.normalize("NFKC", content).casefold()
        if self._ignore_punctuation:
            return "".join(each for each in text if unicodedata.category(each)[0] in "LMN")
        return " ".join(text.split())


def _by_field(record: Value) -> dict[Keys, list[Value]]:
    fields = defaultdict(list)
    for location, value in record.walk():
        if not value.is_empty and not value.members():
            fields[tuple(key for key in location if isinstance(key, str))].append(value)
    return dict(fields)


def _figures(counts: _Counts, precision: float) -> Json:
    right, given = sum(is_right for _, is_right in counts.given), len(counts.given)
    threshold, kept = find_threshold(counts.given, precision)
    return {
        "expected": counts.expected,
        "given": given,
        "right": right,
        "precision": right / given if given else None,
        "recall": right / counts.expected if counts.expected else None,
        "f1": 2 * right / (given + counts.expected) if given + counts.expected else None,
        "threshold": threshold,
        "kept": kept / given if given else None,
    }


def find_threshold(given: Sequence[tuple[float, bool]], precision: float) -> tuple[float | None, int]:
    """Return the lowest confidence from which up the values reach `precision`, and how many those are."""
    best: tuple[float | None, int] = None, 0
    right = kept = 0
    for confidence, tied in groupby(sorted(given, reverse=True), key=lambda each: each[0]):
        for _, is_right in tied:
            right, kept = right + is_right, kept + 1
        if right / kept >= precision:
            best = confidence, kept
    return best
