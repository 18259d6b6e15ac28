"""The tokens that keep a value within the source, for a field that has to be filled."""

import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import islice

import numpy as np

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.bitmask import Mask, pack
from socore._constraints.decoding.quotes.matching import is_typed, typed_forms
from socore._constraints.decoding.quotes.source import Source
from socore._plugins.vocabulary import Vocabulary
from socore._values import Reading, forms

_NEXT_WORD = re.compile(r"(\s*+)(\S{1,16})")
_LONGEST_ESCAPE = 12
_SPANS_TESTED = 200_000
"""Once some span fits, no wider ones are tested after this many."""
_MAX_SPANS_TESTED = 4_000_000
_MAX_WIDTH = 512
"""In words and marks, with the gaps between them."""
_MAX_LISTED = 2000
_AFTER_A_NUMBER = b",}] \t\r\n"

Way = tuple[bytes, bool]
"""JSON text that may come next, and whether it ends the value, so that a token may run on past it."""


class QuoteMask(ABC):
    """For the value at `start` of `text`. The reply may be rewound further, and then repeats `text`."""

    any_case = False

    def __init__(self, text: bytes, start: int) -> None:
        self.start = start
        self._before = text[:start]

    def allowed(self, text: bytes, vocabulary: Vocabulary) -> Mask:
        lead, tokens = self._before[len(text) :], set[int]()
        in_any_case = _by_lower_case(vocabulary)
        for way, ends in set(self.ways(text[self.start :])):
            data = lead + way
            for length in range(1, len(data) + 1):
                found = in_any_case.get(data[:length].lower(), ())
                tokens.update(t for t in found if self.any_case or data.startswith(vocabulary.tokens[t]))
            if ends:
                tokens.update(vocabulary.starting_with(data))
            if ends and len(data) == 1 and data in _AFTER_A_NUMBER:
                tokens.update(vocabulary.end_ids)
        return pack(tokens, vocabulary.mask_words)

    @abstractmethod
    def ways(self, written: bytes) -> Iterable[Way]:
        """List how the value may go on from `written`."""


class AnySpan(QuoteMask):
    """Follows the source from any word to any later one. It knows nothing of patterns and lengths."""

    any_case = True

    def __init__(self, text: bytes, start: int, source: Source) -> None:
        super().__init__(text, start)
        self._source = source

    def ways(self, written: bytes) -> Iterator[Way]:
        value, pending = read_open_string(written)
        opening, source = b"" if written else b'"', self._source
        if value.strip():
            offsets = [span.end for span in source.words.begun(value) if source.quote_starts[span.start]]
        else:
            offsets = np.flatnonzero(source.quote_starts[:-1]).tolist()
        after_word = bool(value[-1:].strip())
        if after_word and not pending and source.quote_ends[offsets].any():
            yield b'"', True
        words = (_NEXT_WORD.match(source.text, offset, source.limit(offset)) for offset in offsets)
        for word in {word[0]: word for word in words if word}.values():
            start, end = word.span(2)
            lengths = np.flatnonzero(source.quote_ends[start + 1 : end + 1]) + 1
            for gap in {word[1], " "} if word[1] and after_word else {""}:
                ways = [(_escaped(gap + word[2][:length]) + b'"', True) for length in lengths]
                for way, ends in [(_escaped(gap + word[2]), False), *ways]:
                    if way.startswith(pending):
                        yield opening + way[len(pending) :], ends


