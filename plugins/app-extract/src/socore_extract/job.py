"""What both commands do with their flags to run many documents."""

from argparse import Namespace
from collections.abc import Callable, Iterable

from socore.app import run_in_order
from socore_extract.client import Client
from socore_extract.documents import Document
from socore_extract.extractor import Extraction, Extractor
from socore_extract.schema import Json, Schema
from socore_extract.settings import Settings

_LOOK_AHEAD = 4
"""How many times `--concurrency` documents may wait behind a slow one."""


async def extract_all(
    client: Client,
    arguments: Namespace,
    schema: Schema | None,
    options: Json,
    documents: Iterable[Document],
    take: Callable[[Document, Extraction], None],
    *,
    title: str,
    total: int,
) -> None:
    """Give `take` each document's result in order. `options` are for `structured_outputs`."""
    settings = Settings.from_flags(arguments)
    locale = {"locale": arguments.locale} if arguments.locale else {}
    extractor = Extractor(client, settings, schema, options | locale)
    window = _LOOK_AHEAD * settings.concurrency
    await run_in_order(documents, extractor.extract, take, window=window, title=title, total=total)
