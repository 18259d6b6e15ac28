"""Goes on with an object or an array, or closes it, as the model meant to with a token that was refused."""

from socore._constraints.decoding.scanner import BLANKS, State
from socore._engine.reply.actions import EXACT, Actions, Resample
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.policies.value_ends import (
    CLOSES,
    array_override,
    bytes_or_end,
    closer,
    end_like,
    try_closing,
)


class Containers(Policy):
    def on_sample(self, sampled: Sampled) -> Actions[None]:
        reply, token = self.reply, sampled.token.id
        place = reply.guide.json_place() if sampled.refused else None
        if place is None or place.container is None or place.value_start is not None:
            return
        data = bytes_or_end(reply, token)
        state, first, end = place.cursor.state, data.lstrip(BLANKS)[:1], place.location.previous_end
        closes = bool(first) and first in CLOSES
        if state == State.COMMA or (closes and state in (State.FIRST_KEY, State.FIRST_VALUE)):
            yield Resample(end_like(reply, data))
        elif closes and state != State.IN_KEY and place.location.key is None and try_closing(reply, end):
            if reply.can_write(closed := reply.text[:end] + closer(place)):  # with no comma before it
                yield reply.rewrite(closed, EXACT)
            else:
                yield Resample(array_override(place, "The model had no more items."))
