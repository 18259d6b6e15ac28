"""The state of one HTTP request, which its handler, the log and the metrics share."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack
from typing import TypeAlias, TypeVar

from attrs import define, field

from socore._api.replies import NotFoundError
from socore._api.requests import R, read_request
from socore._api.runtime import Runtime
from socore._api.wire import Json
from socore._errors import CoreError

logger = logging.getLogger("socore.api")

T = TypeVar("T")

Chunks: TypeAlias = AsyncGenerator[list[Json], None]
"""A stream. The chunks of one list were ready together, and go out in one write."""

LIGHT_WORK = 16_384
"""The bytes of JSON that take a few milliseconds. Below that, a thread would cost more than it saves."""


@define(eq=False)
class RequestContext:
    runtime: Runtime
    id: str = ""
    route: str = "other"
    """A path from the table of routes, and so fit for a log or a metric's label."""
    size: int = 0
    """The length of the body in bytes."""
    sequences: int = 1
    arrived: float = field(factory=time.monotonic)
    model: str = ""
    """The name by which the request called the model."""
    failure: CoreError | None = None
    calls: list["RequestContext"] = field(factory=list)
    """The calls that a plugin's route has made to built-in ones."""
    cleanup: AsyncExitStack = field(factory=AsyncExitStack)
    """Closes the request's streams when it ends, read or not."""

    @property
    def places(self) -> int:
        """How many places the request takes in the queue."""
        return max(self.sequences, sum(call.sequences for call in self.calls))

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
        return request

    def check_model(self, name: str) -> str:
        if name not in self.runtime.names:
            raise NotFoundError(
                f"The model `{name[:200]}` does not exist. This server has: {', '.join(self.runtime.names)}.",
                param="model",
                code="model_not_found",
            )
        return name
