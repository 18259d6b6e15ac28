"""Settles the quotes of a finished JSON document: their places, and which are left out."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from attrs import field, frozen

from socore._constraints.analysis.schema import Expectation
from socore._constraints.decoding.checks.rules import Rules
from socore._constraints.decoding.checks.spans import kind_of
from socore._constraints.decoding.json_place import Path
from socore._constraints.decoding.quotes.claims import Claim, place
from socore._constraints.decoding.quotes.matching import match, value_at
from socore._constraints.decoding.quotes.source import Source
from socore._constraints.decoding.scanner import Lexeme, Text, leaves
from socore._engine.reply.coercion.forms import json_number
from socore._engine.reply.finalize.confidence import span_confidence
from socore._engine.reply.finalize.omission import Omissions, may_be_absent
from socore._engine.reply.overrides import Override
from socore._engine.reply.view import ReplyView
from socore._errors import GenerationError
from socore._plugins.pointer import as_pointer


class Staying(NamedTuple):
    """A finished quote that keeps its words, whatever follows."""

    document: int
    claim: Claim


@frozen
class Quoted:
    left_out: Sequence[Path] = ()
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
    return "null" in root.at(path).kinds or may_be_absent(path, root)


def claim_of(
    reply: ReplyView, value: Lexeme, root: Expectation, source: Source, *, exact: bool = True
) -> Claim:
    """Unless it is `exact`, a string also claims the places that spell it in another way."""
    path, written = tuple(value.location.path()), reply.guide.text[value.start : value.end].decode()
    said, expectation = (
        json.loads(written) if written.startswith('"') else json_number(written),
        root.at(path),
    )
    spans, strength = [] if said is None else match(said, source, expectation), math.inf
    if exact and isinstance(said, str):
        spans = [span for span in spans if value_at(span, said, source, expectation) == said]
    if spans and may_leave_out(path, root):
        strength = math.log(span_confidence(reply.tokens, reply.vocabulary, value.start, value.end) or 1e-300)
    return Claim(path, str(said), spans, strength, expectation.shares_words)


def no_quote(path: Path, bound: str | None = None) -> GenerationError:
    pointer = as_pointer(path)
    subject = f"the value at {pointer}" if pointer else "the reply"
    message = f"The source has no quote that the schema accepts for {subject}, which cannot be left out."
    return GenerationError(f"{message} {bound}" if bound else message, pointer=pointer, code="no_quote")


def settle_all(reply: ReplyView, source: Source, *, complete: bool = True) -> SettledQuotes:
    quoting = ((start, rules) for start, rules in reply.documents.items() if rules.expectation.has_quotes)
    return SettledQuotes({start: _settle(reply, start, rules, source, complete) for start, rules in quoting})


def _settle(reply: ReplyView, start: int, rules: Rules, source: Source, complete: bool) -> Quoted:
    text, root = reply.text, rules.expectation
    # These are left out if they can be, whatever they say.
    dropped = {
        one.path for one in reply.notes(Override) if one.omit_from is not None and one.document == start
    }
    staying = {tuple(claim.path): claim for document, claim in reply.notes(Staying) if document == start}
    found = {tuple(one.location.path()): one for one in leaves(text, start) if must_quote(one, text, root)}
    claims = {path: staying.get(path) or claim_of(reply, one, root, source) for path, one in found.items()}
    competing = [claim for path, claim in claims.items() if claim.spans and path not in dropped]
    placed = dict(zip((tuple(claim.path) for claim in competing), place(competing, source), strict=True))
    spans = {path: claim.spans[0] for path, claim in claims.items() if claim.spans}
    spans |= {path: one.span for path, one in placed.items()}
    # The caller's prefill is not the model's to answer for.
    own = [path for path, one in found.items() if one.end > reply.prefill and path not in staying]
    spare = [path for path in own if path not in placed or placed[path].shared]
    if not complete:
        return Quoted(left_out=spare)
    omissions = Omissions(text, start, {*spare, *dropped}, rules.original, reply.released)
    left_out = list(filter(omissions.covers, spare))
    return Quoted(
        left_out=left_out,
        sources={path: source.locate(span) for path, span in spans.items()},
        unsettled=[found[path] for path in own if path not in spans and path not in left_out],
    )
