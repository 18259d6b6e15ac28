"""The last edits to each document of a finished reply, and what is reported of its values."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from socore._constraints.decoding.checks.rules import Rules
from socore._constraints.decoding.json_place import Path
from socore._constraints.decoding.repair.edits import Edit, edited
from socore._constraints.decoding.scanner import values
from socore._engine.messages import DocumentReport
from socore._engine.reply.coercion.forms import is_copied
from socore._engine.reply.finalize.confidence import leaf_confidence
from socore._engine.reply.finalize.omission import Omissions
from socore._engine.reply.finalize.quotes import Quoted, SettledQuotes, no_quote, settle_all
from socore._engine.reply.overrides import Override, is_refused, refusal
from socore._engine.reply.view import ReplyView

_KEY = re.compile(r'"[^"]*"\s*:')
_WORD = re.compile(r"[-+]?[\w.]+")


class Decision(NamedTuple):
    document: int
    path: Path
    shares: Mapping[str, float]
    """Each option's share of the probability, after any priors."""


def finalize(
    reply: ReplyView, *, complete: bool, steered: bool
) -> tuple[list[Edit], tuple[DocumentReport, ...]]:
    """Return the edits, to be made in turn, and the reports."""
    job, documents, text = reply.job, reply.documents, reply.text
    overrides, decisions = reply.notes(Override), reply.notes(Decision)
    quoted: Mapping[int, Quoted] = {}
    if job.source:
        quoted = (
            reply.last_note(SettledQuotes) or settle_all(reply, job.source, complete=complete)
        ).documents
    for value in (value for each in quoted.values() for value in each.unsettled if not steered):
        raise no_quote(tuple(value.location.path()))
    edits: list[Edit] = []
    reports: list[DocumentReport] = []
    starts = {*documents, *(one.document for one in overrides), *(one.document for one in decisions)}
    for start in sorted(starts, reverse=True):  # An edit moves all that follows it.
        own = [one for one in overrides if one.document == start]
        shares = {one.path: one.shares for one in decisions if one.document == start and job.confidence}
        if rules := documents.get(start):
            document = _JsonDocument(reply, start, rules, own, quoted.get(start, Quoted()), complete)
            more, report = document.omissions.edits, document.report(shares, steered)
        else:
            details = {"": _details(own[0])} if own else {}
            more, report = [], DocumentReport(start, tuple(details), details, shares.get((), {}))
        before, text = len(text), edited(text, more)
        reports = [report, *(later._replace(start=later.start + len(text) - before) for later in reports)]
        edits += more
    return edits, tuple(reports)


class _JsonDocument:
    def __init__(
        self,
        reply: ReplyView,
        start: int,
        rules: Rules,
        overrides: Sequence[Override],
        quoted: Quoted,
        complete: bool,
    ) -> None:
        self._reply, self._start, self._rules, self._quoted = reply, start, rules, quoted
        text = reply.text
        found = values(text, start) if overrides else ()
        self._written = {
            tuple(value.location.path()): text[value.start : value.end].decode() for value in found
        }
        self._overrides = [one for one in overrides if not self._kept_content(one)]
        paths = {one.path for one in self._overrides if self._is_to_go(one)} | set(quoted.left_out)
        self.omissions = Omissions(text, start, paths, rules.original if complete else None, reply.released)

    def report(self, shares: Mapping[Path, Mapping[str, float]], steered: bool) -> DocumentReport:
        job, omissions, quoted = self._reply.job, self.omissions, self._quoted
        for one in self._overrides:
            if is_refused(
                one, job.on_override, omitted=omissions.covers(one.path) or one.path not in self._written
            ):
                raise refusal(one)
        changed = [one for one in self._overrides if not (omissions.covers(one.path) and self._is_moot(one))]
        # `omit` and a forced ending list what they dropped, too.
        lists_absent = steered or job.on_override == "omit"
        absent = [one.path for one in changed if omissions.covers(one.path) and not lists_absent]
        listed = omissions.moved_all(self._standing(one.path) for one in changed if one.path not in absent)
        details = {
            omissions.moved_all([self._standing(one.path)])[0]: _details(one) for one in reversed(changed)
        }
        return DocumentReport(
            self._start,
            listed,
            details,
            self._confidence(shares, changed) if job.confidence else {},
            omissions.remaining(shares),
            omissions.remaining(quoted.sources),
            omissions.moved_all([*quoted.left_out, *absent]),
        )

    def _confidence(
        self, shares: Mapping[Path, Mapping[str, float]], changed: Sequence[Override]
    ) -> dict[str, float]:
        rated = leaf_confidence(self._reply.tokens, self._reply.vocabulary, self._start)
        rated |= {path: 1.0 for path in rated if self._rules.expectation.at(path).is_constant}
        rated |= {path: max(each.values()) for path, each in shares.items() if path in rated}
        rated |= {one.path: 0.0 for one in changed if one.path in rated}
        nulled = self.omissions.moved_all(sorted(self.omissions.nulled, key=str))
        return self.omissions.remaining(rated) | dict.fromkeys(nulled, 0.0)

    def _kept_content(self, override: Override) -> bool:
        final = self._written.get(override.path, "")
        return override.may_be_same and _words(final) == (_words(override.model_text) or None)

    def _is_moot(self, override: Override) -> bool:
        """Whether there is nothing to report once the value is gone: it was empty, or is just no quote."""
        is_no_quote = override.omit_from is None and override.path in self._quoted.left_out
        return override.exact_if_omitted or is_no_quote

    def _is_to_go(self, override: Override) -> bool:
        final = self._written.get(override.path)
        if override.omit_from is None or final is None:
            return False
        return not (
            override.kept_if_copied and is_copied(str(json.loads(final)), self._reply.job.prompt_text)
        )

    def _standing(self, path: Path) -> Path:
        """A container may have closed before the member in question."""
        return self._standing(path[:-1]) if () in self._written and path not in self._written else path


def _words(value: str) -> list[str]:
    return _WORD.findall(_KEY.sub("", value))


def _details(override: Override) -> dict[str, str]:
    return {"reason": override.reason, "model_text": override.model_text}
