"""Tokens and their text, of which a growing part has been released."""

import codecs
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from socore._constraints.decoding.prepared import encode_bytes
from socore._constraints.decoding.repair.edits import Edit
from socore._engine.messages import Token
from socore._plugins.vocabulary import Vocabulary


class Transcript:
    def __init__(self) -> None:
        self.tokens: list[Token] = []
        self.text = bytearray()
        self.released = 0
        """How many tokens are gone for good."""
        self._offsets = [0]  # where each token starts, then the length of the text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")  # holds back half a character

    def offset(self, count: int) -> int:
        """The length of the first `count` tokens in bytes."""
        return self._offsets[count]

    def append(self, token: Token, data: bytes) -> None:
        self.tokens.append(token)
        self.text += data
        self._offsets.append(len(self.text))

    def rewind(self, count: int) -> None:
        del self.tokens[count:], self.text[self._offsets[count] :], self._offsets[count + 1 :]

    def splice(self, edit: Edit, vocabulary: Vocabulary, logprobs: int | None) -> None:
        """Edit the text, and tokenise again the tokens that the edit touches."""
        first, last = bisect_right(self._offsets, edit.start) - 1, bisect_left(self._offsets, edit.end)
        data = edit.apply(bytes(self.text), self._offsets[first], self._offsets[last])
        new = [(Token.certain(t, logprobs), vocabulary.tokens[t]) for t in encode_bytes(vocabulary, data)]
        for index in range(last, len(self.tokens)):
            new.append(
                (self.tokens[index], bytes(self.text[self._offsets[index] : self._offsets[index + 1]]))
            )
        self.rewind(first)
        for token, piece in new:
            self.append(token, piece)

    def cut(self, length: int) -> None:
        """End the text after `length` bytes, inside a token if need be."""
        with_textless = bisect_right(self._offsets, length) - 1  # which may have been released
        self.rewind(max(with_textless, bisect_left(self._offsets, length)))
        del self.text[length:]
        self._offsets[-1] = length

    def find_new(self, markers: Iterable[bytes]) -> list[int]:
        """List where the markers that the last token completed begin, in order."""
        starts = set()
        for marker in markers:
            start = self.text.find(marker, self._earliest(marker, self._offsets[-2]))
            while start >= 0:
                starts.add(start)
                start = self.text.find(marker, start + 1)
        return sorted(starts)

    def clear_of(self, markers: Iterable[bytes], count: int) -> int:
        """How many bytes cannot be the beginning of a marker, whatever follows the first `count` tokens."""
        length = end = self._offsets[count]
        for marker in markers:
            start = self.text.find(marker[0], self._earliest(marker, end), end)
            while start >= 0 and not marker.startswith(self.text[start:end]):
                start = self.text.find(marker[0], start + 1, end)
            if start >= 0:
                length = min(length, start)
        return length

    def release(self, length: int) -> tuple[str, tuple[Token, ...]]:
        """Give up the tokens that lie within the first `length` bytes."""
        first, self.released = self.released, max(self.released, bisect_right(self._offsets, length) - 1)
        data = self.text[self._offsets[first] : self._offsets[self.released]]
        return self._decoder.decode(data), tuple(self.tokens[first : self.released])

    def _earliest(self, marker: bytes, end: int) -> int:
        """Where a `marker` that reaches beyond `end` can begin."""
        return max(self._offsets[self.released], end - len(marker) + 1)
