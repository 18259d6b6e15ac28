"""From documents to values: reading each, asking about its text and its scans, and checking the answer."""

import asyncio
import json
from functools import partial

from attrs import define, field, frozen

from socore import ConfigError
from socore_extract.client import Client, ImagesUnsupportedError, RefusedError
from socore_extract.documents import Document
from socore_extract.doubts import Doubt
from socore_extract.evidence import Copies, Evidence
from socore_extract.files import RowError
from socore_extract.grounding import check_against_text
from socore_extract.long_text import CutShortError, NoRoomError, TextExtractor
from socore_extract.parts import for_a_part
from socore_extract.prompt import make_image_messages, make_messages, make_question
from socore_extract.readers.reading import Reading, Scan
from socore_extract.schema import Json, Schema, pointer_keys
from socore_extract.settings import Settings
from socore_extract.values import Value, from_reply, merge

_MAX_REPLY_TOKENS = 4096
_SURELY_NOT = 0.25
"""The highest chance of "Yes" that counts as the model's "No"."""


@frozen
class Extraction:
    value: Value | None
    errors: list[str] = field(factory=list)
    """With a value, these say what it lacks."""
    notes: list[str] = field(factory=list)
    """For the job's summary, which counts the documents that have each: "read as Windows-1252"."""


@define
class Extractor:
    _client: Client
    settings: Settings
    _schema: Schema | None
    """None if each row has its own."""
    _options: Json
    """For `structured_outputs`."""
    _in_flight: asyncio.Semaphore = field(init=False)
    _takes_images: bool = field(default=True, init=False)
    """Until the model has refused one."""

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
                    answer = await self._ask(document.messages, schema, self._options, 0)
                return Extraction(answer, notes=[*document.notes])
            reading, scanned = await self._read(document, schema)
        except RowError as error:
            return Extraction(None, [str(error)], [*document.notes])
        value, errors = await self._extract(reading, scanned, schema)
        notes = [*document.notes, *reading.notes]
        if value:
            value.doubts += [Doubt("not read", f"not read: the file {each}") for each in reading.unread]
            for _, inner in value.walk():
                for each in (inner, *inner.rivals):
                    each.source = each.source and reading.locate(each.source["start"], each.source["end"])
            if all(each.is_empty or each.members() for _, each in value.walk()):
                notes.append("with nothing that the schema asks for")
        return Extraction(value, reading.errors + errors, list(dict.fromkeys(notes)))

    async def _read(self, document: Document, schema: Schema) -> tuple[Reading, list[Value | str]]:
        """Return the document with the answers about its scans. If those cannot be sent, OCR reads them."""
        keeps_scans = self._takes_images and not (schema.has_quotes or self._client.is_task)
        async with self._in_flight:
            reading = await asyncio.to_thread(document.read, self.settings.encoding, keeps_scans=keeps_scans)
        split = len(reading.scans) + bool(reading.text.strip()) > 1
        answers = await asyncio.gather(*(self._scan(scan, schema, split) for scan in reading.scans))
        if answers and not self._takes_images:
            return await self._read(document, schema)
        return reading, answers

    async def _extract(
        self, reading: Reading, scanned: list[Value | str], schema: Schema
    ) -> tuple[Value | None, list[str]]:
        if self._client.is_task:  # It learned from whole documents, and marks its own doubts.
            try:
                message = {"role": "user", "content": reading.plain_text}
                return await self._ask([message], schema, {}, 0), []
            except RowError as error:
                return None, [str(error)]
        text, copies = reading.text, Copies(schema, words_too=not self.settings.instructions)
        extractor = TextExtractor(
            text, copies, self.settings, self._ask_text, self._client.context, self._max_tokens
        )
        try:
            value = await extractor.extract(is_part=bool(scanned)) if text.strip() else None
        except NoRoomError as error:
            if self._schema:  # Every other document would fail too.
                raise
            return None, [str(error)]
        errors = extractor.errors + [answer for answer in scanned if isinstance(answer, str)]
        parts = [part for part in (value, *scanned) if isinstance(part, Value)]
        if not parts:
            return None, errors
        value = merge(parts, schema, schema.root)
        if not scanned:  # A value from an image has no text to be found in.
            verdict = await check_against_text(value, copies, Evidence(text), partial(self._lacks, text))
            if verdict.error:
                return value if verdict.keeps_record else None, [*errors, verdict.error]
        if (extractor.is_split or len(scanned) > 1) and (fault := schema.fault(value.plain())):
            errors.append(f"has parts that fit the schema, but once they are merged {fault}")
        return value, errors

    def _own_schema(self, document: Document) -> Schema:
        if not isinstance(written := document.cells.get("schema"), dict):
            raise RowError("has no `schema`, and there is no --schema")
        try:
            return Schema(written, quote=self.settings.quote)
        except ValueError as error:
            raise RowError(f"has a `schema` that {error}") from None

    async def _ask_text(self, text: str, schema: Schema, split: bool) -> Value:
        options: Json = self._options | ({"confidence": True} if split else {})  # For the merge.
        if self._schema and "priors" in options:
            elsewhere = {keys[:1] for keys in self._schema.fields} - {keys[:1] for keys in schema.fields}
            priors = options["priors"].items()
            options["priors"] = {
                at: each for at, each in priors if tuple(pointer_keys(at)[:1]) not in elsewhere
            }
        async with self._in_flight:
            return await self._ask(
                make_messages(schema, self.settings.instructions, text), schema, options, 0
            )

    async def _scan(self, scan: Scan, schema: Schema, split: bool) -> Value | str:
        schema = for_a_part(schema) if split else schema
        try:
            async with self._in_flight:
                if not self._takes_images:
                    return ""
                url = await asyncio.to_thread(scan.url)
                messages = make_image_messages(schema, self.settings.instructions, url)
                return await self._ask(messages, schema, self._options | {"confidence": split}, 0)
        except RowError as error:
            self._takes_images &= not isinstance(error, ImagesUnsupportedError)
            return f"{scan.place}{error}"

    async def _lacks(self, text: str, key: str, subschema: Json) -> bool:
        """Ask the model whether `text` states a field. With no answer, as for a long text, it may."""
        options = {"choice": ["Yes", "No"], "decide": True, "confidence": True}
        body = {
            "messages": make_question(text, key, subschema),
            "max_tokens": 8,
            "structured_outputs": options,
        }
        try:
            async with self._in_flight:
                reply = await self._client.chat(body)
        except RowError:
            return False
        return bool(reply.get("structured_output", {}).get("confidence", {}).get("Yes", 1) < _SURELY_NOT)

    async def _ask(self, messages: list[Json], schema: Schema, options: Json, offset: int) -> Value:
        extra = self.settings.extra_body
        options = {"show_schema": False, "disable_additional_properties": True} | options
        body = {"temperature": 0, "max_tokens": self._max_tokens, **extra, "messages": messages}
        body["structured_outputs"] = options | extra.get("structured_outputs", {}) | {"json": schema.root}
        if self._client.is_task:
            body = {"max_tokens": self.settings.max_tokens, **extra, "messages": messages}
        try:
            reply = await self._client.chat(body)
        except RefusedError as error:
            if self._schema:  # Every other document would be refused too.
                raise ConfigError(str(error)) from None
            raise
        choice, report = reply["choices"][0], reply.get("structured_output", {})
        if choice["finish_reason"] != "stop" or report.get("steered"):
            raise CutShortError(f"the reply did not end within {body['max_tokens']} tokens (--max-tokens)")
        return from_reply(json.loads(choice["message"]["content"]), report, offset)
