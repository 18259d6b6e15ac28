"""Asking about one text: whole if it fits, or else in parts whose answers are sifted and merged."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from copy import copy
from itertools import chain, compress, starmap
from typing import TypeAlias

from attrs import evolve

from socore import ConfigError
from socore_extract.client import TooLongError
from socore_extract.doubts import Doubt
from socore_extract.evidence import Copies
from socore_extract.files import RowError
from socore_extract.parts import excerpt, for_a_part, list_keys, only, shift_sources, surroundings
from socore_extract.rows import Tables
from socore_extract.schema import Schema
from socore_extract.settings import Settings
from socore_extract.sieve import Answer, Sieve
from socore_extract.splitting import Span, halves, records, sections
from socore_extract.values import Value, merge

Ask: TypeAlias = Callable[[str, Schema, bool], Awaitable[Value]]
"""From a text, a schema, and whether the answer is to be merged with others."""

_CHARACTERS_PER_TOKEN = 8
"""More than real text has, so a part with more than this for each token of the context is split unasked."""
_SMALLEST_PART = 64


class CutShortError(RowError):
    """The reply ran out of tokens."""


class NoRoomError(ConfigError):
    """Not even a few words fit beside the schema."""


class TextExtractor:
    def __init__(
        self, text: str, copies: Copies, settings: Settings, ask: Ask, context: int, max_tokens: int
    ) -> None:
        self._text, self._copies, self._settings, self._ask = text, copies, settings, ask
        self._max_tokens = max_tokens
        self._largest = min(settings.part_size or len(text), context * _CHARACTERS_PER_TOKEN)
        self._tables = Tables(text)
        self._relaxed: dict[Schema, Schema] = {}
        self._by_rows = False
        self.errors: list[str] = []
        self.is_split = False

    async def extract(self, *, is_part: bool) -> Value | None:
        """With `is_part`, the document has more than this text."""
        schema, spans = self._copies.schema, sections(self._text, self._settings.split_on)
        split, keys = is_part or len(spans) > 1, list_keys(schema)
        has_rows = bool(self._tables.rows and (keys or schema.is_list))
        for_rows = (only(schema, keys) if has_rows else None) or schema
        if has_rows and (tables := await self._tables_of_records(for_rows)):
            self._by_rows = True
            # The other fields are asked of the whole text, in which a page's subtotal is not the total.
            others = [key for key in schema.resolve(schema.root).get("properties", ()) if key not in keys]
            asked = [self._parts(spans, rest, split)] if others and (rest := only(schema, others)) else []
            batches = [batch for span in spans for batch in self._tables.batches(span, tables)]
            answers = await _joined([*asked, self._parts(batches, for_rows, True)])
        else:
            answers = await self._parts(spans, schema, split)
        if not answers or not self.is_split:
            return answers[0].value if answers else None
        return await self._merge(answers, for_rows)

    async def _tables_of_records(self, schema: Schema) -> list[str]:
        """Try the start of each long table, to see whether its rows are what the schema's lists ask for."""

        async def has_records(table: str, sample: Span) -> bool:
            trial, sieve = copy(self), Sieve(self._text, self._tables, self._copies)
            trial.errors = []  # On the copy, so that a trial's errors and cuts are not the document's.
            sieve.sift_lists(await trial._part(sample, schema, True))
            return bool(trial.errors) or sieve.count_taken(table) > 2

        samples = self._tables.samples()
        return list(compress(samples, await asyncio.gather(*starmap(has_records, samples.items()))))

    async def _merge(self, answers: list[Answer], for_rows: Schema) -> Value:
        schema, sieve = self._copies.schema, Sieve(self._text, self._tables, self._copies)
        sieve.sift_fields(answers)
        sieve.sift_lists(answers)
        skipped = [row.span for row, is_exception in sieve.missed_rows() if is_exception]
        again = await self._parts(skipped, for_rows, True)
        sieve.sift_lists(again)
        merged = merge([answer.value for answer in answers + again], schema, schema.root)
        if again:
            sieve.sort_lists(merged)
        if missed := sieve.missed_rows():
            first = excerpt(self._text, [missed[0][0].span])[:80]
            reason = f"rows passed over: {len(missed)} of a table's rows gave no record, first {first!r}"
            merged.doubts.append(Doubt("rows passed over", reason))
        await self._settle_conflicts(merged)
        return merged

    async def _settle_conflicts(self, merged: Value) -> None:
        """Each part saw only its own candidate, so the model is shown the lines of all, and chooses."""
        members = merged.content if isinstance(merged.content, dict) else {}
        candidates = {
            key: [each, *each.rivals] for key, each in members.items() if each.rivals and each.place
        }
        schema = only(self._copies.schema, candidates) if candidates else None
        if schema is None:
            return
        places = [each.place for values in candidates.values() for each in values if each.place]
        with suppress(RowError):
            chosen = await self._ask(excerpt(self._text, surroundings(self._text, places)), schema, False)
            for key, values in candidates.items():
                if best := next((each for each in values if each.content == chosen.at([key]).content), None):
                    rivals = [evolve(each, rivals=[]) for each in values if each is not best]
                    members[key] = evolve(best, rivals=rivals)

    async def _parts(self, spans: list[Span], schema: Schema, split: bool) -> list[Answer]:
        return await _joined(self._part(span, schema, split) for span in spans)

    async def _part(self, span: Span, schema: Schema, split: bool) -> list[Answer]:
        self.is_split |= split
        if span.size <= self._largest:
            if split and schema not in self._relaxed:
                self._relaxed[schema] = for_a_part(schema)
            # A small model makes records of a page's letterhead and footer, when they come between rows.
            drops_margins = self._by_rows and bool(schema.is_list or list_keys(schema))
            spans = self._tables.shown(span, caption=schema.is_list, margins=not drops_margins)
            try:
                value = await self._ask(
                    excerpt(self._text, spans), self._relaxed[schema] if split else schema, split
                )
            except RowError as error:
                if not self._may_split(span, error):
                    self.errors.append(
                        f"characters {span.start} to {span.end}: {error}" if split else str(error)
                    )
                    return []
            else:
                shift_sources(value, spans)
                return [Answer(span, value)]
        # A small model finds few of the records in a part that has several.
        cut = records if schema.is_list else halves
        return await self._parts(self._tables.whole_rows(cut(self._text, span)), schema, True)

    def _may_split(self, span: Span, error: RowError) -> bool:
        if isinstance(error, TooLongError):
            if span.size <= _SMALLEST_PART:
                raise NoRoomError(f"The schema and --max-tokens leave no room for any text. {error}")
            return True
        # A reply with more tokens than its prose has characters is running on, and splitting will not end it.
        is_large = span.size > max(self._max_tokens, _SMALLEST_PART) or len(self._tables.rows_in(span)) > 3
        return isinstance(error, CutShortError) and is_large


async def _joined(asked: Iterable[Awaitable[list[Answer]]]) -> list[Answer]:
    return list(chain.from_iterable(await asyncio.gather(*asked)))
