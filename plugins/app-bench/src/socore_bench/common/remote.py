"""An OpenAI-compatible server behind a URL."""

import json
from collections.abc import Mapping
from typing import Any

import aiohttp

from socore import CoreError


class HttpError(CoreError):
    """A reply that is an error or is not JSON. With status 0, there was no reply."""

    def __init__(self, message: str, status: int = 0, retry_after: str = "", **fields: Any) -> None:
        super().__init__(message, **{key: fields.get(key) for key in ("param", "pointer", "code")})
        self.status, self.retry_after = status, retry_after  # type: ignore[misc]


class Remote:
    """Make it on the event loop, and `close` it there. `timeout` is in seconds, for each request."""

    def __init__(self, url: str, api_key: str | None, timeout: float) -> None:
        self.url = url.rstrip("/").removesuffix("/v1")
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.session = aiohttp.ClientSession(
            headers=headers | {"Content-Type": "application/json"},
            # A connection for each request: a server may close a kept one without saying so.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=30),
        )

    async def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """As `Service.call`, without streams. A failure raises `HttpError`."""
        method = "GET" if body is None else "POST"
        try:
            async with self.session.request(method, self.url + path, json=body) as response:
                status, data = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            code = "timeout" if isinstance(error, TimeoutError) else "no_reply"
            raise HttpError(f"No answer from {self.url} ({type(error).__name__}).", code=code) from None
        try:
            reply = dict(json.loads(data))
            if status == 200:
                return reply
            fields: dict[str, Any] = dict(reply["error"], message=str(reply["error"]["message"]))
        except (ValueError, LookupError, TypeError):
            fields = {
                "message": f"{self.url}{path} gave HTTP {status} and {data[:80]!r}.",
                "code": "not_json",
            }
        fields.update(status=status, retry_after=response.headers.get("Retry-After", ""))
        raise HttpError(**fields)

    async def close(self) -> None:
        await self.session.close()
