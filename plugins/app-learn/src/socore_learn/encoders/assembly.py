"""Building a record from the spans that the tagger found and the options' probabilities."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from math import inf, prod
from typing import Any, NamedTuple

from socore_learn.common.scoring import comparable
from socore_learn.encoders.shape import Shape
from socore_learn.records import Answer, Json, Location, pointer

_KEEP = 0.35
"""The least probability of a value that may be left out. F1 is highest at about half of its own value."""


class Found(NamedTuple):
    field: str
    value: Any
    probability: float
    start: int | None = None
    """None for an option, which has no place in the text."""
    end: int | None = None


def assemble(shape: Shape, spans: Sequence[Found], options: Mapping[str, Sequence[float]]) -> Answer:
    """`options` has the probability of each option of each chosen leaf."""
    report: Json = {"overridden": [], "confidence": {}, "sources": {}, "left_out": []}

    def plain(value: Any, location: Location) -> Any:
        if isinstance(value, Found):
            report["confidence"][pointer(location)] = value.probability
            if value.start is not None:
                report["sources"][pointer(location)] = {"message": 0, "start": value.start, "end": value.end}
            return value.value
        if isinstance(value, dict):
            return {key: plain(member, (*location, key)) for key, member in value.items()}
        return value and [plain(item, (*location, index)) for index, item in enumerate(value)]

    return Answer(plain(_build(shape, _apart(spans), options), ()), report)


def _apart(spans: Sequence[Found]) -> list[Found]:
    """Drop each span that shares words with a likelier one that is kept. The rest stay in order."""
    taken: set[int] = set()
    free = []
    for span in sorted(spans, key=lambda each: -each.probability):
        characters = range(span.start or 0, span.end or 0)
        if taken.isdisjoint(characters):
            free.append(span)
            taken.update(characters if span.probability >= _KEEP else ())
    # A field that has lost all its spans may still be required, so they stay as a last resort.
    fields = {span.field for span in free}
    free += [span._replace(probability=span.probability / 10) for span in spans if span.field not in fields]
    return sorted(free, key=lambda each: each.start or 0)


def _build(shape: Shape, spans: list[Found], options: Mapping[str, Sequence[float]]) -> Any:
    """Return `Found`s in dicts and lists, or None for no value."""
    names = {leaf.name for leaf in shape.copied}
    spans = [span for span in spans if span.field in names]
    kept = [span for span in spans if span.probability >= _KEEP]
    is_needed = shape.required and not shape.nullable
    if shape.members is not None:
        if not (is_needed or kept or shape.usual or not names):
            return None
        members = {key: _build(member, spans, options) for key, member in shape.members.items()}
        given = {
            key: each for key, each in members.items() if each is not None or shape.members[key].required
        }
        is_whole = all(each is not None or shape.members[key].nullable for key, each in given.items())
        return given if is_needed or (is_whole and any(members.values())) else None
    if shape.items is not None:
        items = _items(shape, shape.items, spans, kept, options)
        if shape.items.is_leaf and shape.most_items is not None:
            likeliest = sorted(items, key=lambda each: -each.probability)[: shape.most_items]
            items = [each for each in items if each in likeliest]
        return items[: shape.most_items] or ([] if is_needed else None)
    if shape.options is not None:
        probability, index = max((each, index) for index, each in enumerate(options[shape.name]))
        return None if shape.options[index] is None else Found(shape.name, shape.options[index], probability)
    best = _best(spans)
    return best if best and (is_needed or kept) else None


def _items(
    shape: Shape, item: Shape, spans: list[Found], kept: list[Found], options: Mapping[str, Sequence[float]]
) -> list[Any]:
    if item.options is not None:
        chances = zip(item.options, options[item.name], strict=True)
        return [Found(item.name, option, each) for option, each in chances if each >= _KEEP]
    if item.is_leaf:
        return kept if shape.repeats else [_joined(same) for same in _by_value(kept)]
    # The next item begins where a field comes again that an item has only once.
    starts, seen = list[float](), set[str]()
    for span in kept if shape.repeats else ():
        if span.field in seen:
            starts.append(span.start or 0)
            seen.clear()
        if "*" not in span.field.removeprefix(item.name):
            seen.add(span.field)
    parts = ([s for s in spans if low <= (s.start or 0) < high] for low, high in pairwise([0, *starts, inf]))
    return [built for part in parts if (built := _build(item, part, options))]


def _best(spans: list[Found]) -> Found | None:
    """The places that have one value vote together, as the several totals of a receipt do."""
    if not spans:
        return None
    same = max(_by_value(spans), key=_votes)
    best = _joined(same)
    return best._replace(probability=min(best.probability, _votes(same) / max(_votes(spans), 1)))


def _votes(spans: list[Found]) -> float:
    return sum(span.probability for span in spans)


def _by_value(spans: list[Found]) -> list[list[Found]]:
    groups: dict[Hashable, list[Found]] = defaultdict(list)
    for span in spans:
        groups[comparable(span.value)].append(span)
    return list(groups.values())


def _joined(same: list[Found]) -> Found:
    best = max(same, key=lambda span: span.probability)
    return best._replace(probability=1 - prod(1 - span.probability for span in same))
