"""The requests that are under way: how many may be, and the wait for them at shutdown."""

import asyncio
from contextlib import suppress

from socore._api.context import RequestContext
from socore._errors import UnavailableError


class Admission:
    def __init__(self) -> None:
        self._open: set[RequestContext] = set()
        self._idle = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = asyncio.Lock()

    async def enter(self, context: RequestContext, *, limited: bool = True) -> None:
        """Count the request as under way until `leave`. If `limited`, refuse it when the queue is full."""
        runtime = context.runtime
        runtime.check_serving()
        context.sequences = 0  # It takes no place while it waits to be read.
        self._open.add(context)
        await self._wait_for_turn()
        limit = runtime.frontend.max_queued_requests
        if limited and sum(other.places for other in self._open) >= runtime.args.max_num_seqs + limit:
            raise UnavailableError(
                f"The queue is at its limit of {limit} (--max-queued-requests). Try again shortly.",
                code="overloaded",
            )
        context.sequences = 1

    def leave(self, context: RequestContext) -> None:
        self._open.discard(context)
        if not self._open:
            self._idle.set()

    async def wait_until_idle(self, timeout: float) -> None:
        if self._open:
            self._idle.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), timeout)

    async def _wait_for_turn(self) -> None:
        """Let one request in per turn of the event loop, so that a burst stalls no stream and no probe."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:  # A lock is bound to one loop.
            self._loop, self._lock = loop, asyncio.Lock()
        await self._lock.acquire()
        loop.call_soon(self._lock.release)
