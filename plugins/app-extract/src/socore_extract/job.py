"""Many documents at once, with results in the order of the input and a progress bar."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from socore_extract.documents import Document
from socore_extract.extractor import Extraction, Extractor

_LOOK_AHEAD = 4
"""How many times `--concurrency` documents may wait behind a slow one."""


async def extract_all(
    extractor: Extractor,
    documents: Iterable[Document],
    take: Callable[[Document, Extraction], None],
    *,
    title: str,
    total: int,
    done: int = 0,
) -> None:
    """Give `take` each document's result in order, holding only a window of them."""
    window: deque[tuple[Document, asyncio.Task[Extraction]]] = deque()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        progress = bar.add_task(title, total=total, completed=done)

        async def extract(document: Document) -> Extraction:
            extraction = await extractor.extract(document)
            bar.advance(progress)
            return extraction

        async def take_oldest() -> None:
            document, task = window.popleft()
            take(document, await task)

        try:
            for document in documents:
                window.append((document, asyncio.create_task(extract(document))))
                if len(window) >= _LOOK_AHEAD * extractor.settings.concurrency:
                    await take_oldest()
            while window:
                await take_oldest()
        finally:
            for _, task in window:
                task.cancel()
            await asyncio.gather(*(task for _, task in window), return_exceptions=True)
