"""Holds back the text that leaving a value out may change once the reply is finished."""

from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.policy import Policy


class Omission(Policy):
    def hold(self) -> int | None:
        holds = [one.omit_from for one in self.reply.notes(Override) if one.omit_from is not None]
        if self.reply.job.on_override == "omit" and (place := self.reply.guide.json_place()):
            holds.append(place.document_start)
        return min(holds, default=None)
