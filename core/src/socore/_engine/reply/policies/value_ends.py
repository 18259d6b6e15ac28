"""Ends a JSON value where the model meant to, in whichever way the grammar allows.

The likeliest allowed token may mean anything: after `12`, a refused comma would leave another digit.
"""

from collections.abc import Sequence
from typing import NamedTuple

from socore._constraints.decoding.bitmask import Mask
from socore._constraints.decoding.ending import shortest_ending
from socore._constraints.decoding.json_place import JsonPlace
from socore._constraints.decoding.scanner import State
from socore._engine.reply.actions import EXACT, Actions, Background, Replace
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.token_sets import beginning_with, closing_a_string, ending_a_number
from socore._engine.reply.view import ReplyView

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


def is_ending(reply: ReplyView, place: JsonPlace) -> bool:
    end = reply.last_note(_ValueEnd)
    return end is not None and end.start == place.value_start


def end_value(reply: ReplyView, place: JsonPlace | None) -> None:
    """Have the unfinished value at `place` end as soon as it can."""
    if place and place.value_start is not None and not is_ending(reply, place):
        reply.note(_ValueEnd(place.value_start, len(reply.tokens) + _MAX_OVERRUN))


def prefer_separator(reply: ReplyView, separator: bytes) -> bool:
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
        ending = shortest_ending(
            reply.prepared, reply.vocabulary, reply.guide.tokens, reply.capacity, reply.abandoned
        )
        for count, token in enumerate((ending or [])[: max(reply.room, 0)], 1):
            ahead += reply.vocabulary.tokens[token]
            after = reply.guide.json_place(ahead)
            if len(ahead) > _MAX_CLOSING or not reply.limits.may_force(token):
                break
            if ending and not (after and after.value_start == place.value_start):
                return ending[:count]
        return ()
