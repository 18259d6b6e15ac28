"""The texts that a reply may quote, indexed so that a value is found whatever its case and whitespace."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from socore._constraints.decoding.quotes.characters import Characters, fold, letters
from socore._constraints.decoding.quotes.numbers import readings

_BREAK = "\n"
"""Parts two passages in an index. No folded value holds one, so no quote runs from one into the next."""


class Passage(NamedTuple):
    message: int | None
    """Its index in the request. None for a prompt, and for a text that the request gives as the source."""
    text: str


class Span(NamedTuple):
    """A part of `Source.text`, in code points."""

    start: int
    end: int


class Source:
    """It never changes, so the choices of a request share one. `text` is the passages, a line apart."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.text = "\n".join(passage.text for passage in passages)
        self._passages = passages
        self._starts = [0, *accumulate(len(passage.text) + 1 for passage in passages)]
        self._breaks = np.array(self._starts[1:-1], np.intp) - 1
        self._characters = Characters(self.text)
        self.boundaries = self._characters.boundaries()
        self.words = Index(self._characters, fold, self.boundaries, self._breaks)
        """Ignores case, and takes a run of whitespace for a space."""

    @cached_property
    def letters(self) -> "Index":
        """Ignores punctuation, whitespace and accents too."""
        return Index(self._characters, letters, self.boundaries, self._breaks)

    def __getitem__(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def locate(self, span: Span) -> dict[str, int | None]:
        """Give the span's message, and its offsets in that message."""
        index = bisect_right(self._starts, span.start) - 1
        base = self._starts[index]
        return {"message": self._passages[index].message, "start": span.start - base, "end": span.end - base}

    def limit(self, offset: int) -> int:
        """Where the passage that holds `offset` ends."""
        return self._starts[bisect_right(self._starts, offset)] - 1

    def without(self, spans: Iterable[Span]) -> "Source":
        """The text between the spans, each stretch as a passage of its own."""
        gaps = sorted([*spans, *(Span(at, at + 1) for at in self._breaks.tolist())])
        if len(gaps) == len(self._breaks):
            return self
        starts = accumulate((gap.end for gap in gaps), max, initial=0)
        ends = [*(gap.start for gap in gaps), len(self.text)]
        return Source([Passage(None, self.text[start:end]) for start, end in zip(starts, ends, strict=True)])

    def near(self, value: str) -> Iterator[Span]:
        """Find the words that have `value`'s letters and digits, and the marks around them that it has."""
        inside = [index for index, character in enumerate(value) if letters(character)]
        for start, end in self.letters.find(value):
            wider = Span(start - inside[0], end + len(value) - 1 - inside[-1])
            floor = self._starts[bisect_right(self._starts, start) - 1]
            before, after = value[: inside[0]], value[inside[-1] + 1 :]
            if self.text.endswith(before, floor, start) and not before[:1].isspace():
                start = wider.start if self.boundaries[wider.start] else start
            if self.text.startswith(after, end, self.limit(start)) and not after[-1:].isspace():
                end = wider.end if self.boundaries[wider.end] else end
            yield Span(start, end)

    @cached_property
    def numbers(self) -> dict[Decimal, list[Span]]:
        found: dict[Decimal, list[Span]] = {}
        for base, passage in zip(self._starts, self._passages, strict=False):
            for value, start, end in readings(passage.text):
                found.setdefault(value, []).append(Span(base + start, base + end))
        return found


class Index:
    """The source with every character changed in one way. A value is changed likewise, and searched for."""

    def __init__(
        self,
        characters: Characters,
        change: Callable[[str], str],
        boundaries: NDArray[np.bool_],
        breaks: NDArray[np.intp],
    ) -> None:
        codes, origins = characters.mapped(change)
        at = np.searchsorted(origins, breaks)
        codes, origins = np.insert(codes, at, ord(_BREAK)), np.insert(origins, at, breaks)
        blank = codes == ord(" ")
        kept = ~blank
        kept[1:] |= ~blank[:-1]
        self._change = change
        self._origins = origins = origins[kept]
        self._text = codes[kept].tobytes().decode("utf-32-le", "surrogatepass")
        # A character that the change drops, such as an accent, goes with the one before it.
        stops = np.flatnonzero(boundaries)
        self._ends = stops[np.cumsum(boundaries)[origins]]
        self._opens = boundaries[origins] & (np.diff(origins, prepend=-1) > 0)
        self._closes = self._ends <= np.append(origins[1:], len(boundaries))

    def find(self, value: str) -> Iterator[Span]:
        """Yield the spans that are `value`, from one word boundary to another."""
        needle = self._needle(value).rstrip()
        for first in self._occurrences(needle):
            if self._closes[last := first + len(needle) - 1]:
                yield Span(int(self._origins[first]), int(self._ends[last]))

    def begun(self, value: str) -> Iterator[Span]:
        """Yield the spans that are `value` and start at a word boundary. They may end inside a word."""
        needle = self._needle(value)
        for first in self._occurrences(needle):
            last, *following = self._origins[first + len(needle) - 1 :][:2].tolist()
            if following != [last]:  # as when "s" is half of a folded "ß"
                yield Span(int(self._origins[first]), last + 1)

    def has_beginning(self, value: str) -> bool:
        """Whether `value` may yet be found once more is added to it."""
        needle = self._needle(value)
        return not needle or next(self._occurrences(needle), None) is not None

    def _needle(self, value: str) -> str:
        changed = "".join(map(self._change, value))
        words = " ".join(changed.split())
        return words + " " if words and changed.endswith(" ") else words

    def _occurrences(self, needle: str) -> Iterator[int]:
        first = self._text.find(needle) if needle else -1
        while first >= 0:
            if self._opens[first]:
                yield first
            first = self._text.find(needle, first + 1)
