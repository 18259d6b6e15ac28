"""The tokens that keep a value within the source, for a field that has to be filled."""

import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice

import numpy as np

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.bitmask import Mask, pack
from socore._constraints.decoding.quotes.source import Source, Span
from socore._plugins.vocabulary import Vocabulary

_NEXT_WORD = re.compile(r"(\s*+)(\S{1,16})")
_LONGEST_ESCAPE = 12
_MAX_SPANS_TESTED = 200_000
_MAX_BOUNDARIES_SPANNED = 64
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
            offsets = [span.end for span in source.words.begun(value)]
        else:
            offsets = np.flatnonzero(source.boundaries[:-1]).tolist()
        after_word = bool(value[-1:].strip())
        if after_word and not pending and source.boundaries[offsets].any():
            yield b'"', True
        words = (_NEXT_WORD.match(source.text, offset, source.limit(offset)) for offset in offsets)
        for word in {word[0]: word for word in words if word}.values():
            start, end = word.span(2)
            lengths = np.flatnonzero(source.boundaries[start + 1 : end + 1]) + 1
            for gap in {word[1], " "} if word[1] and after_word else {""}:
                ways = [(_escaped(gap + word[2][:length]) + b'"', True) for length in lengths]
                for way, ends in [(_escaped(gap + word[2]), False), *ways]:
                    if way.startswith(pending):
                        yield opening + way[len(pending) :], ends


class Listed(QuoteMask):
    """Allows the source's numbers and spans that the schema accepts. Finding those may take a while."""

    def __init__(self, text: bytes, start: int, source: Source, expectation: Expectation) -> None:
        super().__init__(text, start)
        numbers = _numbers(source, expectation) if "number" in expectation.kinds else ()
        strings = _strings(source, expectation) if "string" in expectation.kinds else ()
        self.values = [number + bytes([byte]) for number in numbers for byte in _AFTER_A_NUMBER]
        self.values += islice(strings, _MAX_LISTED)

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
    for number in source.numbers:
        whole = number == number.to_integral_value()
        if expectation.accepts(int(number) if whole else float(number)):
            yield f"{number:f}".encode()
            if whole:
                yield f"{number.to_integral_value():f}".encode()


def _strings(source: Source, expectation: Expectation) -> Iterator[bytes]:
    options = [each for each in expectation.options if isinstance(each, str)]
    quoted = (source[span] for option in options for span in source.words.find(option))
    seen = set()
    for text in chain(quoted, map(source.__getitem__, islice(_spans(source), _MAX_SPANS_TESTED))):
        if text not in seen and expectation.accepts(text):
            yield b'"' + _escaped(text) + b'"'
        seen.add(text)


def _spans(source: Source) -> Iterator[Span]:
    """Yield the spans that could be quotes, those of the fewest words first."""
    text, stops = source.text, np.flatnonzero(source.boundaries).tolist()
    for width in range(1, _MAX_BOUNDARIES_SPANNED + 1):
        for start, end in zip(stops, stops[width:], strict=False):
            if not text[start].isspace() and not text[end - 1].isspace() and end <= source.limit(start):
                yield Span(start, end)


def _escaped(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False)[1:-1].encode()


@lru_cache(maxsize=4)
def _by_lower_case(vocabulary: Vocabulary) -> dict[bytes, list[int]]:
    tokens = defaultdict(list)
    for token, data in enumerate(vocabulary.tokens):
        if token not in vocabulary.special_ids:
            tokens[data.lower()].append(token)
    return dict(tokens)
