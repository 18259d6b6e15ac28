"""Settles the quotes of a finished JSON document: their places, their letters, and which are left out."""

import json
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal

from attrs import field, frozen

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.checks.rules import Rules
from socore._constraints.decoding.checks.spans import as_json, kind_of, outline
from socore._constraints.decoding.json_place import Path
from socore._constraints.decoding.quotes.claims import Claim, place
from socore._constraints.decoding.quotes.matching import match
from socore._constraints.decoding.quotes.source import Source
from socore._constraints.decoding.repair.edits import Edit, edited
from socore._constraints.decoding.scanner import Lexeme, Text, leaves
from socore._engine.reply.finalize.confidence import span_confidence
from socore._engine.reply.finalize.omission import Omissions
from socore._engine.reply.overrides import Override
from socore._engine.reply.view import ReplyView
from socore._errors import GenerationError
from socore._plugins.pointer import as_pointer


@frozen
class Quoted:
    order: Sequence[Path] = ()
    """The paths of all values that had to be quotes."""
    edits: Sequence[Edit] = ()
    """They give strings the source's own letters, and are to be made in turn."""
    left_out: frozenset[Path] = frozenset()
    sources: Mapping[Path, Mapping[str, int | None]] = field(factory=dict)
    unsettled: Sequence[Lexeme] = ()
    """The values that are no quotes and cannot be left out."""


@frozen
class SettledQuotes:
    documents: Mapping[int, Quoted]
    """For each document that has quotes, by its start."""


def must_quote(value: Lexeme, text: Text, root: Expectation) -> bool:
    return root.at(value.location.path()).quote and kind_of(text[value.start]) in ("string", "number")


def may_leave_out(path: Path, root: Expectation) -> bool:
    """Go by the value's own place. Whether its container can spare it is known only at the end."""
    if "null" in root.at(path).kinds:
        return True
    return bool(path) and (isinstance(path[-1], int) or not root.at(path[:-1]).required(path[-1]))


def claim_of(value: Lexeme, text: Text, root: Expectation, source: Source, strength: float = 0.0) -> Claim:
    """A value that has to stay claims just its very letters if it can, so that a stream need not wait."""
    path, written = tuple(value.location.path()), bytes(text[value.start : value.end]).decode()
    said = json.loads(written) if written.startswith('"') else Decimal(written)
    spans, stays = match(said, source, root.at(path)), not may_leave_out(path, root)
    if stays and isinstance(said, str):
        spans = [span for span in spans if source[span] == said] or spans
    return Claim(path, str(said), spans, math.inf if stays else strength, root.at(path).shares_words)


def no_quote(path: Path) -> GenerationError:
    pointer = as_pointer(path)
    subject = f"the value at {pointer}" if pointer else "the reply"
    return GenerationError(
        f"The source has no quote that the schema accepts for {subject}, which cannot be left out.",
        pointer=pointer,
        code="no_quote",
    )


def settle_all(reply: ReplyView, source: Source) -> SettledQuotes:
    quoting = ((start, rules) for start, rules in reply.documents.items() if rules.expectation.has_quotes)
    return SettledQuotes({start: _settle(reply, start, rules, source) for start, rules in quoting})


def _settle(reply: ReplyView, start: int, rules: Rules, source: Source) -> Quoted:
    text, root, floor = reply.text, rules.expectation, reply.released
    # These are left out if they can be, whatever they say.
    dropped = {
        one.path for one in reply.notes(Override) if one.omit_from is not None and one.document == start
    }

    def strength(value: Lexeme) -> float:
        return math.log(span_confidence(reply.tokens, reply.vocabulary, value.start, value.end) or 1e-300)

    found = {tuple(one.location.path()): one for one in leaves(text, start) if must_quote(one, text, root)}
    claims = {path: claim_of(one, text, root, source, strength(one)) for path, one in found.items()}
    competing = [claim for path, claim in claims.items() if claim.spans and path not in dropped]
    placed = dict(zip((tuple(claim.path) for claim in competing), place(competing, source), strict=True))
    spans = {path: claim.spans[0] for path, claim in claims.items() if claim.spans}
    spans |= {path: one.span for path, one in placed.items()}
    spare = {path for path in found if path not in placed or placed[path].shared}

    edits = {
        path: Edit(one.start, one.end, as_json(source[spans[path]]))
        for path, one in reversed(found.items())
        if path in spans and text[one.start] == ord('"') and source[spans[path]] != claims[path].written
    }
    if edits and not _is_valid(edited(text, edits.values()), start, rules):  # as when two items become one
        kept: dict[Path, Edit] = {}
        for path, edit in edits.items():
            if _is_valid(edited(text, [*kept.values(), edit]), start, rules):
                kept[path] = edit
            else:
                del spans[path]
                spare.add(path)
        edits = kept
    omissions = Omissions(edited(text, edits.values()), start, {*spare, *dropped}, rules.original, floor)
    left_out = frozenset(filter(omissions.covers, spare))
    return Quoted(
        order=list(found),
        edits=list(edits.values()),
        left_out=left_out,
        sources={path: source.locate(span) for path, span in spans.items()},
        unsettled=[one for path, one in found.items() if path not in spans and path not in left_out],
    )


def _is_valid(text: bytes, start: int, rules: Rules) -> bool:
    return rules.original.accepts_text("", text[start : outline(text, start, len(text)).end])
