"""Carries requests from aiohttp to a `Service`, and its replies back."""

from __future__ import annotations

import asyncio
from contextlib import aclosing
from typing import TYPE_CHECKING

from aiohttp import web

from socore._api.replies import error_reply
from socore._config import FrontendArgs
from socore._errors import RequestError
from socore._plugins.route import Reply

if TYPE_CHECKING:
    from socore._api.service import Service


def make_app(service: Service, args: FrontendArgs, address: str) -> web.Application:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            body = await _read(request, args)
            reply = await service.handle(request.method, request.path, request.headers, body, address=address)
            return await _send(request, reply, args.client_timeout)
        except web.RequestPayloadError:
            error = RequestError("The request body does not fit its Content-Encoding or Transfer-Encoding.")
            return await _send(request, error_reply(error), args.client_timeout)
        except (TimeoutError, ConnectionError):
            # Closing would wait for the client to take what is buffered.
            if request.transport:
                request.transport.abort()
            return web.Response(status=408)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    return app


async def _read(request: web.Request, args: FrontendArgs) -> bytes:
    """Read the body, but no more of it than the service needs to see that it is too large."""
    body = bytearray()
    if (request.content_length or 0) <= args.max_body_size:
        async with asyncio.timeout(args.client_timeout):
            while len(body) <= args.max_body_size and (more := await request.content.readany()):
                body += more
    return bytes(body)


async def _send(request: web.Request, reply: Reply, timeout: float) -> web.StreamResponse:
    if isinstance(reply.body, bytes):
        whole = web.Response(status=reply.status, headers=reply.headers, body=reply.body)
        async with asyncio.timeout(timeout):
            await whole.prepare(request)
            await whole.write_eof()
        return whole
    stream = web.StreamResponse(status=reply.status, headers=reply.headers)
    async with aclosing(reply.body):
        await stream.prepare(request)
        async for data in reply.body:
            async with asyncio.timeout(timeout):
                await stream.write(data)
    async with asyncio.timeout(timeout):
        await stream.write_eof()
    return stream
