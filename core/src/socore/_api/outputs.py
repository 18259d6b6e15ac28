"""Running jobs on the engine's thread, and reading their output on an event loop."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from functools import partial

from attrs import define, field

from socore._api.context import RequestContext
from socore._engine.messages import Delta, Event, Failed, Finished, Job, Token

KEEP_ALIVE_SECONDS = 10.0
"""After this long with nothing to say, a stream sends an empty chunk. Clients hang up on a silent one."""


@define
class JobOutput:
    """What one job has produced: all of it, or the part that is new."""

    text: str = ""
    reasoning: str = ""
    tokens: list[Token] = field(factory=list)
    finished: Finished | None = None

    def extend(self, more: "Delta | JobOutput") -> None:
        self.text += more.text
        self.reasoning += more.reasoning
        self.tokens += more.tokens


async def follow(context: RequestContext, jobs: Sequence[Job]) -> AsyncGenerator[dict[int, JobOutput], None]:
    """Run `jobs`, and yield their new output by index. Closing the generator aborts them.

    The engine never waits for a reader. One that falls behind gets fewer and longer pieces. After
    `KEEP_ALIVE_SECONDS` with no output, it yields an empty dict.
    """
    runtime = context.runtime
    events = _EventQueue()
    running: dict[int, Job] = {}
    try:
        for index, job in enumerate(jobs):
            running[index] = job
            if job.max_tokens:
                runtime.engine.submit(job, partial(events.post, index, job.stream))
            else:
                events.post(index, job.stream, Finished(reason="length", completion_tokens=0))
        while running:
            by_job: dict[int, JobOutput] = {}
            for index, event in await events.collect():
                if isinstance(event, Failed):
                    raise event.error
                output = by_job.setdefault(index, JobOutput())
                if isinstance(event, Delta):
                    output.extend(event)
                else:
                    output.finished = event
                    job = running.pop(index)
                    if not job.script:
                        runtime.metrics.finished(event, len(job.prompt), context.arrived, time.monotonic())
            yield by_job
    finally:
        for job in running.values():
            runtime.engine.abort(job)


async def gather(updates: AsyncGenerator[dict[int, JobOutput], None]) -> list[JobOutput]:
    """Return the whole output of each job."""
    outputs: dict[int, JobOutput] = {}
    async with aclosing(updates):
        async for by_job in updates:
            for index, new in by_job.items():
                output = outputs.setdefault(index, JobOutput())
                output.extend(new)
                output.finished = new.finished
    return [outputs[index] for index in sorted(outputs)]


class _EventQueue:
    """Takes events from the engine's thread, and wakes the event loop once for any number of them."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._events: deque[tuple[int, Event]] = deque()
        self._ready = asyncio.Event()
        self._wake_pending = False

    def post(self, index: int, streamed: bool, event: Event) -> None:
        self._events.append((index, event))
        if not self._wake_pending and (streamed or not isinstance(event, Delta)):
            self._wake_pending = True
            with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                self._loop.call_soon_threadsafe(self._ready.set)

    async def collect(self) -> list[tuple[int, Event]]:
        timer = self._loop.call_later(KEEP_ALIVE_SECONDS, self._ready.set)
        await self._ready.wait()
        timer.cancel()
        self._ready.clear()
        self._wake_pending = False  # Before the events are taken, so that a later one wakes the loop again.
        return [self._events.popleft() for _ in range(len(self._events))]
