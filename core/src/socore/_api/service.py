"""The HTTP API with no web framework: the checks, request ids, logs and errors around each route."""

import asyncio
import json
import logging
import re
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from attrs import evolve

from socore._api import replies, routes
from socore._api.access import Access, is_preflight, preflight_headers
from socore._api.admission import Admission
from socore._api.context import RequestContext
from socore._api.router import Router
from socore._api.runtime import Runtime
from socore._api.wire import Json, read_json, refuse
from socore._config import EngineArgs, FrontendArgs
from socore._errors import CoreError
from socore._plugins.registry import BUILT_IN, Registry
from socore._plugins.route import Reply, Route

logger = logging.getLogger("socore.api")

_REQUEST_ID = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
_CLIENT_GONE = 499  # nginx's status for it. It is never sent, only logged and counted.


class Service:
    """A model behind OpenAI's HTTP API, for any web framework to call from one event loop.

    Making one loads the model. `on_death` is called, on another thread, if the engine fails for good.
    `plugins` adds plugin modules or objects by name, and leaves out an installed one that it maps to None.
    """

    def __init__(
        self,
        engine_args: EngineArgs,
        frontend_args: FrontendArgs | None = None,
        *,
        plugins: Mapping[str, object] | None = None,
        on_death: Callable[[BaseException], None] | None = None,
    ) -> None:
        frontend_args = frontend_args or FrontendArgs()
        registry = Registry.discover({**(plugins or {}), BUILT_IN: routes})
        self._router = Router(registry)
        self._access = Access(frontend_args)
        self._admission = Admission()
        self._runtime = Runtime(engine_args, frontend_args, registry, on_death)
        logger.info("Loaded %s: %s", engine_args.model, json.dumps(self._runtime.describe()))

    async def handle(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes, *, address: str | None = None
    ) -> Reply:
        """Answer one request, with an error reply if need be.

        `address` is the one that the host listens on. Given that, the service checks `Host` and a browser's
        origin, and does CORS. Cancelling this call, or closing a streamed body, stops the generation.
        """
        headers = {name.lower(): value for name, value in headers.items()}
        given_id = headers.get("x-request-id", "")
        request_id = given_id if _REQUEST_ID.fullmatch(given_id) else secrets.token_hex(16)
        context = RequestContext(self._runtime, request_id, path, len(body), headers)
        method = "GET" if method == "HEAD" else method
        by_method = self._router.find(path)
        # With the wrong method, a route still says which key header and error shape apply.
        route = by_method.get(method) or next(iter(by_method.values()), None)
        ids = {name: context.id for name in ("x-request-id", route.id_header if route else None) if name}
        cors: dict[str, str] = {}
        try:
            if address is not None:
                self._access.check_host(headers, address)
                cors = self._access.check_origin(headers, exposed=[*ids, "retry-after"])
            if cors and is_preflight(method, headers):
                return Reply(200, cors | preflight_headers(headers), b"")
            if not (route and route.open):
                context.tenant = self._access.check_key(headers, route.key_header if route else None)
            reply = await self._answer(context, self._check_head(context, method, by_method), body)
        except (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt, SystemExit):
            await self._finish(context, route, _CLIENT_GONE)
            raise
        except BaseException as error:  # A panic in a Rust library is no Exception.
            failure = context.fail(error)
            # Its frames hold the context and the body, in a cycle that only a full garbage collection frees.
            failure.__traceback__ = failure.__context__ = failure.__cause__ = None
            reply = replies.error_reply(failure, _error_body(route, failure))
        if isinstance(reply.body, bytes):
            await self._finish(context, route, reply.status)
        # A copy, since a route may return one static reply many times.
        return evolve(reply, headers=reply.headers | cors | ids)

    async def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """POST `body` to a JSON route, or with no body GET it, from within this process.

        Returns the reply's JSON, or for a stream an async generator of its chunks. A failure raises its
        `CoreError`. No key is needed, and a full queue refuses no call. Cancelling the call, or closing the
        generator, stops the generation.
        """
        results = self._run_call(RequestContext(self._runtime, secrets.token_hex(16), path), body)
        if (reply := await anext(results)) is None:
            return results
        await results.aclose()
        return reply

    async def drain(self, timeout: float) -> None:
        """Refuse new requests from now on, and wait at most `timeout` seconds for the others to end."""
        self._runtime.draining = True
        await self._admission.wait_until_idle(timeout)

    def close(self) -> None:
        """Stop the engine and the compile workers. Requests that are still running get a 503."""
        self._runtime.close()

    async def _run_call(
        self, context: RequestContext, body: Mapping[str, Any] | None
    ) -> AsyncGenerator[Json | None, None]:
        """Yield the whole reply, or else None and then the chunks. Once started, it always cleans up."""
        try:
            await self._admission.enter(context, limited=False)
            result = await self._router.call(context, context.path, body)
            yield result if isinstance(result, dict) else None
            async for chunk in result:
                yield chunk
        except CoreError:
            raise
        except Exception as error:
            raise context.fail(error) from error
        finally:
            self._admission.leave(context)
            await context.cleanup.aclose()

    def _check_head(self, context: RequestContext, method: str, by_method: Mapping[str, Route]) -> Route:
        if not by_method:
            # A plugin's open route with no title is one of a page's files.
            listed = [
                one
                for one in self._router.routes
                if one.title or not one.open or one.path in self._router.built_in
            ]
            known = ", ".join(dict.fromkeys(one.path for one in listed))
            raise replies.NotFoundError(f"There is no route {context.path[:200]}. These exist: {known}.")
        if method not in by_method:
            raise replies.WrongMethodError(next(iter(by_method.values())).path, ", ".join(by_method))
        # A framework need not read a body that says it is too large.
        limit, declared = self._runtime.frontend.max_body_size, context.headers.get("content-length", "")
        if context.size > limit or (declared.isdecimal() and float(declared) > limit):
            raise replies.TooLargeError(
                f"The request body is above the limit of {limit} bytes (--max-body-size)."
            )
        return by_method[method]

    async def _answer(self, context: RequestContext, route: Route, body: bytes) -> Reply:
        posted = route.method == "POST"
        # A plugin's GET may generate, by `call`, unless it is open.
        if posted or not (route.open or route.path in self._router.built_in):
            await self._admission.enter(context)
        if to_json := route.to_json:
            body = await context.work(partial(to_json, context.headers, body))
        result = await self._router.run(route, context, await self._read(context, body) if posted else {})
        if isinstance(result, dict):
            return replies.json_reply(result)
        reply = result if isinstance(result, Reply) else replies.event_reply(result)
        if isinstance(reply.body, bytes):
            return reply
        # The first write is awaited here, so that an early failure is an HTTP status and not an event.
        await context.cleanup.enter_async_context(aclosing(reply.body))
        stream = self._stream(context, route, reply, await anext(reply.body, b""), reply.body)
        await anext(stream)
        return evolve(reply, body=stream)

    async def _read(self, context: RequestContext, body: bytes) -> Json:
        frontend = self._runtime.frontend
        data = await context.work(lambda: read_json(body, frontend.max_nesting))
        if not isinstance(data, dict):
            refuse("", "must be a JSON object")
        if frontend.log_requests:
            logger.info("%s body %s", context.id, json.dumps(data))
        return data

    async def _stream(
        self,
        context: RequestContext,
        route: Route,
        reply: Reply,
        first: bytes,
        rest: AsyncGenerator[bytes, None],
    ) -> AsyncGenerator[bytes, None]:
        outcome, error_event = _CLIENT_GONE, b""
        try:
            yield b""  # `_answer` takes this: a generator that has not started would not clean up.
            yield first
            async for data in rest:
                yield data
            outcome = reply.status
        except Exception as error:
            failure = context.fail(error)
            if not reply.headers.get("content-type", "").startswith("text/event-stream"):
                raise  # Only a broken connection can tell this client that the body is cut short.
            error_event = replies.events([_error_body(route, failure)])
        finally:
            # A Responses stream tells of its failure in events of its own, and then ends as any other does.
            await self._finish(context, route, context.failure.status if context.failure else outcome)
        if ending := error_event + route.stream_end:
            yield ending

    async def _finish(self, context: RequestContext, route: Route | None, status: int) -> None:
        try:
            await context.cleanup.aclose()
        except Exception:
            logger.exception("%s failed while closing its streams", context.id)
        finally:
            self._admission.leave(context)
            label = route.path if route else "other"  # Never the client's own text.
            self._runtime.metrics.replied(label, status)
            if not (route and route.open):
                # An error's message may quote the request, so only its code is logged.
                code = f" {context.failure.code}" if context.failure else ""
                logger.info(
                    "%s %s %d%s %.3fs", context.id, label, status, code, time.monotonic() - context.arrived
                )


def pages(service: Service) -> dict[str, str]:
    """The title of each page that a plugin wants announced, by path."""
    return {route.path: route.title for route in service._router.routes if route.title}


def _error_body(route: Route | None, error: CoreError) -> Json:
    if route and route.error_body:
        try:
            return route.error_body(error)
        except Exception:
            logger.exception("The `error_body` of %s failed", route.path)
    return replies.error_body(error)
