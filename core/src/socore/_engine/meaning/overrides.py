"""The record of the values in one reply that are not the model's own, and what `on_override` does to them."""

from typing import NamedTuple

from socore._constraints.decoding.checks.rules import Rules
from socore._constraints.decoding.guide import Guide
from socore._constraints.decoding.inspector import Fault
from socore._constraints.decoding.json_place import JsonPlace, Path
from socore._constraints.decoding.repair.variants import shared_length
from socore._constraints.decoding.scanner import BLANKS, State, leaves, values
from socore._engine.messages import Job
from socore._errors import GenerationError
from socore._plugins.pointer import as_pointer

_OUT_OF_TOKENS = "`max_tokens` was reached, and `finish_within_budget` wrote the ending"


class Override(NamedTuple):
    document: int
    """Where its JSON document starts. A reply that is not JSON is one document, with only a root."""
    path: Path
    reason: str
    """For the error message."""
    omit_from: int | None = None
    """For a value that is to be left out if the schema allows, the first byte that this may change."""
    reported: bool = True
    """False for a value that is no override once it is left out."""
    filler: bool = False
    """The model had no say in it, so its confidence is 0."""


class Overrides:
    def __init__(self, job: Job, guide: Guide) -> None:
        self._job = job
        self._guide = guide
        self._recorded: list[tuple[int, Override]] = []  # each with the length of the text at the time
        self.documents: dict[int, Rules] = {0: guide.root_rules} if guide.root_rules else {}
        """By where each starts."""

    @property
    def recorded(self) -> list[Override]:
        return [one for _, one in self._recorded]

    def note_document(self) -> None:
        """Learn of the document that the text is in."""
        if not self._guide.root_rules and (place := self._guide.json_place()):
            self.documents[place.document_start] = place.rules

    def has(self, document: int, path: Path) -> bool:
        return any((one.document, one.path) == (document, path) for _, one in self._recorded)

    def record(self, override: Override) -> None:
        if self._job.on_override == "error" and override.reported:
            raise refusal(override)
        if self._job.on_override == "omit":
            override = override._replace(omit_from=override.document)
        self._recorded.append((len(self._guide.text), override))

    def record_repair(self, fault: Fault, text: bytes) -> None:
        """Record the value that `fault` was found in, once `text` has been rolled back."""
        kept = len(self._guide.text)
        place = self._guide.json_place(text[kept : fault.start])
        inner = place or self._guide.json_place(text[kept : fault.start + 1])
        path = place.path if place else ()
        if place and place.container and not _goes_on(place, text[fault.start : fault.start + 1]):
            path = path[:-1]
        if inner:
            self.documents[inner.document_start] = inner.rules
        self.record(Override(inner.document_start if inner else 0, path, fault.message))

    def record_ending(self, own: bytes) -> None:
        """Record where the text, as `finish_within_budget` has ended it, is not the model's `own`."""
        text = bytes(self._guide.text)
        same = shared_length(own, text)
        if not self.documents:
            self.record(Override(0, (), _OUT_OF_TOKENS))
        for start, rules in self.documents.items():
            finished = {(one.start, one.end) for one in values(own, start) if one.end <= same}
            final = {one.start for one in leaves(text, start)}
            for one in values(text, start):
                path, is_leaf = tuple(one.location.path()), one.start in final
                changed = (one.start, one.end) not in finished and (is_leaf or text[one.start] == ord("["))
                if changed and not rules.expectation.at(path).is_constant:
                    self.record(Override(start, path, _OUT_OF_TOKENS, filler=is_leaf))
            for one in leaves(own, start):
                if one.end > same:
                    self.record(Override(start, tuple(one.location.path()), _OUT_OF_TOKENS))

    def rewind(self) -> None:
        """Forget what was recorded beyond the end of the text."""
        length = len(self._guide.text)
        self._recorded = [(at, one) for at, one in self._recorded if at <= length]
        if not self._guide.root_rules:
            self.documents = {start: rules for start, rules in self.documents.items() if start < length}

    def held(self, place: JsonPlace | None) -> int:
        """The first byte that leaving a value out may change."""
        omitting = place is not None and self._job.on_override == "omit"
        end = place.document_start if place and omitting else len(self._guide.text)
        return min([end, *(one.omit_from for _, one in self._recorded if one.omit_from is not None)])


def _goes_on(place: JsonPlace, following: bytes) -> bool:
    """Whether the byte that follows `place` belongs to the value there."""
    if place.cursor.state == State.IN_VALUE:
        return True
    return place.at_value and following not in (b",]}" + BLANKS if place.value_start else b"]")


def refusal(override: Override) -> GenerationError:
    pointer = as_pointer(override.path)
    subject = f"the value at {pointer}" if pointer else "the answer"
    return GenerationError(
        f'The constraint would change {subject}, and `on_override` is "error": {override.reason}.',
        pointer=pointer,
        code="overridden",
    )
