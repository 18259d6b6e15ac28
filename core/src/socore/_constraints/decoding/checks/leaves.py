"""Readers for the leaves of a constraint that are not JSON."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from socore._constraints.analysis import regex
from socore._constraints.decoding.checks.fault import FailedCheck, Fault, History, bad_byte
from socore._constraints.decoding.checks.spans import Value
from socore._constraints.decoding.repair.search import Search
from socore._constraints.decoding.repair.variants import words

MISFIT = Fault("constraint", "", "the text has left the constraint")


class _Stretch(NamedTuple):
    start: int
    position: int


class Reader:
    """Follows the text of one leaf. It is shared, so what it knows of a reply is in immutable states.

    This base class takes any text, and lets the leaf end anywhere.
    """

    nullable = False
    """Whether the empty text fits. `read` is only for text that is not empty."""
    first_bytes: bytes | None = None
    """What the text may begin with. None means anything."""

    def begin(self, position: int, previous: object) -> Any:
        """Return the state at `position`, where the leaf before ended in the state `previous`."""
        return _Stretch(position, position)

    def identity(self, state: Any) -> object:
        """Of readings with the same identity and the same way on, only the newest is kept."""
        return state

    def read(self, state: Any, text: bytearray, final: bool) -> tuple[Any, Sequence[int]]:
        """Return the state at the end of `text`, None if the leaf is over, and where it may have ended."""
        return state._replace(position=len(text)), range(state.position + 1, len(text) + 1)

    def ends(self, state: Any, text: bytearray, position: int) -> bool:
        """Confirm an end that `read` gave. It is asked only where something can follow."""
        return True

    def held(self, state: Any, text: bytearray) -> int:
        """The first byte that a check still waits on."""
        return len(text)


class WordsReader(Reader):
    """Any one of some literal texts."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        self.words = sorted(texts)
        self.nullable = b"" in self.words[:1]
        self.first_bytes = bytes({word[0] for word in self.words if word})

    def read(self, state: _Stretch, text: bytearray, final: bool) -> tuple[_Stretch | None, Sequence[int]]:
        ends: list[int] = []
        for end in range(state.position + 1, len(text) + 1):
            written = bytes(text[state.start : end])
            index = bisect_left(self.words, written)
            nearest = self.words[index] if index < len(self.words) else b""
            if nearest == written:
                ends.append(end)
            elif not nearest.startswith(written):
                if ends:
                    return None, ends
                raise bad_byte(end - 1, b"", MISFIT)
        return _Stretch(state.start, len(text)), ends


class _Prose(_Stretch):
    __slots__ = ()


class FreeTextReader(Reader):
    """Any text without the markers. With none, it stands in for a tag that only a backend can read."""

    nullable = True

    def __init__(self, markers: Iterable[bytes] = ()) -> None:
        self.markers = tuple(markers)

    def begin(self, position: int, previous: object) -> _Stretch:
        # Free text after free text is one text, or a marker could hide across the seam.
        return _Prose(previous.start if isinstance(previous, _Prose) else position, position)

    def identity(self, state: _Stretch) -> object:
        return None

    def read(self, state: _Stretch, text: bytearray, final: bool) -> tuple[_Stretch | None, Sequence[int]]:
        found = [text.find(one, max(state.start, state.position - len(one) + 1)) for one in self.markers]
        if max(found, default=-1) < 0:
            return super().read(state, text, final)
        return None, range(state.position + 1, min(at for at in found if at >= 0) + 1)


class RegexReader(Reader):
    def __init__(self, pattern: str, *, exact: bool) -> None:
        self._pattern, self._exact = pattern, exact
        self.nullable = regex.matches(pattern, "")

    def ends(self, state: _Stretch, text: bytearray, position: int) -> bool:
        try:
            written = text[state.start : position].decode()
        except UnicodeDecodeError:
            return False
        if not regex.matches(self._pattern, written):
            raise FailedCheck(
                partial(self._diagnose, Value(state.start, position)), None if self._exact else state.start
            )
        return True

    def held(self, state: _Stretch, text: bytearray) -> int:
        return len(text) if self._exact else state.start

    def _diagnose(self, span: Value, text: bytes, history: History) -> Fault:
        cause = Fault("regex", "", "the text does not match it")
        search, earlier = Search(text, history), history.count_fault(span.start)
        written, accepts = text[span.start : span.end].decode(), partial(regex.matches, self._pattern)
        last = span.end == len(text)
        if edits := search.strings(span, written, words(self._pattern), str.encode, accepts):
            if history.gentle(earlier) and last:
                return search.exclude(edits, cause)
            return search.replace(edits, cause, then_end=last)
        if last and not earlier:
            return cause.at(len(text))
        kept = max((span.end - span.start + 1) >> earlier, 1)
        return cause.at(span.start, excluded=(text[span.start : span.start + kept],))


class BracelessRegexReader(RegexReader):
    """A regex whose texts hold no `{`, so that its reading is over where a JSON object begins."""

    def read(self, state: _Stretch, text: bytearray, final: bool) -> tuple[_Stretch | None, Sequence[int]]:
        brace = text.find(b"{", state.position)
        return super().read(state, text, final) if brace < 0 else (None, range(state.position + 1, brace + 1))
