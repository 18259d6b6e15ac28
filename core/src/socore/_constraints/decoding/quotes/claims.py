"""Giving each quoted value its place in the source, so that two fields do not claim the same words."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import filterfalse, islice
from typing import NamedTuple

from socore._constraints.decoding.quotes.source import Source, Span

_PLACES_WEIGHED = 32
_NAME_REACH = 8
"""How many marks and spaces may stand between a field's name and its value."""
_REACH = 80
"""How far from a value two fields may be named together."""
_KEY_WORDS = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\WA-Z_]*")


class Claim(NamedTuple):
    path: Sequence[str | int]
    written: str
    spans: Sequence[Span]
    """Where the source has the value, in order. There is at least one place."""
    strength: float
    """A log-probability. It is infinite for a value that cannot be left out."""
    shares_words: bool = False

    @property
    def record(self) -> tuple[str | int, ...]:
        """The nearest object around the value that is an item of a list, or else the root."""
        for length in range(len(self.path) - 1, 0, -1):
            if isinstance(self.path[length - 1], int) and isinstance(self.path[length], str):
                return tuple(self.path[:length])
        return ()


class Placed(NamedTuple):
    span: Span
    shared: bool
    """Whether a stronger claim has some of these words, and no other place was free."""


def place(claims: Sequence[Claim], source: Source) -> list[Placed]:
    """Place claims, which come in the reply's order. Only those of one record compete.

    Values that must stay choose first, then those that stand next to their field's name, then the likelier.
    Two fields that the source names together both keep their words.
    """
    choices = _choices(claims, source)

    def rank(index: int) -> tuple[bool, bool, float]:
        claim = claims[index]
        return claim.strength > 0, is_named(claim.path, choices[index][0], source), claim.strength

    owners: defaultdict[tuple[str | int, ...], dict[int, tuple[Claim, Span]]] = defaultdict(dict)
    placed = {}
    for index in sorted(range(len(claims)), key=rank, reverse=True):
        claim = claims[index]
        taken = {} if claim.shares_words else owners[claim.record]
        free = next((span for span in choices[index] if taken.keys().isdisjoint(range(*span))), None)
        for span in () if free else choices[index]:
            owner, owned = taken.get(span.start, (claim, None))
            if owned == span and _are_named_together(claim, owner, span, source):
                free = span
                break
        placed[index] = Placed(free or choices[index][0], shared=free is None)
        if free or claim.strength > 0:
            taken.update(dict.fromkeys(range(*placed[index].span), (claim, placed[index].span)))
    return [placed[index] for index in range(len(claims))]


def _choices(claims: Sequence[Claim], source: Source) -> list[list[Span]]:
    """List each claim's places, best first. Values tend to follow the source's order, each in new words."""
    needed = {offset for claim in claims if len(claim.spans) == 1 for offset in range(*claim.spans[0])}
    used: set[Span] = set()

    def drawbacks(claim: Claim, span: Span) -> tuple[bool, ...]:
        return (
            span in used and bool(claim.record),
            not is_named(claim.path, span, source),
            span in used or not needed.isdisjoint(range(*span)),
            source[span] != claim.written,
        )

    choices: list[list[Span]] = []
    for claim in claims:
        first = bisect_left(claim.spans, choices[-1][0]) if choices else 0
        onward = [*claim.spans[first:], *claim.spans[:first]]
        fresh = islice(filterfalse(used.__contains__, onward), _PLACES_WEIGHED)
        weighed = dict.fromkeys([*fresh, *onward[:_PLACES_WEIGHED]])
        choices.append(sorted(weighed, key=partial(drawbacks, claim)))
        used.add(choices[-1][0])
    return choices


def is_named(path: Sequence[str | int], span: Span, source: Source) -> bool:
    """Whether the field's name is next to the span, as in "total: 5" or "the Jazz playlist"."""
    key = next((step for step in reversed(path) if isinstance(step, str)), "")
    before, after = _name_patterns(key)
    reach = 2 * len(key) + _NAME_REACH
    found = before.search(source.text, max(0, span.start - reach), span.start)
    return bool(found or after.match(source.text, span.end))


def _are_named_together(one: Claim, other: Claim, span: Span, source: Source) -> bool:
    """Whether the source gives the span to both fields: "ship to and bill to Oslo", or "Bill to: same"."""
    first, second = (
        {word.lower() for step in claim.path if isinstance(step, str) for word in _KEY_WORDS.findall(step)}
        for claim in (one, other)
    )
    # What tells the two names apart, as stems: "shipping_city" is named by "ship".
    names = [
        "|".join(word[:4] + r"\w*" * (len(word) > 3) for word in own)
        for own in (first - second, second - first)
    ]
    start, end = span
    around = f"{source.text[max(0, start - _REACH) : start]}|{source.text[end : end + _REACH]}"
    joint = r"(?:[- _]\w+){0,2}(?: ?[&/+] ?|,? (?:and|und|et|y|e|en) )(?:\w+ )?"
    same = r"[^\n]*\n?[^\n]*?\b(?:{})(?:[- _]\w+){{0,2}}\W+(?:the )?same\b"
    return all(names) and any(
        re.search(rf"\b(?:{left})\b(?:{joint}(?:{right})\b|{same.format(right)})", around, re.IGNORECASE)
        for left, right in (names, names[::-1])
    )


@lru_cache(maxsize=1024)
def _name_patterns(key: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    name = r"[\W_]?".join(_KEY_WORDS.findall(key)) or "(?!)"
    # A name that follows a line break or a comma, or has a colon, introduces the next value.
    return (
        re.compile(rf"\b{name}\W{{0,{_NAME_REACH}}}\Z", re.IGNORECASE),
        re.compile(rf"['\"\u2019\u201d]? {name}\b(?! ?[:=])", re.IGNORECASE),
    )
