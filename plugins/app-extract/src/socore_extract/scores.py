"""Counting right and wrong fields, and finding the confidence above which they can be trusted."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from attrs import define, field

from socore.app import Conventions
from socore_extract.common.scoring import Comparison, comparable, compare
from socore_extract.extractor import Extraction
from socore_extract.files import RowError
from socore_extract.labels import Labels, typed
from socore_extract.schema import Json, Keys, Schema, as_pointer, field_name
from socore_extract.values import Location, Value


@define
class _Counts:
    expected: int = 0
    given: list[tuple[float, bool]] = field(factory=list)
    """The confidence of each value, and whether it was right."""


class Scores:
    def __init__(self, schema: Schema | None, *, ignore_punctuation: bool, misses: int) -> None:
        self._schema, self._ignore_punctuation, self._most_misses = schema, ignore_punctuation, misses
        self._counts: dict[Keys, _Counts] = defaultdict(_Counts)
        self._items: dict[Keys, Json] = defaultdict(lambda: {"expected": 0, "given": 0, "right": 0})
        self._misses: list[Json] = []
        self._rows: list[bool] = []

    def add(self, place: str, extraction: Extraction, labels: Labels) -> None:
        answer = extraction.value or Value(None)
        values, record = answer.by_pointer(), answer.plain()
        if self._schema:  # In the labels' own form, so that 15:30 equals 15:30:00.
            with suppress(RowError):
                record = typed(record, self._schema.root, self._schema, Conventions("."))
        compared = [one for one in compare(record, labels.record, self._key) if labels.cover(_keys(one.path))]
        for path, given, expected, right in compared:
            counts = self._counts[_keys(path)]
            counts.expected += expected is not None
            confidence = None if given is None else values.get(as_pointer(path), answer).confidence
            if given is not None:
                counts.given.append((confidence or 0.0, right))
            if not right:
                miss = {
                    "place": place,
                    "field": field_name(_keys(path)),
                    "given": given,
                    "expected": expected,
                }
                self._misses.append(miss | {"confidence": confidence})
        self._misses = heapq.nlargest(
            self._most_misses, self._misses, key=lambda miss: miss["confidence"] or 0
        )
        self._rows.append(extraction.value is not None and all(one.right for one in compared))
        self._add_items(compared)

    def _add_items(self, compared: list[Comparison]) -> None:
        """An item of a list is right only if all of its fields are."""
        items: dict[Location, list[Comparison]] = defaultdict(list)
        for one in compared:
            for size, step in enumerate(one.path[:-1], 1):
                if isinstance(step, int):
                    items[one.path[:size]].append(one)
        for path, fields in items.items():
            counts = self._items[_keys(path)]
            counts["expected"] += any(one.expected is not None for one in fields)
            counts["given"] += any(one.given is not None for one in fields)
            counts["right"] += all(one.right for one in fields)

    def report(self, precision: float) -> Json:
        counts = self._counts.values()
        overall = _Counts(
            sum(each.expected for each in counts), [one for each in counts for one in each.given]
        )
        return {
            "rows_right": sum(self._rows) / len(self._rows),
            "items": {".".join(keys) or "records": each for keys, each in sorted(self._items.items())},
            "overall": _figures(overall, precision),
            "fields": {
                field_name(keys): _figures(self._counts[keys], precision) for keys in sorted(self._counts)
            },
            "misses": self._misses,
        }

    def _key(self, value: Any) -> Hashable:
        return comparable(value, ignore_punctuation=self._ignore_punctuation)


def _keys(path: Location) -> Keys:
    return tuple(step for step in path if isinstance(step, str))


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
