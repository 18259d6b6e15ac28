"""Lets the model finish a refused value with no mask, and looks for a form of it that the grammar takes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.scanner import BLANKS, State, Text
from socore._engine.messages import Token
from socore._engine.reply.coercion.conversions import Conversion, conversions, may_convert
from socore._engine.reply.coercion.free_value import FreeValue, read_bare, read_string
from socore._engine.reply.overrides import Override
from socore._engine.reply.view import ReplyView

END = b"\0"
"""Stands for an end token, or any other special one."""
CLOSES = b"}]`" + END
"""The ways in which a model ends a container. A code fence ends them all."""
MAX_VALUE = 48
"""The bytes of the longest value that is converted. A date and time in words has fewer."""

_MAX_UNREAD = 48  # bytes after a refusal in a longer string, of which only the escapes are converted


class Rewrite(NamedTuple):
    text: bytes
    """What the whole reply so far is to be."""
    rest: bytes = b""
    """What the model wrote after the value."""
    override: Override | None = None
    """For a form that guesses at something that the model left open, or leaves something out."""
    tokens: Sequence[Token] = ()
    """Those of the lookahead that it comes from."""
    start: int = 0
    end: int = 0
    """The span of the value as the model wrote it, with the lookahead after the reply."""


def convertible_from(place: JsonPlace, text: Text) -> int:
    """The first byte that converting the unfinished value may change."""
    start = place.value_start
    if start is None:
        return len(text)
    in_string = place.cursor.state == State.IN_VALUE
    as_it_is = len(text) - start > MAX_VALUE or place.expectation.free_text
    return place.cursor.position if in_string and as_it_is else start


class ValueReader:
    """Its tokens are in the model's context, but not in the reply."""

    def __init__(
        self,
        place: JsonPlace,
        reply: ReplyView,
        earlier: tuple[int, Path] | None = None,
    ) -> None:
        """`earlier` is the start and the path of a number that the model goes on with after a comma."""
        self.place = place
        self.tokens: list[Token] = []
        self._can_write = reply.can_write
        self._vocabulary = reply.vocabulary
        self._written = text = reply.text
        self.start, self.path = earlier or (convertible_from(place, text), place.path)
        """Where the text that is read begins."""
        self._mid_string = place.value_start not in (None, self.start)
        self._expectation = place.rules.expectation.at(self.path)
        self._free = self._written[self.start :]
        self._value: FreeValue | None = None

    @property
    def is_empty(self) -> bool:
        """Whether the model had no value at all to give."""
        value = self._value
        return value is not None and value.finished and value.text in ("", "null", "None")

    @property
    def was_ending(self) -> bool:
        """Whether going on under the mask would add what the model never meant."""
        if self.place.cursor.state != State.IN_VALUE:
            return True
        written = read_string(
            self._written[self.start + (not self._mid_string) :].decode(errors="ignore"), '"', ended=True
        )
        return bool(written and self._value and self._value.finished and self._value.text == written.text)

    @property
    def override(self) -> Override:
        return Override(self.place.document_start, self.path, f"the model wrote {self._quoted()}")

    def _quoted(self) -> str:
        """The model's value, for a message."""
        if self._value is None:
            return self._free.decode(errors="replace").strip() or "nothing"
        text = self._value.text + "..." * (not self._value.finished)
        return json.dumps(text, ensure_ascii=False) if self._value.quoted else text or "nothing"

    def add(self, token: Token, *, last: bool) -> Rewrite | Literal[False] | None:
        """Return the text that says what the model meant, False if there is none, or None to read on."""
        self.tokens.append(token)
        ended = token.id in self._vocabulary.special_ids
        self._free += b"" if ended else self._vocabulary.tokens[token.id]
        free = self._free if self._mid_string else self._free.lstrip(BLANKS)
        gap = self._free[: len(self._free) - len(free)]
        if not (free or ended or self._mid_string):  # Only whitespace was refused.
            return Rewrite(self._written)
        if free[:1] in (b"{", b"[") and not self._mid_string:
            return self._first_writable(gap, [Conversion(chr(free[0]))], free[1:]) or False
        self._value = value = self._read(free, ended)
        if value and value.finished:
            return (
                self._first_writable(
                    gap, self._forms(value), value.rest.encode(errors="surrogateescape") or END * ended
                )
                or False
            )
        if value and value.quoted and b"\n" in free:
            # Escaping the line break would lead a model that copies a text to copy all the rest of it.
            return Rewrite(self._written)
        if value and value.quoted and (rewrite := self._as_begun(gap, value)):
            return rewrite
        return None if not last and self._promising(value) else False

    def _read(self, free: bytes, ended: bool) -> FreeValue | None:
        # Half a character at either end is kept as it is, and so written again as it was.
        text = free.decode(errors="surrogateescape")
        if self._mid_string:
            return read_string(text, '"', ended=ended)
        if text[:1] in ('"', "'"):
            return read_string(text[1:], text[0], ended=ended)
        container = self.place.container
        return read_bare(text, in_array=bool(container and not container.is_object), ended=ended)

    def _forms(self, value: FreeValue) -> Iterator[Conversion]:
        if self._mid_string:
            yield Conversion(json.dumps(value.text, ensure_ascii=False)[1:])
        elif value.text.isprintable() or value.quoted:
            for form in conversions(value, self._expectation.options):
                scalar = json.loads(form.json)
                whole_enough = not isinstance(scalar, float) or Decimal(form.json) == Decimal(repr(scalar))
                if whole_enough and not _broken(form.json) and self._expectation.accepts(scalar):
                    yield form

    def _as_begun(self, gap: bytes, value: FreeValue) -> Rewrite | None:
        """The string so far, if only its layout or an escape was refused."""
        begun = json.dumps(value.text, ensure_ascii=False)[self._mid_string : -1]
        rewrite = self._first_writable(gap, [Conversion(begun)], b"")
        return rewrite if rewrite and rewrite.text != self._written else None

    def _first_writable(self, gap: bytes, forms: Iterable[Conversion], rest: bytes) -> Rewrite | None:
        head, fresh = self._written[: self.start], self.start == len(self._written) and not self._mid_string
        span = self.start + len(gap), self.start + len(self._free) - len(rest.rstrip(END))
        for form in forms:
            data, override = form.json.encode(errors="surrogateescape"), None if form.exact else self.override
            ends = (b",", b"}", b"]") if data[-1:].isdigit() and self.place.container else (b"",)
            for text in (head + one + data for one in dict.fromkeys([gap, b"", b" "] if fresh else [b""])):
                for separator in self._separators(rest) if data not in b"{[" else ():
                    if self._can_write(text + separator, b""):
                        return Rewrite(text + separator, b"", override, self.tokens, *span)
                if any(self._can_write(text, end) for end in ends):
                    return Rewrite(text, rest, override, self.tokens, *span)
        return None

    def _separators(self, rest: bytes) -> tuple[bytes, ...]:
        """What may stand for the model's own way to end the value, with no item lost or added."""
        container, first = self.place.container, rest.lstrip(BLANKS)[:1]
        if container and first == b",":
            return (b",", b"}") if container.is_object else (b",",)
        return (closer(self.place),) if container and first and first in CLOSES else ()

    def _promising(self, value: FreeValue | None) -> bool:
        """Whether more tokens could still give something that the grammar takes."""
        if value is None or _broken(value.text):
            return len(self._free) - len(self._written[self.start :]) < _MAX_UNREAD
        short = not self._mid_string and len(self._free) < MAX_VALUE
        return short and may_convert(value.text, self._expectation)


def closer(place: JsonPlace) -> bytes:
    return b"}" if place.container and place.container.is_object else b"]"


def _broken(text: str) -> bool:
    """Whether it holds bytes that are not whole characters."""
    return any("\udc80" <= char <= "\udcff" for char in text)
