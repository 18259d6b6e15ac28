"""An HTTP route that the core or a plugin serves, and the request and reply that its handler deals in."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Any, Literal

from attrs import field, frozen, validators

from socore._errors import CoreError


@frozen
class Reply:
    """An HTTP response. A body that is not bytes is a stream, which the caller must exhaust or close."""

    status: int
    headers: dict[str, str]
    body: bytes | AsyncGenerator[bytes, None]


@frozen(kw_only=True)
class RouteRequest:
    """A request that has passed the key check and the limits."""

    headers: Mapping[str, str] = field(repr=False)
    """By lower-case name."""
    body: dict[str, Any] = field(repr=False)
    """The JSON object that was posted. It is empty for a GET."""
    _call: Callable[[str, Mapping[str, Any] | None], Awaitable[Any]] = field(repr=False)

    async def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """POST `body` to a JSON route, or with no body GET it, as part of this request.

        Returns the reply's JSON, or for a stream an async generator of its chunks. A failure raises its
        `CoreError`. Whatever still runs when this request ends is stopped.
        """
        return await self._call(path, body)


@frozen(kw_only=True)
class Route:
    method: Literal["GET", "POST"] = field(validator=validators.in_(("GET", "POST")))
    path: str = field(validator=validators.matches_re(r"/[^\s?#]*"))
    handler: Callable[[RouteRequest], Awaitable[Reply | dict[str, Any] | AsyncGenerator[Any, None]]]
    """Gives a `Reply`, or JSON, or a generator of server-sent events, which their `type` names.

    The generator may yield a list of events, which go out in one write.
    """
    open: bool = False
    """Serve this GET with no key, as for a static file. Its handler cannot `call`."""
    key_header: str | None = None
    """A header that may carry the API key, besides `Authorization: Bearer`."""
    id_header: str | None = None
    """A header of each reply that carries the request's id, besides `x-request-id`."""
    error_body: Callable[[CoreError], dict[str, Any]] | None = None
    """Writes any error of this route, as a body or a stream's last event. The default is OpenAI's shape."""
    to_json: Callable[[Mapping[str, str], bytes], bytes] | None = None
    """From the headers and a posted body, for a route that also takes another format, such as multipart."""
    stream_end: bytes = b""
    """Written after a stream's last event, as OpenAI's `data: [DONE]` is."""
    title: str | None = None
    """For a page: `core serve` logs its address under this title."""

    def __attrs_post_init__(self) -> None:
        if self.open and self.method != "GET":
            raise ValueError(f"the route {self.path} is open, which only a GET can be")
