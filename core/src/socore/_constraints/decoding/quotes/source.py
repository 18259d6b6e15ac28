"""The texts that a reply may quote, indexed so that a value is found whatever its case and whitespace."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from socore._constraints.decoding.quotes.characters import (
    BLOCK,
    Table,
    after_prefixes,
    fold,
    letters,
    significant,
    word_boundaries,
)
from socore._constraints.decoding.quotes.values import Values
from socore._values import Conventions, read

LONG = 1_000_000
"""In a source of more characters, a value gets fewer places, and is written again from an excerpt."""
_STRETCH, _STRETCHES_KEPT = re.compile(r"(?s).{1,2000}(?:\n|\Z)|.{1,2000}\s|.{1,2000}"), 32
_SPACES = re.compile("  +")
_UNKNOWN = Conventions()
_SUFFIX = re.compile(r"[+#](?<=[A-Za-z].)\+?(?![\w+#])|\+(?<=[A-Za-z].)\+(?=\d)")
_JOINING_HYPHEN = re.compile(r"-(?<=[A-Za-z\d]-)(?=\d)")
"""A quote that began with the hyphen of "10-5" would look negative."""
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
    """It never changes, so the choices of a request share one. `text` is the passages, a line apart.

    Each index is built when it is first needed.
    """

    def __init__(self, passages: Sequence[Passage], conventions: Conventions = _UNKNOWN) -> None:
        self.text = "\n".join(passage.text for passage in passages)
        self._passages = passages
        self._given = conventions
        self._starts = [0, *accumulate(len(passage.text) + 1 for passage in passages)]

    @cached_property
    def conventions(self) -> Conventions:
        """Those that were given, or else those that the text shows."""
        return self._given | Conventions.seen_in(self.text)

    @cached_property
    def values(self) -> Values:
        return Values("\0".join(passage.text for passage in self._passages), self.conventions)

    @cached_property
    def boundaries(self) -> NDArray[np.bool_]:
        """Say for each offset whether a word begins or ends there. "C++" and "A+" are words."""
        boundaries = word_boundaries(self.text)
        boundaries[[at for suffix in _SUFFIX.finditer(self.text) for at in range(*suffix.span())]] = False
        return boundaries

    @cached_property
    def quote_ends(self) -> NDArray[np.bool_]:
        """The boundaries that are inside no value. This reads the whole text."""
        ends = self.boundaries.copy()
        ends[self.values.interior()] = False
        return ends

    @cached_property
    def quote_starts(self) -> NDArray[np.bool_]:
        starts = self.quote_ends | (self._word_starts & ~self.boundaries)
        starts[[hyphen.start() for hyphen in _JOINING_HYPHEN.finditer(self.text)]] = False
        return starts

    @cached_property
    def words(self) -> "Index":
        """Ignores case, and takes a run of whitespace for a space."""
        return Index(self._passages, fold, self._word_starts, self.boundaries)

    @cached_property
    def letters(self) -> "Index":
        """Ignores punctuation, whitespace and accents too."""
        return Index(self._passages, letters, self._word_starts, self.boundaries)

    @cached_property
    def _word_starts(self) -> NDArray[np.bool_]:
        starts = self.boundaries.copy()
        starts[after_prefixes(self.text)] = True
        return starts

    def prepare(self) -> None:
        """Build now what nearly every quote needs, so that the engine's thread does not have to."""
        _ = self.words, self.values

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
        gaps = sorted([*spans, *(Span(start - 1, start) for start in self._starts[1:-1])])
        if len(gaps) < len(self._passages):
            return self
        starts = accumulate((gap.end for gap in gaps), max, initial=0)
        ends = [*(gap.start for gap in gaps), len(self.text)]
        passages = [Passage(None, self.text[start:end]) for start, end in zip(starts, ends, strict=True)]
        return Source(passages, self.conventions)

    def far_from(self, text: str) -> list[Span]:
        """Of a long source, give all but the stretches that have the most words of `text`."""
        if len(self.text) <= LONG:
            return []
        words = set(text.casefold().split())
        stretches = [Span(*found.span()) for found in _STRETCH.finditer(self.text)]
        stretches.sort(key=lambda span: -len(words.intersection(self[span].casefold().split())))
        return stretches[_STRETCHES_KEPT:]

    def exact(self, value: str) -> Iterator[Span]:
        """Find the value, whatever its case, whitespace and typography."""
        return (span for span in self.words.find(value) if self._says(span, value))

    def near(self, value: str) -> Iterator[Span]:
        """Find the words that have `value`'s letters and digits, and differ by no mark that has meaning."""
        inside = [index for index, character in enumerate(value) if letters(character)]
        for start, end in self.letters.find(value):
            before, after = value[: inside[0]].lstrip(), value[inside[-1] + 1 :].rstrip()
            floor, limit = self._starts[bisect_right(self._starts, start) - 1], self.limit(start)
            # The marks around the value, if the source has them too. Otherwise as few as will do.
            lefts = [len(before) * self.text.endswith(before, floor, start), *range(3 if before else 0)]
            rights = [len(after) * self.text.startswith(after, end, limit), *range(3 if after else 0)]
            for left, right in product(lefts, rights):
                span = Span(max(floor, start - left), min(limit, end + right))
                added = self.text[span.start : start] + self.text[end : span.end]
                is_word = self._word_starts[span.start] and self.boundaries[span.end]
                if is_word and not any(map(letters, added)) and self._says(span, value):
                    yield span
                    break

    def places_of(self, value: Decimal | date | time) -> Iterator[Span]:
        """Find a number, a date or a time, however it is written."""
        for start, end, readings in self.values.like(value):
            if any(reading.value == value for reading in readings):
                yield Span(start, end)

    def _says(self, span: Span, value: str) -> bool:
        if any(map(self.values.splits, span)) or _JOINING_HYPHEN.match(self.text, span.start):
            return False
        own = self[span]
        if own == value or significant(own) == significant(value):
            return True
        if significant(own.replace(", ", ",")) == significant(value.replace(", ", ",")) and " " in own:
            return True  # as in an address with "39,47400"
        readings = read(value, self.conventions)  # as when only the marks of a date differ
        return (
            bool(readings) and isinstance(readings[0].value, date) and readings == read(own, self.conventions)
        )