class Listed(QuoteMask):
    """Allows the source's values and spans that the schema accepts. Finding those may take a while."""

    def __init__(self, text: bytes, start: int, source: Source, expectation: Expectation) -> None:
        super().__init__(text, start)
        self.bound: str | None = None
        """If the search ended early with no value, a sentence that names the limit."""
        numbers = _numbers(source, expectation) if "number" in expectation.kinds else ()
        self.values = [number + bytes([byte]) for number in numbers for byte in _AFTER_A_NUMBER]
        if "string" in expectation.kinds:
            self.values += (b'"' + _escaped(each) + b'"' for each in self._strings(source, expectation))

    def _strings(self, source: Source, expectation: Expectation) -> list[str]:
        """List typed values, and then spans, those of the fewest words first."""
        options = [each for each in expectation.options if isinstance(each, str)]
        quoted = (source[span] for option in options for span in source.exact(option))
        found = dict.fromkeys([*filter(expectation.accepts, quoted), *_typed(source, expectation)])
        tested = 0
        for width, texts in enumerate(_spans_by_width(source), 1):
            found |= dict.fromkeys(islice(filter(expectation.accepts, dict.fromkeys(texts)), _MAX_LISTED))
            tested += len(texts)
            if found and (tested > _SPANS_TESTED or len(found) >= _MAX_LISTED):
                break
            if tested > _MAX_SPANS_TESTED or width == _MAX_WIDTH:
                self.bound = (
                    f"Only spans of up to {(width + 1) // 2} words were tested: the limits are "
                    f"{_MAX_SPANS_TESTED:,} spans and {_MAX_WIDTH // 2} words."
                )
                break
        return list(found)

    def ways(self, written: bytes) -> Iterator[Way]:
        return ((value[len(written) :], True) for value in self.values if value.startswith(written))


def read_open_string(written: bytes | bytearray) -> tuple[str, bytes]:
    """Read a JSON string that lacks its end. Return its characters, and the bytes of an unfinished one."""
    for end in range(len(written), max(0, len(written) - _LONGEST_ESCAPE), -1):
        with suppress(ValueError):
            value: str = json.loads(written[:end].decode() + '"')
            value.encode()  # which fails on half of a surrogate pair
            return value, bytes(written[end:])
    return "", b""


def _numbers(source: Source, expectation: Expectation) -> Iterator[bytes]:
    for reading in _readings(source):
        if isinstance(number := reading.value, Decimal):
            whole = number == number.to_integral_value()
            if expectation.accepts(int(number) if whole else float(number)):
                yield from (form.json.encode() for form in forms(reading) if form.json[0] != '"')


def _typed(source: Source, expectation: Expectation) -> Iterator[str]:
    """Yield the nearest form of each value that the schema wants, such as a date in ISO form."""
    for reading in _readings(source) if is_typed(expectation) else ():
        if form := next(typed_forms(reading, expectation), None):
            yield form.json.strip('"')


def _readings(source: Source) -> Iterable[Reading]:
    readings = (reading for found in source.values for reading in found.readings)
    return {str(reading.value): reading for reading in readings}.values()  # 1.5 and 1.50 both stay


def _spans_by_width(source: Source) -> Iterator[list[str]]:
    """Yield the texts that could be quotes: those that reach to the next boundary, then the next but one."""
    text, stops = source.text, np.flatnonzero(source.quote_ends)
    is_blank = np.fromiter(map(str.isspace, text), np.bool_, len(text))
    starts = np.flatnonzero(source.quote_starts[:-1] & ~is_blank)
    limits = np.fromiter(map(source.limit, starts.tolist()), np.intp, len(starts))
    following = np.searchsorted(stops, starts, "right")
    while len(starts):
        ends = stops[following]
        whole = ~is_blank[ends - 1]
        yield [
            text[start:end] for start, end in zip(starts[whole].tolist(), ends[whole].tolist(), strict=True)
        ]
        going = ends < limits
        starts, limits, following = starts[going], limits[going], following[going] + 1


def _escaped(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False)[1:-1].encode()


@lru_cache(maxsize=4)
def _by_lower_case(vocabulary: Vocabulary) -> dict[bytes, list[int]]:
    tokens = defaultdict(list)
    for token, data in enumerate(vocabulary.tokens):
        if token not in vocabulary.special_ids:
            tokens[data.lower()].append(token)
    return dict(tokens)
