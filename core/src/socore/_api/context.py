"""The state of one HTTP request, which its handler, the log and the metrics share."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AsyncExitStack, aclosing
from typing import Any, TypeAlias, TypeVar

from attrs import define, evolve, field, frozen

from socore._api.replies import NotFoundError, as_list
from socore._api.requests import R, SamplingRequest, read_request
from socore._api.runtime import Runtime
from socore._api.wire import Json, refuse
from socore._errors import CoreError
from socore._plugins.route import RouteRequest

logger = logging.getLogger("socore.api")

T = TypeVar("T")

Chunks: TypeAlias = AsyncGenerator[list[Json], None]
"""A stream. The chunks of one list were ready together, and go out in one write."""

LIGHT_WORK = 16_384
"""The bytes of JSON that take a few milliseconds. Below that, a thread would cost more than it saves."""


@define(eq=False)
class RequestContext:
    runtime: Runtime
    id: str
    path: str
    size: int = 0
    """The length of the body in bytes."""
    headers: Mapping[str, str] = field(factory=dict, repr=False)
    """By lower-case name."""
    tenant: str = ""
    """Names the request's API key. Tenants share nothing that is cached."""
    sequences: int = 1
    arrived: float = field(factory=time.monotonic)
    model: str = ""
    """The name by which the request called the model."""
    failure: CoreError | None = None
    calls: list["RequestContext"] = field(factory=list)
    """The calls that a plugin's route has made to other routes."""
    cleanup: AsyncExitStack = field(factory=AsyncExitStack)
    """Closes the request's streams when it ends, read or not."""

    @property
    def places(self) -> int:
        """How many places the request takes in the queue."""
        return max(self.sequences, sum(call.places for call in self.calls))

    def begin_call(self, path: str, size: int) -> "RequestContext":
        self.calls.append(evolve(self, path=path, size=size, sequences=1, failure=None, calls=[]))
        return self.calls[-1]

    def end_call(self) -> None:
        self.sequences = 0

    async def start_stream(self, events: AsyncGenerator[Any, None]) -> AsyncGenerator[Json, None]:
        """Return a route's events one by one. A failure before the first is raised here, to be a status."""
        return self._each_event(await anext(events, []), events)

    async def _each_event(self, first: Any, rest: AsyncGenerator[Any, None]) -> AsyncGenerator[Json, None]:
        async with aclosing(rest):
            for event in as_list(first):
                yield event
            try:
                async for ready in rest:
                    for event in as_list(ready):
                        yield event
            except Exception as error:
                raise self.fail(error) from None

    def fail(self, error: BaseException) -> CoreError:
        """Record why the request failed, and return what its client may be told."""
        if not isinstance(error, CoreError):
            logger.error("%s failed", self.id, exc_info=error)
            error = CoreError(f"The server failed on this request. Its log has the cause, under {self.id}.")
        self.failure = error
        return error

    async def work(self, function: Callable[[], T], size: int = 0) -> T:
        """Call `function`, on a thread if the body or `size` is so large that other streams would stall."""
        return await asyncio.to_thread(function) if max(self.size, size) > LIGHT_WORK else function()

    async def read(self, body: Json, cls: type[R]) -> R:
        request = await self.work(lambda: read_request(body, cls))
        self.model = self.check_model(request.model or self.runtime.names[0])
        if self.model in self.runtime.tasks:
            refuse("model", "names a task, which answers only chat requests")
        if isinstance(request, SamplingRequest):
            # The salt keeps apart cached prefixes, encoded images and drafts from earlier replies.
            return evolve(request, cache_salt=f"{self.tenant}:{request.cache_salt}")
        return request

    def check_model(self, name: str) -> str:
        if name not in self.runtime.names:
            raise NotFoundError(
                f"The model `{name[:200]}` does not exist. This server has: {', '.join(self.runtime.names)}.",
                param="model",
                code="model_not_found",
            )
        return name


@frozen(kw_only=True)
class ContextRequest(RouteRequest):
    """What a handler is given. Only the core's own handlers use `context`."""

    context: RequestContext = field(repr=False)