class Index:
    """The source with every character changed in one way. A value is changed likewise, and searched for.

    Where a character came from is worked out only for the blocks in which something is found.
    """

    def __init__(
        self,
        passages: Sequence[Passage],
        change: Callable[[str], str],
        starts: NDArray[np.bool_],
        boundaries: NDArray[np.bool_],
    ) -> None:
        self._table, self._sizes = Table(change), Table(lambda character: chr(len(change(character))))
        self._starts, self._boundaries = starts.data, boundaries.tobytes()
        self._blocks: list[tuple[int, str, int]] = []  # a passage's offset and text, and an offset in it
        self._origins: dict[int, memoryview] = {}  # for each block, from its start
        parts, base = [""], 0
        for _, text in passages:
            for start in range(0, len(text), BLOCK):
                changed = _SPACES.sub(" ", text[start : start + BLOCK].translate(self._table))
                if changed := changed if parts[-1][-1:].strip() else changed.removeprefix(" "):
                    parts.append(changed)
                    self._blocks.append((base, text, start))
            parts.append(_BREAK)
            self._origins[len(self._blocks)] = memoryview(b"\0")
            self._blocks.append((base, text, len(text)))
            base += len(text) + 1
        self._text, self._ends = "".join(parts), list(accumulate(map(len, parts[1:])))

    def find(self, value: str) -> Iterator[Span]:
        """Yield the spans that are `value`, from one word boundary to another."""
        for start, last, following in self._occurrences(self._needle(value).rstrip()):
            # A character that the change drops, such as an accent, goes with the one before it.
            if (end := self._boundaries.index(True, last + 1)) <= following:
                yield Span(start, end)

    def begun(self, value: str) -> Iterator[Span]:
        """Yield the spans that are `value` and start at a word boundary. They may end inside a word."""
        for start, last, following in self._occurrences(self._needle(value)):
            if following != last:  # as when "s" is half of a folded "ß"
                yield Span(start, last + 1)

    def has_beginning(self, value: str) -> bool:
        """Whether `value` may yet be found once more is added to it."""
        needle = self._needle(value)
        return not needle or next(self._occurrences(needle), None) is not None

    def _needle(self, value: str) -> str:
        changed = value.translate(self._table)
        words = " ".join(changed.split())
        return words + " " if words and changed.endswith(" ") else words

    def _occurrences(self, needle: str) -> Iterator[tuple[int, int, int]]:
        """Yield the origins of the first and last characters of each that starts a word, and of the next."""
        first, size = self._text.find(needle) if needle else -1, len(needle)
        while first >= 0:
            if self._starts[start := self._origin(first)] and not (
                first and self._origin(first - 1) == start
            ):
                yield start, self._origin(first + size - 1), self._origin(first + size)
            first = self._text.find(needle, first + 1)

    def _origin(self, offset: int) -> int:
        block = bisect_right(self._ends, offset)
        base, text, start = self._blocks[block]
        if block not in self._origins:
            own = text[start : start + BLOCK]
            sizes = np.frombuffer(own.translate(self._sizes).encode(), np.uint8)
            codes = np.frombuffer(own.translate(self._table).encode("utf-32-le", "surrogatepass"), np.uint32)
            kept = codes != ord(" ")
            kept |= np.append(True, kept[:-1])
            self._origins[block] = np.arange(len(own), dtype=np.uint16).repeat(sizes)[kept].data
        return base + start + self._origins[block][offset - self._ends[block]]
