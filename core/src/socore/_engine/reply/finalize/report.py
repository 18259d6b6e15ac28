"""The last edits to each document of a finished reply, and what is reported of its values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from socore._constraints.decoding.checks.rules import Rules
from socore._constraints.decoding.json_place import Path
from socore._constraints.decoding.repair.edits import Edit, edited
from socore._constraints.decoding.scanner import values
from socore._engine.messages import DocumentReport
from socore._engine.reply.finalize.confidence import leaf_confidence
from socore._engine.reply.finalize.omission import Omissions
from socore._engine.reply.finalize.quotes import Quoted, SettledQuotes, no_quote, settle_all
from socore._engine.reply.overrides import Override, refusal
from socore._engine.reply.view import ReplyView


class Decision(NamedTuple):
    document: int
    path: Path
    shares: Mapping[str, float]
    """Each option's share of the probability, after any priors."""


def finalize(
    reply: ReplyView, *, complete: bool, steered: bool
) -> tuple[list[Edit], tuple[DocumentReport, ...]]:
    """Return the edits, to be made in turn, and the reports. Only a `complete` reply is edited."""
    job, documents, text = reply.job, reply.documents, reply.text
    overrides, decisions = reply.notes(Override), reply.notes(Decision)
    quoted: Mapping[int, Quoted] = {}
    if job.source and complete:
        quoted = (reply.last_note(SettledQuotes) or settle_all(reply, job.source)).documents
    for value in (value for each in quoted.values() for value in each.unsettled if not steered):
        raise no_quote(tuple(value.location.path()))
    edits: list[Edit] = []
    reports: list[DocumentReport] = []
    starts = {*documents, *(one.document for one in overrides), *(one.document for one in decisions)}
    for start in sorted(starts, reverse=True):  # An edit moves all that follows it.
        own = [one for one in overrides if one.document == start]
        shares = {one.path: one.shares for one in decisions if one.document == start and job.confidence}
        if rules := documents.get(start):
            quotes = quoted.get(start, Quoted())
            more, report = _finalize_json(reply, text, start, rules, own, quotes, shares, complete)
        else:
            more, report = [], DocumentReport(start, ("",) * bool(own), shares.get((), {}))
        before, text = len(text), edited(text, more)
        reports = [report, *(later._replace(start=later.start + len(text) - before) for later in reports)]
        edits += more
    return edits, tuple(reports)


def _finalize_json(
    reply: ReplyView,
    text: bytes,
    start: int,
    rules: Rules,
    own: Sequence[Override],
    quoted: Quoted,
    shares: Mapping[Path, Mapping[str, float]],
    complete: bool,
) -> tuple[list[Edit], DocumentReport]:
    paths = {one.path for one in own if complete and one.omit_from is not None} | quoted.left_out
    omissions = Omissions(edited(text, quoted.edits), start, paths, rules.original, reply.released)
    listed = [one for one in own if one.reported or not omissions.covers(one.path)]
    if listed and reply.job.on_override == "error":
        raise refusal(listed[0])
    written = {tuple(value.location.path()) for value in values(text, start)} if listed else set()

    def standing(path: Path) -> Path:  # A container may have closed before the member in question.
        return standing(path[:-1]) if () in written and path not in written else path

    confidence: dict[str, float] = {}
    if reply.job.confidence:
        rated = leaf_confidence(reply.tokens, reply.vocabulary, start)
        rated |= {path: 1.0 for path in rated if rules.expectation.at(path).is_constant}
        rated |= {path: max(each.values()) for path, each in shares.items() if path in rated}
        rated |= {one.path: 0.0 for one in own if one.filler and one.path in rated}
        nulled = omissions.moved_all(sorted(omissions.nulled, key=str))
        confidence = omissions.remaining(rated) | dict.fromkeys(nulled, 0.0)
    return [*quoted.edits, *omissions.edits], DocumentReport(
        start,
        omissions.moved_all(standing(one.path) for one in listed),
        confidence,
        omissions.remaining(shares),
        omissions.remaining(quoted.sources),
        omissions.moved_all(path for path in quoted.order if path in quoted.left_out),
    )
