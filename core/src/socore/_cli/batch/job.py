"""Keeping the engine full while the results leave in order."""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeAlias

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from socore._api.service import Service
from socore._cli.batch.lines import Line
from socore._cli.batch.results import ResultFile
from socore._config import EngineArgs, FrontendArgs
from socore._errors import UnavailableError

_Outcome: TypeAlias = tuple[dict[str, Any] | None, dict[str, Any] | None]
"""The `response` and the `error` of a row."""

_LOOK_AHEAD = 8
"""How many batches' worth of results may wait behind a slow one before the engine runs short of work."""


def answer_all(
    lines: Iterator[Line], results: ResultFile, total: int, args: EngineArgs, frontend: FrontendArgs
) -> None:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with closing(Service(args, frontend)) as service, Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("Answering", total=total, completed=results.rows)
        asyncio.run(_answer_in_order(service, lines, results, args.max_num_seqs, lambda: bar.advance(task)))


async def _answer_in_order(
    service: Service, lines: Iterator[Line], results: ResultFile, batch_size: int, advance: Callable[[], None]
) -> None:
    # A few more than fit, so that compiling the next constraints overlaps with the running ones.
    places = asyncio.Semaphore(batch_size + max(batch_size // 4, 1))
    window: deque[tuple[Line, asyncio.Task[_Outcome]]] = deque()

    async def answer(line: Line) -> _Outcome:
        async with places:
            outcome = await _answer(service, line)
        advance()
        return outcome

    async def write_oldest() -> None:
        line, task = window.popleft()
        results.append(line, *await task)

    try:
        for line in lines:
            window.append((line, asyncio.create_task(answer(line))))
            if len(window) >= _LOOK_AHEAD * batch_size:
                await write_oldest()
        while window:
            await write_oldest()
    finally:
        for _, task in window:
            task.cancel()
        await asyncio.gather(*(task for _, task in window), return_exceptions=True)


async def _answer(service: Service, line: Line) -> _Outcome:
    if line.problem:
        return None, {"code": "invalid_request", "message": f"Line {line.number}: {line.problem}."}
    headers = {"content-type": "application/json", "x-request-id": line.id}
    reply = await service.handle("POST", line.url, headers, line.body)
    body = json.loads(reply.body) if isinstance(reply.body, bytes) else None
    response = {"status_code": reply.status, "request_id": line.id, "body": body}
    if reply.status == 200 or body is None:
        return response, None
    if reply.status >= 500 and (await service.handle("GET", "/health", {}, b"")).status != 200:
        # The fault is not this request's, so it gets no row, and the next run tries it again.
        raise UnavailableError(f"{body['error']['message']} Run the command again to finish the job.")
    return response, {
        "code": body["error"]["code"],
        "message": f"Line {line.number}: {body['error']['message']}",
    }
