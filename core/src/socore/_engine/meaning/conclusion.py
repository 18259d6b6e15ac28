"""The last changes to one JSON document of a reply, and what is reported of its values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from socore._constraints.decoding.checks.rules import Rules
from socore._constraints.decoding.json_place import Path
from socore._constraints.decoding.scanner import values
from socore._engine.meaning.confidence import leaf_confidence
from socore._engine.meaning.omission import Omissions
from socore._engine.meaning.overrides import Override, Overrides, refusal
from socore._engine.meaning.quoted import Quoted
from socore._engine.messages import Document, Job
from socore._engine.transcript import Transcript
from socore._plugins.vocabulary import Vocabulary


class Decided(NamedTuple):
    document: int
    path: Path
    shares: Mapping[str, float]
    """Each option's share of the probability, after any priors."""


class Conclusion:
    def __init__(self, job: Job, vocabulary: Vocabulary, transcript: Transcript, *, complete: bool) -> None:
        """Values are left out only from a `complete` reply."""
        self._job = job
        self._vocabulary = vocabulary
        self._transcript = transcript
        self._complete = complete
        self._text, self._tokens = bytes(transcript.text), list(transcript.tokens)

    def documents(
        self, overrides: Overrides, quoted: Mapping[int, Quoted], decided: Sequence[Decided]
    ) -> tuple[Document, ...]:
        documents: list[Document] = []
        starts = {one.document for one in overrides.recorded} | {one.document for one in decided}
        for start in sorted(
            {*overrides.documents, *starts}, reverse=True
        ):  # An edit moves all that follows it.
            own = [one for one in overrides.recorded if one.document == start]
            shares = {
                one.path: one.shares for one in decided if one.document == start and self._job.confidence
            }
            length = len(self._transcript.text)
            if rules := overrides.documents.get(start):
                document = self._json(start, rules, own, quoted.get(start, Quoted()), shares)
            else:
                document = Document(start, ("",) * bool(own), shares.get((), {}))
            shift = len(self._transcript.text) - length
            documents = [document, *(later._replace(start=later.start + shift) for later in documents)]
        return tuple(documents)

    def _json(
        self,
        start: int,
        rules: Rules,
        own: list[Override],
        quoted: Quoted,
        shares: Mapping[Path, Mapping[str, float]],
    ) -> Document:
        transcript, logprobs = self._transcript, self._job.sampling.logprobs
        for edit in quoted.edits:
            transcript.splice(edit, self._vocabulary, logprobs)
        paths = {one.path for one in own if self._complete and one.omit_from is not None} | quoted.left_out
        floor = transcript.offset(transcript.released)
        omissions = Omissions(bytes(transcript.text), start, paths, rules.original, floor)
        for edit in omissions.edits:
            transcript.splice(edit, self._vocabulary, logprobs)

        confidence = dict.fromkeys(omissions.moved_all(sorted(omissions.nulled, key=str)), 0.0)
        rated = leaf_confidence(self._tokens, self._vocabulary, start) if self._job.confidence else {}
        rated |= {path: 1.0 for path in rated if rules.expectation.at(path).is_constant}
        rated |= {path: max(each.values()) for path, each in shares.items() if path in rated}
        rated |= {one.path: 0.0 for one in own if one.filler and one.path in rated}
        return Document(
            start,
            self._overridden(
                [one for one in own if one.reported or not omissions.covers(one.path)], omissions
            ),
            omissions.remaining(rated) | confidence if self._job.confidence else {},
            omissions.remaining(shares),
            omissions.remaining(quoted.sources),
            omissions.moved_all(path for path in quoted.order if path in quoted.left_out),
        )

    def _overridden(self, listed: list[Override], omissions: Omissions) -> tuple[str, ...]:
        if not listed:
            return ()
        if self._job.on_override == "error":
            raise refusal(listed[0])
        written = {tuple(value.location.path()) for value in values(self._text, listed[0].document)}

        def standing(path: Path) -> Path:  # A container may have closed before the member in question.
            return standing(path[:-1]) if () in written and path not in written else path

        return omissions.moved_all(standing(one.path) for one in listed)
