"""Spreads a burst of requests over many turns of the event loop, so that streams and /health get theirs."""

import asyncio


class Entrance:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = asyncio.Lock()

    async def enter(self) -> None:
        """Return to at most one caller in each turn, in order, and at once to one who comes alone."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:  # A lock serves only one.
            self._loop, self._lock = loop, asyncio.Lock()
        await self._lock.acquire()
        loop.call_soon(self._lock.release)
