"""Comparing a record with the right one, value by value."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from typing import Any, NamedTuple, TypeAlias

_Path: TypeAlias = tuple[str | int, ...]


class Comparison(NamedTuple):
    path: _Path
    """Into the given record. An item that it lacks has an index past the end of its list."""
    given: Any
    expected: Any
    """Either is None where its record has nothing, or something empty."""
    right: bool


def comparable(value: Any, *, ignore_punctuation: bool = False) -> Hashable:
    """Return what is equal for two scalars that differ only in case and spacing. True is not 1."""
    if not isinstance(value, str):
        return isinstance(value, bool), value
    text = unicodedata.normalize("NFKC", value).casefold()
    if ignore_punctuation:
        return "".join(each for each in text if unicodedata.category(each)[0] in "LMN")
    return " ".join(text.split())


def compare(
    given: Any, expected: Any, key: Callable[[Any], Hashable] = comparable, path: _Path = ()
) -> Iterator[Comparison]:
    """Yield each scalar of either record. The items of lists are paired as wholes first, in any order."""
    given, expected = (None if one in ("", [], {}) else one for one in (given, expected))
    kinds = {
        type(one) if isinstance(one, dict | list) else object for one in (given, expected) if one is not None
    }
    if len(kinds) > 1:
        yield from (*compare(given, None, key, path), *compare(None, expected, key, path))
    elif kinds == {dict}:
        for name in (expected or {}) | (given or {}):
            yield from compare((given or {}).get(name), (expected or {}).get(name), key, (*path, name))
    elif kinds == {list}:
        items, wanted = given or [], expected or []
        partners = pair_up(*([_contents(item, key) for item in each] for each in (items, wanted)))
        missed = sorted(set(range(len(wanted))) - set(partners.values()))
        partners |= enumerate(missed, len(items))
        for index, item in enumerate([*items, *[None] * len(missed)]):
            yield from compare(
                item, wanted[partners[index]] if index in partners else None, key, (*path, index)
            )
    elif kinds:
        yield Comparison(path, given, expected, None not in (given, expected) and key(given) == key(expected))


def pair_up(left: Sequence[Set[Hashable]], right: Sequence[Set[Hashable]]) -> dict[int, int]:
    """Map indices of `left` to those of `right`: equal sets first, then those that have most in common."""
    unpaired: dict[frozenset[Hashable], list[int]] = defaultdict(list)
    for index in reversed(range(len(right))):
        unpaired[frozenset(right[index])].append(index)
    pairs = {index: same.pop() for index, one in enumerate(left) if (same := unpaired[frozenset(one)])}
    free = {index for indices in unpaired.values() for index in indices}
    rest = [index for index in range(len(left)) if index not in pairs]
    for _, one, other in sorted(
        (-len(left[one] & right[other]), one, other) for one in rest for other in free
    ):
        if one not in pairs and other in free:
            free.remove(pairs.setdefault(one, other))
    return pairs


def _contents(item: Any, key: Callable[[Any], Hashable]) -> set[Hashable]:
    return {
        (*(step for step in one.path if isinstance(step, str)), key(one.given))
        for one in compare(item, None, key)
    }
