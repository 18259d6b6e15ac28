"""Where a number or any string will do, as for Pydantic's `Decimal`, an amount becomes a number."""

from socore._constraints.decoding.json_place import JsonPlace
from socore._constraints.decoding.scanner import NUMBER
from socore._engine.reply.actions import Actions
from socore._engine.reply.coercion.forms import readings_of
from socore._engine.reply.coercion.reader import MAX_VALUE, Meant
from socore._engine.reply.coercion.rules import write_reading
from socore._engine.reply.policies.policy import Policy
from socore._engine.reply.policies.scalars import is_observed


class Amounts(Policy):
    """`Scalars` holds the value back from a stream until it is finished."""

    def on_token(self, before: JsonPlace | None) -> Actions[None]:
        reply = self.reply
        if not (before and before.at_value and before.expectation.free_text):
            return
        if "number" not in before.expectation.kinds or before.expectation.quote:
            return
        for leaf in reply.finished_since(before)[:1] if is_observed(reply, before) else ():
            meant = Meant.finished(reply, before, leaf)
            text = meant.value.text.encode()
            if meant.value.quoted and leaf.end - leaf.start <= MAX_VALUE and not NUMBER.fullmatch(text):
                readings = readings_of(meant.value, meant.expectation, reply.job.prompt_text)
                yield from write_reading(meant, [each for each in readings if not each.guess])
