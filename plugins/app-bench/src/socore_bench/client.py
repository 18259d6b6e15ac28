"""Sending the requests. Replies are parsed after the clock stops, since the server may share these cores."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from time import perf_counter
from typing import Any

import aiohttp
from attrs import define, field, frozen

from socore import ConfigError
from socore_bench.common.remote import HttpError, Remote


@frozen
class Target:
    url: str
    model: str | None
    api_key: str | None
    timeout: float
    stream: bool


@define
class Answer:
    latency: float
    first_token: float | None = None
    text: str = ""
    calls: list[tuple[str, str]] = field(factory=list)
    """Each call's name and arguments."""
    finish_reason: str | None = None
    usage: dict[str, Any] = field(factory=dict)
    error: str | None = None


@define
class _RawResponse:
    """What came back for one request, not yet parsed."""

    status: int | None = None
    failure: str | None = None
    latency: float = 0.0
    pieces: list[tuple[float, bytes]] = field(factory=list)
    """The body as it came, each piece with the seconds since the request was sent."""


async def time_requests(
    target: Target, warm_up: dict[str, Any], bodies: Sequence[dict[str, Any]], clients: int
) -> tuple[float, list[Answer]]:
    """Return the seconds that `bodies` took with `clients` in flight, and their answers in order."""
    async with AsyncExitStack() as stack:
        remote = Remote(target.url, target.api_key, target.timeout)
        stack.push_async_callback(remote.close)
        session, url = remote.session, f"{remote.url}/v1/chat/completions"
        common: dict[str, Any] = {"model": target.model or await _first_model(remote)}
        if target.stream:
            common |= {"stream": True, "stream_options": {"include_usage": True}}
        first, *payloads = [json.dumps(common | body).encode() for body in (warm_up, *bodies)]
        if error := _read(await _send(session, url, first), target.stream).error:
            raise ConfigError(f"The warm-up request to {url} failed: {error}")
        in_flight = asyncio.Semaphore(clients)

        async def send_in_turn(payload: bytes) -> _RawResponse:
            async with in_flight:
                return await _send(session, url, payload)

        start = perf_counter()
        responses = await asyncio.gather(*map(send_in_turn, payloads))
        seconds = perf_counter() - start
    return seconds, [_read(raw, target.stream) for raw in responses]


async def _first_model(remote: Remote) -> str:
    try:
        return str((await remote.call("/v1/models"))["data"][0]["id"])
    except (HttpError, LookupError, TypeError) as error:
        raise ConfigError(f"Cannot list the models at {remote.url}: {error}") from None


async def _send(session: aiohttp.ClientSession, url: str, payload: bytes) -> _RawResponse:
    raw = _RawResponse()
    start = perf_counter()
    try:
        async with session.post(url, data=payload) as response:
            raw.status = response.status
            async for piece in response.content.iter_any():
                raw.pieces.append((perf_counter() - start, piece))
    except (aiohttp.ClientError, TimeoutError) as error:
        raw.failure = f"{type(error).__name__}: {error}"
    raw.latency = perf_counter() - start
    return raw


def _read(raw: _RawResponse, streamed: bool) -> Answer:
    body = b"".join(piece for _, piece in raw.pieces)
    if raw.failure or raw.status != 200:
        error = raw.failure or f"HTTP {raw.status}: {body[:300].decode(errors='replace')}"
        return Answer(raw.latency, error=error)
    answer = Answer(raw.latency)
    try:
        for seconds, event in _events(raw.pieces) if streamed else [(None, body)]:
            _absorb(answer, json.loads(event), seconds)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        answer.error = f"not a chat completion ({type(error).__name__}: {error})"
    if answer.finish_reason is None and answer.error is None:
        answer.error = "the reply has no finish_reason"
    return answer


def _events(pieces: Sequence[tuple[float, bytes]]) -> Iterator[tuple[float | None, bytes]]:
    pending = b""
    for seconds, piece in pieces:
        *lines, pending = (pending + piece).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
                yield seconds, line[5:]


def _absorb(answer: Answer, event: dict[str, Any], seconds: float | None) -> None:
    """Add a chunk, or a whole reply, to `answer`."""
    if event.get("error"):
        answer.error = json.dumps(event["error"])
    answer.usage = event.get("usage") or answer.usage
    for choice in (event.get("choices") or [])[:1]:
        part = choice.get("delta") or choice.get("message") or {}
        written = any(part.get(key) for key in ("content", "tool_calls", "reasoning", "reasoning_content"))
        if written and answer.first_token is None:
            answer.first_token = seconds
        answer.text += part.get("content") or ""
        answer.finish_reason = choice.get("finish_reason") or answer.finish_reason
        for call in part.get("tool_calls") or ():
            index, function = call.get("index", len(answer.calls)), call.get("function") or {}
            if index == len(answer.calls):
                answer.calls.append(("", ""))
            name, arguments = answer.calls[index]
            answer.calls[index] = (
                name or function.get("name") or "",
                arguments + (function.get("arguments") or ""),
            )
