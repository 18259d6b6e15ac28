"""Rolls back a text that the grammar allowed but the caller's own constraint does not."""

from socore._constraints.decoding.checks.fault import Fault
from socore._constraints.decoding.json_place import JsonPlace
from socore._constraints.decoding.scanner import BLANKS, State, leaves
from socore._engine.reply.actions import EXACT, Actions, Background, Change, Retreat
from socore._engine.reply.coercion.forms import is_copied
from socore._engine.reply.coercion.reader import Meant
from socore._engine.reply.coercion.rules import coerce
from socore._engine.reply.limits import no_token_allowed
from socore._engine.reply.overrides import Override
from socore._engine.reply.policies.policy import Policy, Sampled
from socore._engine.reply.view import ReplyView
from socore._errors import GenerationError

_DEAD_ENDS_PER_REPAIR = 8


class Repair(Policy):
    def __init__(self, reply: ReplyView, max_repairs: int) -> None:
        super().__init__(reply)
        self.count = 0
        self._max_repairs = max_repairs
        self._retreats = 0
        self._last_fault: Fault | None = None

    def on_token(self, before: JsonPlace | None) -> Actions[None]:
        if self.reply.guide.at_fault:
            yield Background()
            if fault := self.reply.guide.fault:
                yield from self._repair(fault)

    def on_finish(self) -> Actions[None]:
        if fault := self.reply.guide.finish():
            yield from self._repair(fault)

    def on_sample(self, sampled: Sampled) -> Actions[None]:
        """Back out of a place where exclusions have left no token."""
        if sampled.mask.any():
            return
        if self._last_fault is None:
            raise no_token_allowed()
        self.reply.guide.drop_replacements()
        yield from self._retreat(self._last_fault, len(self.reply.guide.text), EXACT)

    def hold(self) -> int:
        return self.reply.guide.settled

    def _repair(self, fault: Fault) -> Actions[None]:
        if self.count == self._max_repairs:
            raise self._give_up(fault)
        self.count, self._last_fault = self.count + 1, fault
        reply, guide, text = self.reply, self.reply.guide, self.reply.text
        place = guide.json_place_at(fault.start)
        inner = place or guide.json_place_at(fault.start + 1)
        path = place.path if place else ()
        if place and place.container and not _goes_on(place, text[fault.start : fault.start + 1]):
            path = path[:-1]
        reason = f"{fault.message[:1].upper()}{fault.message[1:]}."
        override: Override | None = Override(inner.document_start if inner else 0, path, reason)
        leaf = inner and next(
            (one for one in leaves(text, inner.document_start) if one.location.path() == [*path]), None
        )
        if (
            inner
            and leaf
            and text[leaf.start] not in b"{["
            and not reply.is_overridden(inner.document_start, path)
        ):
            meant = Meant.finished(reply, guide.json_place_at(leaf.start) or inner, leaf)
            if fault.keyword == "uniqueItems":
                # A repeat that the model copied is dropped, unless the next item takes its place.
                omit_from = meant.omit_from if is_copied(meant.value.text, reply.job.prompt_text) else None
                override = meant.override(reason)._replace(omit_from=omit_from, kept_if_copied=True)
            elif fault.keyword != "whitespace" and (override := (yield from coerce(meant, reason))) is None:
                return
        guide.apply_fault(fault)
        yield from self._retreat(
            fault, fault.start, override if override and fault.keyword != "whitespace" else EXACT
        )
        self.reply.note_document(inner)

    def _retreat(self, fault: Fault, length: int, change: Change) -> Actions[None]:
        self._retreats += 1
        stuck = self._retreats > (self.count + 1) * _DEAD_ENDS_PER_REPAIR
        if stuck or not (yield Retreat(length, change)):
            raise self._give_up(fault)

    def _give_up(self, fault: Fault) -> GenerationError:
        return GenerationError(
            f"The model's reply still broke `{fault.keyword}` at {fault.pointer or 'the root'} "
            f"after {self.count} repairs: {fault.message}",
            pointer=fault.pointer,
        )


def _goes_on(place: JsonPlace, following: bytes) -> bool:
    """Whether the byte that follows `place` belongs to the value there."""
    if place.cursor.state == State.IN_VALUE:
        return True
    return place.at_value and following not in (b",]}" + BLANKS if place.value_start else b"]")
