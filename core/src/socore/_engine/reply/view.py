"""What a policy may touch: it reads the reply and keeps notes in it. Only actions change the text."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from socore._constraints.decoding.checks.rules import Rules
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.prepared import Prepared, encode_bytes
from socore._constraints.decoding.repair.variants import shared_length
from socore._constraints.decoding.scanner import Kind, Lexeme, ScanError, scan
from socore._engine.messages import Job, Token
from socore._engine.reply.actions import Change, Replace
from socore._engine.reply.buffer import ReplyBuffer
from socore._engine.reply.limits import TokenLimits
from socore._engine.reply.overrides import Override

T = TypeVar("T")


class _JsonDocument(NamedTuple):
    start: int
    rules: Rules


class ReplyView:
    def __init__(
        self, job: Job, prepared: Prepared, guide: Guide, buffer: ReplyBuffer, limits: TokenLimits
    ) -> None:
        self.job = job
        self.prepared = prepared
        self.vocabulary = prepared.vocabulary
        self.guide = guide
        """To ask about the grammar."""
        self.limits = limits
        self.capacity = buffer.capacity
        self.prefill = len(buffer.text)
        """How many bytes of the text are the caller's own."""
        self.abandoned = threading.Event()
        """Set once nobody waits for the reply, so that a long search can stop."""
        self._buffer = buffer
        if guide.root_rules:
            buffer.note(_JsonDocument(0, guide.root_rules), 0)

    @property
    def text(self) -> bytes:
        return bytes(self._buffer.text)

    @property
    def tokens(self) -> Sequence[Token]:
        return self._buffer.tokens

    @property
    def released(self) -> int:
        """How many bytes can no longer change."""
        return self._buffer.offset(self._buffer.released)

    @property
    def room(self) -> int:
        """How many more tokens the lookahead may take. It is bound by the context, not by `max_tokens`."""
        return max(self.job.room, self.job.max_tokens) - self._buffer.position - 1

    @property
    def documents(self) -> dict[int, Rules]:
        """The JSON documents that have begun, by where each starts."""
        return dict(self.notes(_JsonDocument))

    def note(self, note: object, length: int | None = None) -> None:
        """Keep `note` until a rollback leaves fewer than `length` bytes.

        By default it is about what comes next, and so is forgotten by a rollback to this very place.
        """
        self._buffer.note(note, len(self._buffer.text) + 1 if length is None else length)

    def notes(self, kind: type[T]) -> list[T]:
        return self._buffer.notes(kind)

    def last_note(self, kind: type[T]) -> T | None:
        return self._buffer.last_note(kind)

    def note_document(self, place: JsonPlace | None) -> None:
        if place and self.last_note(_JsonDocument) != (document := (place.document_start, place.rules)):
            self.note(_JsonDocument(*document), place.document_start + 1)

    def is_overridden(self, document: int, path: Path) -> bool:
        """Whether the value is, or lies in one that will be left out."""
        return any(
            one.document == document
            and one.path == (path if one.omit_from is None else path[: len(one.path)])
            for one in self.notes(Override)
        )

    def finished_since(self, before: JsonPlace) -> list[Lexeme]:
        """The values that have been finished since the text stopped at `before`."""
        finished: list[Lexeme] = []
        with suppress(ScanError):
            finished += (one for one in scan(self._buffer.text, before.cursor) if one.kind is Kind.VALUE)
        return finished

    def token_start(self, length: int) -> int:
        """Where the token that holds the byte at `length` starts."""
        return self._buffer.offset(self.guide.tokens_before(length))

    def certain(self, tokens: Sequence[int]) -> list[Token]:
        """Tokens that are written without being sampled."""
        return [Token.certain(token, self.job.sampling.logprobs) for token in tokens]

    def rewrite(self, text: bytes, change: Change) -> Replace:
        """The action that makes `text` the whole reply so far."""
        count, tokens = self._retokenize(text)
        return Replace(count, self.certain(tokens), change)

    def can_write(self, text: bytes, following: bytes = b"") -> bool:
        """Whether the reply may be rewritten as `text`, and then go on with `following`."""
        count, tokens = self._retokenize(text)
        fits = self._buffer.released <= count <= self.capacity - len(tokens)
        return fits and all(map(self.limits.may_force, tokens)) and self.guide.writable(text + following)

    def _retokenize(self, text: bytes) -> tuple[int, list[int]]:
        """Return how many tokens may stay if the reply is to be `text`, and those that follow them."""
        count = self.guide.tokens_before(shared_length(self._buffer.text, text))
        return count, encode_bytes(self.vocabulary, text[self._buffer.offset(count) :])
