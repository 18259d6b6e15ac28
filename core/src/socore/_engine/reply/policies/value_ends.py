"""Ends a JSON value where the model meant to, in whichever way the grammar allows.

The likeliest allowed token may mean anything: after `12`, a refused comma would leave another digit.
"""

from collections.abc import Sequence
from typing import NamedTuple

from socore._constraints.decoding.bitmask import Mask
from socore._constraints.decoding.ending import shortest_ending
from socore._constraints.decoding.json_place import JsonPlace
from socore._constraints.decoding.scanner import BLANKS, State
from socore._engine.reply.actions import EXACT, Actions, Background, Change, Replace
from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.token_sets import beginning_with, closing_a_string, ending_a_number
from socore._engine.reply.view import ReplyView

END = b"\0"
"""Stands for an end token, or any other special one."""
CLOSES = b"}]`" + END
"""The ways in which a model ends a container. A code fence ends them all."""

_MAX_OVERRUN = 16
"""The tokens that a value may run on for, once the model has tried to end it, before it is closed."""
_MAX_CLOSING = 32
"""In bytes. A value that lacks more than this is left to the model."""


class _ValueEnd(NamedTuple):
    """The value at `start` is to end as soon as it can."""

    start: int
    close_at: int | None
    """The number of tokens at which the server closes it, unless that has been tried."""


class _Separator(NamedTuple):
    """The separator that is to follow the first `length` bytes."""

    length: int
    byte: int


class _TriedClosing(NamedTuple):
    """Closing the container after the member that ends at `end` has been tried."""

    end: int


def bytes_or_end(reply: ReplyView, token: int) -> bytes:
    return END if token in reply.vocabulary.special_ids else reply.vocabulary.tokens[token]


def closer(place: JsonPlace) -> bytes:
    return b"}" if place.container and place.container.is_object else b"]"


def is_ending(reply: ReplyView, place: JsonPlace) -> bool:
    end = reply.last_note(_ValueEnd)
    return end is not None and end.start == place.value_start


def end_value(reply: ReplyView, place: JsonPlace | None) -> None:
    """Have the unfinished value at `place` end as soon as it can."""
    if place and place.value_start is not None and not is_ending(reply, place):
        reply.note(_ValueEnd(place.value_start, len(reply.tokens) + _MAX_OVERRUN))


def end_like(reply: ReplyView, rest: bytes) -> Change:
    """End the last value as the model did with `rest`: with another member, or with its container's end."""
    place, first = reply.guide.json_place(), rest.lstrip(BLANKS)[:1]
    if place is None or place.cursor.state == State.IN_VALUE:
        return EXACT
    end_value(reply, place)
    if not place.container or not first:
        return EXACT
    if first in CLOSES:
        if _prefer(reply, closer(place)):
            return EXACT
        try_closing(reply, len(reply.guide.text) if place.value_start else place.location.previous_end)
        if _prefer(reply, b",") or place.cursor.state == State.FIRST_VALUE:
            return array_override(place, "The model had no more items.")
    elif place.cursor.state == State.COMMA or place.value_start is not None:
        goes_on = first == b"," or (first == b'"' and rest[:1] != first)
        if goes_on and not _prefer(reply, b",") and _prefer(reply, closer(place)):
            return array_override(place, "The model had more items than the schema allows.")
    return EXACT


def try_closing(reply: ReplyView, end: int) -> bool:
    """Note a try to close the container after the member that ends at `end`. False if it is not the first."""
    is_first = (end,) not in reply.notes(_TriedClosing)
    reply.note(_TriedClosing(end), reply.token_start(end))
    return is_first


def array_override(place: JsonPlace, reason: str) -> Change:
    """An object that is closed early or late keeps its values, but an array is itself changed."""
    is_array = place.container and not place.container.is_object
    return Override(place.document_start, place.path[:-1], reason) if is_array else EXACT


def _prefer(reply: ReplyView, separator: bytes) -> bool:
    """Have `separator` come next. False if the grammar does not allow that."""
    text = reply.text
    allowed = any(reply.guide.writable(text + gap + separator) for gap in (b"", b" ", b"\n"))
    if allowed:
        reply.note(_Separator(len(text), separator[0]))
    return allowed


class ValueEnds(Policy):
    def narrow(self, mask: Mask) -> Mask | None:
        reply, separator = self.reply, self.reply.last_note(_Separator)
        if separator and not reply.guide.text[separator.length :].strip():
            preferred = mask & beginning_with(reply.vocabulary, separator.byte)
        elif (place := reply.guide.json_place()) and is_ending(reply, place):
            in_string = place.cursor.state == State.IN_VALUE
            preferred = mask & (closing_a_string if in_string else ending_a_number)(reply.vocabulary)
        else:
            return None
        return preferred if preferred.any() else None

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        reply, end = self.reply, self.reply.last_note(_ValueEnd)
        place = reply.guide.json_place() if end and end.close_at == len(reply.tokens) else None
        if end and place and is_ending(reply, place):
            reply.note(end._replace(close_at=None))
            yield Background()
            # Whatever made the value run on has been recorded already.
            yield Replace(len(reply.tokens), reply.certain(self._shortest_closing(place)), EXACT)

    def _shortest_closing(self, place: JsonPlace) -> Sequence[int]:
        """The few tokens that close the unfinished value, if a few are enough."""
        reply, ahead = self.reply, b""
        ending = shortest_ending(reply.prepared, reply.guide.tokens, reply.capacity, reply.abandoned)
        for count, token in enumerate((ending or [])[: max(reply.capacity - len(reply.tokens) - 1, 0)], 1):
            ahead += reply.vocabulary.tokens[token]
            after = reply.guide.json_place(ahead)
            if len(ahead) > _MAX_CLOSING or not reply.limits.may_force(token):
                break
            if ending and not (after and after.value_start == place.value_start):
                return ending[:count]
        return ()
