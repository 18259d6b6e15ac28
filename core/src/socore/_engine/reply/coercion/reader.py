"""Lets the model finish a refused value in the lookahead, and writes a form of it in its place."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence

from attrs import define, evolve, field

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.scanner import BLANKS, Lexeme, State, Text
from socore._engine.messages import Token
from socore._engine.reply.actions import EXACT, Actions, Change, Peek, Replace, Resample
from socore._engine.reply.coercion.free_value import FreeValue, read_bare, read_string
from socore._engine.reply.finalize.confidence import span_confidence
from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.value_ends import CLOSES, END, closer, end_like
from socore._engine.reply.view import ReplyView
from socore._plugins.runner import Pick

MAX_VALUE = 64
"""The bytes of the longest value that is converted. A date and time in words has fewer."""


def convertible_from(place: JsonPlace, text: Text) -> int:
    """The first byte that converting the unfinished value may change."""
    if (start := place.value_start) is None:
        return len(text)
    expectation = place.expectation
    as_it_is = len(text) - start > MAX_VALUE or (expectation.free_text and "number" not in expectation.kinds)
    return place.cursor.position if place.cursor.state == State.IN_VALUE and as_it_is else start


@define
class Meant:
    """A value as the model writes it, from the byte `start` of the reply on into the lookahead."""

    reply: ReplyView
    place: JsonPlace
    """A place in the value's container."""
    path: Path
    start: int
    mid_string: bool = False
    """Whether `start` is inside a string, whose beginning can no longer change."""
    omit_from: int | None = None
    """Where leaving the value out would begin, if that text is still held."""
    value: FreeValue = field(default=FreeValue("", False, False), init=False)
    _before: bytes = field(init=False)
    _free: bytes = field(init=False)
    _tokens: list[Token] = field(factory=list, init=False)
    _ended: bool = field(default=False, init=False)

    def __attrs_post_init__(self) -> None:
        self._before, self._free = self.reply.text[: self.start], self.reply.text[self.start :]

    @classmethod
    def at(cls, reply: ReplyView, place: JsonPlace) -> "Meant":
        """The value that is being written, or that comes next."""
        start = convertible_from(place, reply.guide.text)
        mid_string = place.value_start not in (None, start)
        return cls(
            reply, place, place.path, start, mid_string, None if mid_string else place.location.previous_end
        )

    @classmethod
    def finished(cls, reply: ReplyView, place: JsonPlace, leaf: Lexeme) -> "Meant":
        """A value that is whole in the text."""
        rest, written = reply.text[leaf.end :], reply.text[leaf.start : leaf.end].decode()
        is_last = len(rest.strip()) <= 1 and len(written) <= MAX_VALUE
        meant = cls(reply, place, tuple(leaf.location.path()), leaf.start)
        quoted = written.startswith('"')
        meant.omit_from = leaf.location.previous_end if is_last else None
        meant.value = FreeValue(
            json.loads(written) if quoted else written, quoted, True, rest.decode(errors="ignore")
        )
        return meant

    @property
    def expectation(self) -> Expectation:
        return self.place.rules.expectation.at(self.path)

    @property
    def body(self) -> bytes:
        """All that the model wrote from the value on."""
        return self._free if self.mid_string else self._free.lstrip(BLANKS)

    @property
    def whole_text(self) -> str:
        """The value's characters, with those of a long string that lie before `start`."""
        opened = self.place.value_start if self.mid_string else None
        earlier = "" if opened is None else json.loads(self._before[opened:].decode(errors="ignore") + '"')
        return earlier + self.value.text.encode(errors="ignore").decode()

    @property
    def is_broken(self) -> bool:
        """Whether the value holds bytes that are not whole characters."""
        return any("\udc80" <= character <= "\udcff" for character in self.value.text)

    @property
    def is_whole(self) -> bool:
        """Whether all of the value is known, and may still change."""
        return self.value.finished and not (self.mid_string or self.is_broken)

    @property
    def is_all_written(self) -> bool:
        """Whether the reply has all the characters of the string, so that any more would be the mask's."""
        written = self.reply.text[self.start + (not self.mid_string) :].decode(errors="ignore")
        as_written = FreeValue(self.value.text, quoted=True, finished=True)
        return self.value.finished and read_string(written, '"', ended=True) == as_written

    def override(self, reason: str) -> Override:
        text = self.whole_text + "..." * (not self.value.finished)
        return Override(self.place.document_start, self.path, reason, text or '""' * self.value.quoted)

    def read(self, token: Token) -> bool:
        """Take the next token. False if the last characters need more text before they can be read."""
        self._tokens.append(token)
        self._ended = ended = token.id in self.reply.vocabulary.special_ids
        self._free += b"" if ended else self.reply.vocabulary.tokens[token.id]
        # Half a character at either end is kept as it is, and so written again as it was.
        text, container = self.body.decode(errors="surrogateescape"), self.place.container
        if self.mid_string or text[:1] in ('"', "'"):
            quote, inside = ('"', text) if self.mid_string else (text[0], text[1:])
            value = read_string(inside, quote, ended=ended)
        else:
            value = read_bare(text, in_array=bool(container and not container.is_object), ended=ended)
        self.value = value or self.value
        return value is not None

    def peek(self) -> Actions[Token | None]:
        """Let the model write one more token, unless the value has gone on for too long."""
        length = sum(len(self.reply.vocabulary.tokens[token.id]) for token in self._tokens)
        if self._ended or length > MAX_VALUE or self.reply.room < 1:
            return None
        token: Token = yield Peek(self._tokens[-1])
        return token

    def text_with(self, form: str) -> tuple[bytes, bytes] | None:
        """The reply with `form` as the value, and what the model wrote beyond that. None if it cannot be."""
        reply, data = self.reply, form.encode(errors="surrogateescape")
        rest = self.value.rest.encode(errors="surrogateescape") or END * self._ended
        ends = (b",", b"}", b"]") if data[-1:].isdigit() and self.place.container else (b"",)
        gap = self._free[: len(self._free) - len(self.body)]
        for text in (self._before + each + data for each in dict.fromkeys([gap, b"", b" "])):
            for separator in self._separators(rest) if self.value.finished else ():
                if reply.can_write(text + separator):
                    return text + separator, b""
            if any(reply.can_write(text, end) for end in ends):
                return text, rest
            if self.mid_string:
                break
        return None

    def write(self, forms: Iterable[tuple[str, Change]]) -> Actions[bool]:
        """Write the first form that the grammar takes, and end it as the model did. False if none."""
        reply = self.reply
        for form, change in forms:
            if (found := self.text_with(form)) is None:
                continue
            length = len(self.value.rest.encode(errors="surrogateescape"))
            span = self.start + len(self._free) - len(self.body), self.start + len(self._free) - length
            if (yield with_confidence(reply, reply.rewrite(found[0], change), self._tokens, *span)):
                yield Resample(end_like(reply, found[1]))
            return True
        return False

    def _separators(self, rest: bytes) -> Iterator[bytes]:
        """What may stand for the model's own way to end the value, with no item lost or added."""
        container, first = self.place.container, rest.lstrip(BLANKS)[:1]
        if container and first == b",":
            yield from (b",", b"}") if container.is_object else (b",",)
        elif container and first and first in CLOSES:
            yield closer(self.place)


def with_confidence(
    reply: ReplyView, action: Replace, lookahead: Sequence[Token], start: int, end: int
) -> Replace:
    """Give the new tokens the model's confidence in the span that it wrote, `lookahead` included."""
    if not action.tokens:
        return action
    own, base = [*reply.tokens[action.kept :], *lookahead], reply.guide.offsets[action.kept]
    support = (
        span_confidence(own, reply.vocabulary, start - base, end - base) if action.change is EXACT else 0
    )
    *others, last = action.tokens
    rated = evolve(last, unmasked=Pick(last.id, math.log(support or math.ulp(0))))
    return action._replace(tokens=[*others, rated])
