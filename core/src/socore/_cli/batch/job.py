"""Keeping the engine full while the results leave in order."""

import asyncio
import json
import shutil
from collections.abc import Callable, Iterator, Set
from contextlib import closing
from functools import partial
from itertools import islice

from socore._api.service import Service
from socore._app.output import OutputFile, replacing
from socore._app.window import run_in_order
from socore._cli.batch.lines import Line
from socore._cli.batch.results import make_row, read_row
from socore._config import EngineArgs, FrontendArgs
from socore._errors import UnavailableError

_LOOK_AHEAD = 8
"""How many batches' worth of results may wait behind a slow one before the engine runs short of work."""


def answer_all(
    lines: Callable[[], Iterator[Line]],
    output: OutputFile,
    missing: range,
    failed: Set[str],
    args: EngineArgs,
    frontend: FrontendArgs,
) -> None:
    """Append the rows whose ranks are `missing`, and then replace those whose ids have `failed`."""
    # A few more than fit, so that compiling the next constraints overlaps with the running ones.
    places = asyncio.Semaphore(args.max_num_seqs + max(args.max_num_seqs // 4, 1))
    in_order = partial(run_in_order, window=_LOOK_AHEAD * args.max_num_seqs)

    async def answer(line: Line) -> bytes:
        async with places:
            return await _answer(service, line)

    async def answer_failed() -> None:
        def replace(line: Line, row: bytes) -> None:
            while read_row(earlier := next(old))["id"] != line.id:
                new.write(earlier)
            new.write(row + b"\n")

        again, stop = (line for line in lines() if line.id in failed), None
        with output.path.open("rb") as old, replacing(output.path) as new:
            try:
                await in_order(again, answer, replace, title="Trying again", total=len(failed))
            except (UnavailableError, asyncio.CancelledError) as error:
                stop = error  # What has been answered is kept first.
            shutil.copyfileobj(old, new)
        if stop:
            raise stop

    async def run() -> None:
        if missing:
            rest = islice(lines(), missing.start, None)
            await in_order(
                rest, answer, lambda _, row: output.append(row), title="Answering", total=len(missing)
            )
        if failed:
            await answer_failed()

    with closing(Service(args, frontend)) as service:
        asyncio.run(run())


async def _answer(service: Service, line: Line) -> bytes:
    """A row holds an HTTP response, of any route, so this uses `handle` and not `call`."""
    if line.problem:
        return make_row(line, None, "invalid_request", f"{line.problem}.")
    headers = {"content-type": "application/json", "x-request-id": line.id}
    reply = await service.handle("POST", line.url, headers, line.body)
    body = json.loads(reply.body) if isinstance(reply.body, bytes) else None
    response = {"status_code": reply.status, "request_id": line.id, "body": body}
    if reply.status == 200 or body is None:
        return make_row(line, response)
    if reply.status >= 500 and (await service.handle("GET", "/health", {}, b"")).status != 200:
        # The fault is not this request's, so it gets no row.
        raise UnavailableError(f"{body['error']['message']} Run the command again to finish the job.")
    return make_row(line, response, body["error"].get("code"), body["error"]["message"])
