"""One replica: a `Service` behind ASGI."""

import asyncio
import logging
from contextlib import aclosing

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from socore import EngineArgs, FrontendArgs, Service


class Replica:
    def __init__(self, engine_args: EngineArgs, frontend_args: FrontendArgs) -> None:
        logging.basicConfig()
        logging.getLogger("socore").setLevel(frontend_args.log_level.upper())
        self._args = frontend_args
        self._service = Service(engine_args, frontend_args)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return Starlette(routes=[Mount("", self._answer)])

    async def check_health(self) -> None:
        """Ray replaces a replica for which this raises."""
        reply = await self._service.handle("GET", "/health", {}, b"")
        if reply.status != 200:
            raise RuntimeError(f"/health answered {reply.status}: {reply.body!r}")

    def __del__(self) -> None:
        # Ray calls this once the replica has drained, and also after a constructor that raised.
        if hasattr(self, "_service"):
            self._service.close()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """When a client goes, Ray cancels this call, and that is what aborts its jobs."""
        request = Request(scope, receive)
        try:
            body = await self._read(request)
        except (TimeoutError, ClientDisconnect):
            await Response(status_code=408)(scope, receive, send)
            return
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        address, _ = scope.get("server") or ("", None)  # The one at which Ray's proxy took the connection.
        reply = await self._service.handle(request.method, path, request.headers, body, address=address)
        if isinstance(reply.body, bytes):
            await Response(reply.body, reply.status, reply.headers)(scope, receive, send)
            return
        # Starlette's StreamingResponse would leave a cancelled stream open until it is collected.
        async with aclosing(reply.body):
            headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()]
            await send({"type": "http.response.start", "status": reply.status, "headers": headers})
            async for data in reply.body:
                await send({"type": "http.response.body", "body": data, "more_body": True})
            await send({"type": "http.response.body"})

    async def _read(self, request: Request) -> bytes:
        """Read the body, but no more of it than the service needs to see that it is too large."""
        body = bytearray()
        async with asyncio.timeout(self._args.client_timeout):
            async for piece in request.stream():
                body += piece
                if len(body) > self._args.max_body_size:
                    break
        return bytes(body)
