"""Where to cut a text. Parts never overlap, and only whitespace lies between them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

# From the strongest to the weakest: page, heading, rule, blank lines, blank line, line, sentence, word.
_BOUNDARIES = [
    re.compile(pattern)
    for pattern in (
        r"\f",
        r"\n(?=# )",
        r"\n(?=## )",
        r"\n(?=#{3,6} )",
        r"\n[ \t\r]*\n(?=[-=*_]{3,}[ \t\r]*\n)",
        r"\n(?:[ \t\r]*\n){2}",
        r"\n[ \t\r]*\n",
        r"\n",
        r"[.!?]\s|[\u3002\uff01\uff1f]",
        r"\s",
    )
]
_BETWEEN_RECORDS = 7
"""So many of the boundaries may lie between the records of a list."""
_SHORTEST_RECORD = 120
LINE = re.compile(r"[^\n\f]+")
_PARAGRAPH = re.compile(r"[^\n\f]+(\n[^\n\f]+)*")
_MARGIN_PARAGRAPHS, _MARGIN_LINES = 3, 8
_PAGE_NUMBER = re.compile(r"(?im)\b(p[aá]g\w*|seite|sid[ae]|p)\.? ?\d+|^[- ]*\d+( ?/ ?\d+| of \d+)?[- ]*$")


class Span(NamedTuple):
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def sections(text: str, pattern: re.Pattern[str] | None) -> list[Span]:
    starts = [match.start() for match in pattern.finditer(text)] if pattern else []
    return list(between(text, [0, *starts, len(text)]))


def records(text: str, span: Span) -> list[Span]:
    """Cut at every boundary of the strongest kind, down to a blank line. A short part joins the next."""
    for boundary in _BOUNDARIES[:_BETWEEN_RECORDS]:
        cuts = [span.start]
        for match in boundary.finditer(text, *span):
            if min(match.end() - cuts[-1], span.end - match.end()) >= _SHORTEST_RECORD:
                cuts.append(match.end())
        if len(cuts) > 1:
            return list(between(text, [*cuts, span.end]))
    return halves(text, span)


def halves(text: str, span: Span) -> list[Span]:
    """Cut at the strongest boundary in the middle four fifths, and of those at the most central."""
    margin, middle = max(span.size // 10, 1), (span.start + span.end) // 2
    for boundary in _BOUNDARIES:
        cuts = (match.end() for match in boundary.finditer(text, span.start + margin, span.end - margin))
        if cut := min(cuts, key=lambda cut: abs(cut - middle), default=None):
            return list(between(text, [span.start, cut, span.end]))
    return list(between(text, [span.start, middle, span.end]))


def running_margins(text: str) -> list[Span]:
    """The lines of the paragraphs that many pages repeat at their top or bottom. The first keeps its top."""
    edges = [0, *(found.end() for found in re.finditer("\f", text)), len(text)]
    pages = [list(_PARAGRAPH.finditer(text, *page)) for page in pairwise(edges)]
    margins = set()
    for is_top in (True, False):
        groups = [pages]
        for depth in range(_MARGIN_PARAGRAPHS):
            at, alike = depth if is_top else -1 - depth, defaultdict(list)
            for number, group in enumerate(groups):
                for page in group:
                    if depth < len(page) - 1 and page[at][0].count("\n") < _MARGIN_LINES:
                        alike[number, _PAGE_NUMBER.sub("", page[at][0])].append(page)
            groups = [group for group in alike.values() if len(group) > max(1, len(pages) / 3)]
            margins |= {page[at].span() for group in groups for page in group[is_top:]}
    return [Span(*line.span()) for margin in sorted(margins) for line in LINE.finditer(text, *margin)]


def between(text: str, cuts: list[int]) -> Iterator[Span]:
    for start, end in pairwise(cuts):
        part = text[start:end]
        if part.strip():
            yield Span(end - len(part.lstrip()), start + len(part.rstrip()))
