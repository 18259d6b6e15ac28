"""Many requests at once, with their results in order."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def run_in_order(
    items: Iterable[T],
    work: Callable[[T], Awaitable[R]],
    take: Callable[[T, R], None],
    *,
    window: int,
    title: str,
    total: int,
) -> None:
    """Work on at most `window` items at once, and give `take` their results in order. It shows progress."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    started: deque[tuple[T, asyncio.Future[R]]] = deque()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        progress = bar.add_task(title, total=total)

        async def take_until(left: int) -> None:
            while len(started) > left:
                item, result = started.popleft()
                take(item, await result)

        try:
            for item in items:
                started.append((item, task := asyncio.ensure_future(work(item))))
                task.add_done_callback(lambda done: bar.advance(progress, not done.cancelled()))
                await take_until(window - 1)
            await take_until(0)
        finally:
            for _, unfinished in started:
                unfinished.cancel()
            await asyncio.gather(*(task for _, task in started), return_exceptions=True)
