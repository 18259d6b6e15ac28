"""The one owner of an answer's tokens and text, and of all that was noted about them."""

import codecs
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from socore._constraints.decoding.prepared import encode_bytes
from socore._constraints.decoding.repair.edits import Edit
from socore._constraints.decoding.token_text import TokenText
from socore._engine.messages import Token
from socore._plugins.vocabulary import Vocabulary

T = TypeVar("T")


class ReplyBuffer:
    """Under a constraint its text is the `Guide` itself, so the grammar cannot fall out of step with it."""

    def __init__(self, text: TokenText, preceding: int, max_tokens: int) -> None:
        """`text` may hold a prefill, which counts as released. `preceding` tokens went on thinking."""
        self.tokens = [Token(token) for token in text.tokens]
        self.lookahead: list[int] = []
        """Tokens that the model sees after the text, but that are not in the reply."""
        self.attempt = 0
        """How often sampled tokens were taken back. It is part of the seed of each draw."""
        self.released = self.prefill = len(self.tokens)
        """How many tokens can no longer be taken back."""
        self.capacity = max_tokens - preceding + self.prefill
        """How many tokens it may hold."""
        self._text = text
        self._max_tokens = max_tokens
        self._notes: defaultdict[type, list[tuple[int, Any]]] = defaultdict(list)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")  # holds back half a character

    @property
    def text(self) -> bytearray:
        return self._text.text

    @property
    def generated(self) -> list[int]:
        """What the KV cache is to hold of this answer."""
        return self._text.tokens[self.prefill : len(self.tokens)] + self.lookahead

    @property
    def position(self) -> int:
        """How many tokens follow the prompt, with any thinking and lookahead."""
        return self._max_tokens - self.capacity + len(self.tokens) + len(self.lookahead)

    @property
    def is_full(self) -> bool:
        return len(self.tokens) >= self.capacity

    def offset(self, count: int) -> int:
        """The length of the first `count` tokens in bytes."""
        return self._text.offsets[count]

    def append(self, token: Token, data: bytes) -> bool:
        """False, with nothing changed, if the grammar refuses the token."""
        if written := self._text.write(token.id, data):
            self.tokens.append(token)
        return written

    def rollback(self, count: int) -> None:
        """Keep the first `count` tokens, and forget all that was noted beyond them."""
        assert count >= self.released
        self._text.rewind(count)
        del self.tokens[count:]
        self.attempt += 1
        for notes in self._notes.values():
            notes[:] = [(length, note) for length, note in notes if length <= len(self.text)]

    def discard_lookahead(self) -> None:
        self.attempt += bool(self.lookahead)
        self.lookahead = []

    def note(self, note: object, length: int) -> None:
        """Keep `note` until a rollback leaves fewer than `length` bytes."""
        self._notes[type(note)].append((length, note))

    def notes(self, kind: type[T]) -> list[T]:
        return [note for _, note in self._notes[kind]]

    def last_note(self, kind: type[T]) -> T | None:
        notes = self._notes[kind]
        return notes[-1][1] if notes else None

    def release(self, length: int) -> tuple[str, tuple[Token, ...]]:
        """Give up the tokens that lie within the first `length` bytes."""
        first, self.released = self.released, max(self.released, self._text.tokens_before(length))
        data = self.text[self.offset(first) : self.offset(self.released)]
        return self._decoder.decode(data), tuple(self.tokens[first : self.released])

    def cut(self, length: int) -> None:
        """End the finished text after `length` bytes, inside a token if need be."""
        with_textless = self._text.tokens_before(length)  # which may have been released
        count = max(with_textless, bisect_left(self._text.offsets, length))
        self._rebuild(
            [(token, data[: length - self.offset(at)]) for at, token, data in self._pieces(0, count)]
        )

    def splice(self, edit: Edit, vocabulary: Vocabulary, logprobs: int | None) -> None:
        """Edit the finished text, and tokenise again the tokens that the edit touches."""
        first, last = self._text.tokens_before(edit.start), bisect_left(self._text.offsets, edit.end)
        edited = encode_bytes(vocabulary, edit.apply(bytes(self.text), self.offset(first), self.offset(last)))
        self._rebuild(
            [(token, data) for _, token, data in self._pieces(0, first)]
            + [(Token.certain(token, logprobs), vocabulary.tokens[token]) for token in edited]
            + [(token, data) for _, token, data in self._pieces(last, len(self.tokens))]
        )

    def _pieces(self, first: int, last: int) -> Iterable[tuple[int, Token, bytes]]:
        for at in range(first, last):
            yield at, self.tokens[at], bytes(self.text[self.offset(at) : self.offset(at + 1)])

    def _rebuild(self, pieces: Sequence[tuple[Token, bytes]]) -> None:
        """The text is final, so it needs the grammar no more."""
        self._text, self.tokens = TokenText(), []
        for token, data in pieces:
            self.append(token, data)
