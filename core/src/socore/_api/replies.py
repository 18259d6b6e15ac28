"""Replies as a web framework sends them: JSON, errors in OpenAI's shape, and server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import ClassVar

from socore._api.wire import Json, write_json
from socore._errors import CoreError, RequestError, UnavailableError
from socore._plugins.route import Reply


class KeyRefusedError(RequestError):
    status: ClassVar[int] = 401
    default_code = "invalid_api_key"


class ForbiddenError(RequestError):
    status: ClassVar[int] = 403


class NotFoundError(RequestError):
    status: ClassVar[int] = 404
    default_code = "not_found"


class WrongMethodError(RequestError):
    status: ClassVar[int] = 405
    default_code = "method_not_allowed"

    def __init__(self, route: str, allowed: str) -> None:
        super().__init__(f"{route} takes only {allowed}.")
        self.allowed = allowed


class TooLargeError(RequestError):
    status: ClassVar[int] = 413
    default_code = "limit_exceeded"


def json_reply(value: Json, status: int = 200) -> Reply:
    return Reply(status, {"content-type": "application/json"}, write_json(value))


def event_reply(stream: AsyncGenerator[Json | list[Json], None]) -> Reply:
    async def body() -> AsyncGenerator[bytes, None]:
        async with aclosing(stream):
            async for ready in stream:
                yield events(as_list(ready))

    headers = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
    return Reply(200, headers, body())


def as_list(ready: Json | list[Json]) -> list[Json]:
    return ready if isinstance(ready, list) else [ready]


def error_reply(error: CoreError, body: Json | None = None) -> Reply:
    reply = json_reply(body or error_body(error), error.status)
    match error:
        case UnavailableError():
            reply.headers["retry-after"] = "1"
        case KeyRefusedError():
            reply.headers["www-authenticate"] = "Bearer"
        case WrongMethodError():
            reply.headers["allow"] = error.allowed
    return reply


def error_body(error: CoreError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    fields = {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    return {"error": fields if error.pointer is None else fields | {"pointer": error.pointer}}


def events(chunks: list[Json]) -> bytes:
    """Write each chunk as an event. Those of the Responses API have a `type`, which names the event."""
    return b"".join(
        (b"event: %s\n" % chunk["type"].encode() if "type" in chunk else b"")
        + b"data: %s\n\n" % write_json(chunk)
        for chunk in chunks
    )
