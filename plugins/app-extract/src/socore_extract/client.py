"""Requests to a model, which are the same whether it is in this process or behind a URL."""

import asyncio
import json
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeAlias, TypeVar

import aiohttp
from attrs import frozen

import socore
from socore import ConfigError, EngineArgs, FrontendArgs, UnavailableError
from socore_extract.files import RowError, logger
from socore_extract.schema import Json

T = TypeVar("T")
Send: TypeAlias = Callable[[str, str, bytes], Awaitable[tuple[int, bytes]]]
"""From a method, a path and a body to a status and a body."""

_RETRY_SECONDS = (1, 2, 4, 8, 16)
_AGAIN = "Run the command again to go on."


class TooLongError(RowError):
    """The prompt does not leave room for the reply."""


class RefusedError(RowError):
    """The request is refused for something other than its text, such as its schema."""


@frozen
class Client:
    _send: Send
    model: str
    context: int

    async def chat(self, body: Json) -> Json:
        payload = json.dumps({**body, "model": self.model}).encode()
        status, answer = await self._send("POST", "/v1/chat/completions", payload)
        for seconds in _RETRY_SECONDS:
            if status != 429 and _error(answer).get("code") != "overloaded":
                break
            await asyncio.sleep(seconds)
            status, answer = await self._send("POST", "/v1/chat/completions", payload)
        if status == 200:
            return dict(json.loads(answer))
        error = _error(answer)
        message = str(error.get("message") or f"HTTP {status}")
        if (pointer := error.get("pointer")) and pointer not in message:
            message += f" (at {pointer})"
        if status == 413 or error.get("code") == "context_length_exceeded":
            raise TooLongError(message)
        if status == 400 and not str(error.get("param")).startswith("messages"):
            raise RefusedError(message)
        if status in (400, 422) or (status == 500 and (await self._send("GET", "/health", b""))[0] == 200):
            raise RowError(message)
        # The fault is not this document's, so it gets no row and the next run tries it again.
        raise UnavailableError(f"{message} {_AGAIN}")


def run_with_client(arguments: Namespace, work: Callable[[Client], Awaitable[T]]) -> T:
    engine_args: EngineArgs = arguments.engine_args
    if arguments.url:
        if engine_args != EngineArgs(model=engine_args.model):
            logger.warning(
                "With --url the server's own settings apply, and not the engine's flags given here."
            )
        return asyncio.run(_over_http(arguments, work))
    frontend = FrontendArgs(max_queued_requests=2**31)  # The job bounds its own queue.
    with closing(socore.Service(engine_args, frontend)) as service:

        async def send(method: str, path: str, body: bytes) -> tuple[int, bytes]:
            reply = await service.handle(method, path, {"content-type": "application/json"}, body)
            if not isinstance(reply.body, bytes):
                raise ConfigError("--extra-body cannot ask for a stream.")
            return reply.status, reply.body

        async def in_process() -> T:
            return await work(await _connect(send, "the engine", None))

        return asyncio.run(in_process())


async def _over_http(arguments: Namespace, work: Callable[[Client], Awaitable[T]]) -> T:
    url = arguments.url.rstrip("/").removesuffix("/v1")
    headers = {"Content-Type": "application/json"}
    if arguments.api_key:
        headers["Authorization"] = f"Bearer {arguments.api_key}"
    # A connection for each request, since a server may close one that waits while a long PDF is read.
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    timeout = aiohttp.ClientTimeout(sock_connect=30)
    async with aiohttp.ClientSession(headers=headers, connector=connector, timeout=timeout) as session:

        async def send(method: str, path: str, body: bytes) -> tuple[int, bytes]:
            try:
                async with session.request(method, url + path, data=body or None) as response:
                    return response.status, await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                raise UnavailableError(f"No answer from {url} ({type(error).__name__}). {_AGAIN}") from None

        model = arguments.engine_args.model
        return await work(await _connect(send, url, None if model == EngineArgs().model else model))


async def _connect(send: Send, where: str, model: str | None) -> Client:
    status, answer = await send("GET", "/v1/models", b"")
    try:
        contexts = {each["id"]: each["max_model_len"] for each in json.loads(answer)["data"]}
        model = model or next(iter(contexts))
    except (ValueError, LookupError, TypeError, StopIteration):
        reason = _error(answer).get("message", "It does not answer as a core server does.")
        raise ConfigError(f"Cannot list the models of {where} (HTTP {status}). {reason}") from None
    if model not in contexts:
        raise ConfigError(f"{where} serves {', '.join(contexts)}, not {model}.")
    return Client(send, model, contexts[model])


def _error(answer: bytes) -> Json:
    try:
        return dict(json.loads(answer)["error"])
    except (ValueError, LookupError, TypeError):
        return {}
