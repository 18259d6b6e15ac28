"""From documents to values: asking, splitting what does not fit, and merging the answers."""

import asyncio
import json
from functools import partial
from itertools import chain
from pathlib import Path

from attrs import define, field, frozen

from socore import ConfigError
from socore_extract.client import Client, RefusedError, TooLongError
from socore_extract.documents import PAGE_BREAK, Document
from socore_extract.files import RowError
from socore_extract.images import read_image, render_page
from socore_extract.prompt import make_image_messages, make_messages
from socore_extract.schema import Json, Schema
from socore_extract.settings import Settings
from socore_extract.splitting import Span, halves, records, sections
from socore_extract.values import Value, from_reply, merge

_MAX_REPLY_TOKENS = 4096
_CHARACTERS_PER_TOKEN = 8
"""More than real text has, so a part with more than this for each token of the context is split unasked."""
_SMALLEST_PART = 64


@frozen
class Extraction:
    value: Value | None
    errors: list[str] = field(factory=list)
    """With a value, these say what it lacks."""
    notes: list[str] = field(factory=list)
    """For the job's summary, which counts the documents that have each: "read as Windows-1252"."""


class _CutShortError(RowError):
    """The reply ran out of tokens."""


@define
class Extractor:
    _client: Client
    settings: Settings
    _schema: Schema | None
    """None if each row has its own."""
    _options: Json
    """For `structured_outputs`."""
    _in_flight: asyncio.Semaphore = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._in_flight = asyncio.Semaphore(self.settings.concurrency)

    @property
    def _max_tokens(self) -> int:
        return self.settings.max_tokens or min(self._client.context // 4, _MAX_REPLY_TOKENS)

    async def extract(self, document: Document) -> Extraction:
        try:
            if document.problem:
                raise RowError(document.problem)
            schema = self._schema or self._own_schema(document)
            if document.messages is not None:
                async with self._in_flight:
                    return Extraction(await self._ask(document.messages, schema, self._options, 0))
            async with self._in_flight:
                text, scans = await asyncio.to_thread(document.read, self.settings.encoding)
        except RowError as error:
            return Extraction(None, [str(error)])
        spans = sections(text, self.settings.split_on) if text.strip() else []
        split = len(spans) + len(scans) > 1
        answers = await self._ask_about(text, spans, schema, split=split)
        answers += await asyncio.gather(*(self._scan(document, page, schema, split) for page in scans))
        errors = [answer for answer in answers if isinstance(answer, str)]
        parts = [answer for answer in answers if isinstance(answer, Value)]
        if not parts:
            return Extraction(None, errors)
        merged = merge(parts, schema, schema.root)
        if len(parts) > 1 and (fault := schema.fault(merged.plain())):
            errors.append(f"has parts that fit the schema, but once they are merged {fault}")
        if document.has_pages:
            for _, value in chain.from_iterable(part.walk() for part in parts):
                if value.source:
                    value.source["page"] = text.count(PAGE_BREAK, 0, value.source["start"]) + 1
        return Extraction(merged, errors)

    def _own_schema(self, document: Document) -> Schema:
        if not isinstance(written := document.cells.get("schema"), dict):
            raise RowError("has no `schema`, and there is no --schema")
        try:
            return Schema(written, quote=self.settings.quote)
        except ValueError as error:
            raise RowError(f"has a `schema` that {error}") from None

    async def _ask_about(
        self, text: str, spans: list[Span], schema: Schema, *, split: bool = False
    ) -> list[Value | str]:
        """Return a value for each part in order, or the reason why it has none."""
        answers = await asyncio.gather(
            *(self._part(text, span, schema, split or len(spans) > 1) for span in spans)
        )
        return list(chain.from_iterable(answers))

    async def _part(self, text: str, span: Span, schema: Schema, split: bool) -> list[Value | str]:
        largest = self._client.context * _CHARACTERS_PER_TOKEN
        if span.size <= min(self.settings.part_size or largest, largest):
            options = self._options | {"confidence": True} if split else self._options  # For the merge.
            try:
                async with self._in_flight:
                    messages = make_messages(schema, self.settings.instructions, text[slice(*span)])
                    return [await self._ask(messages, schema, options, span.start)]
            except RowError as error:
                if not self._may_split(span, error):
                    return [f"characters {span.start} to {span.end}: {error}" if split else str(error)]
        # A small model finds few of the records in a part that has several.
        cut = records if schema.is_list else halves
        return await self._ask_about(text, cut(text, span), schema, split=True)

    async def _scan(self, document: Document, page: int, schema: Schema, split: bool) -> Value | str:
        path = Path(document.content)
        read = partial(render_page, path, page) if document.has_pages else partial(read_image, path)
        try:
            async with self._in_flight:
                messages = make_image_messages(
                    schema, self.settings.instructions, await asyncio.to_thread(read)
                )
                return await self._ask(messages, schema, self._options | {"confidence": split}, 0)
        except RowError as error:
            return f"has only images on page {page}: {error}" if document.has_pages else str(error)

    def _may_split(self, span: Span, error: RowError) -> bool:
        if isinstance(error, TooLongError):
            if span.size <= _SMALLEST_PART and self._schema:
                raise ConfigError(f"The schema and --max-tokens leave no room for any text. {error}")
            return span.size > _SMALLEST_PART
        # A reply with more tokens than its text has characters is running on, and splitting will not end it.
        return isinstance(error, _CutShortError) and span.size > max(self._max_tokens, _SMALLEST_PART)

    async def _ask(self, messages: list[Json], schema: Schema, options: Json, offset: int) -> Value:
        extra = self.settings.extra_body
        options = {"show_schema": False, "disable_additional_properties": True} | options
        body = {"temperature": 0, "max_tokens": self._max_tokens, **extra, "messages": messages}
        body["structured_outputs"] = options | extra.get("structured_outputs", {}) | {"json": schema.root}
        try:
            reply = await self._client.chat(body)
        except RefusedError as error:
            if self._schema:  # Every other document would be refused too.
                raise ConfigError(str(error)) from None
            raise
        choice, report = reply["choices"][0], reply.get("structured_output", {})
        if choice["finish_reason"] != "stop" or report.get("steered"):
            raise _CutShortError(f"the reply did not end within {body['max_tokens']} tokens (--max-tokens)")
        return from_reply(json.loads(choice["message"]["content"]), report, offset)
