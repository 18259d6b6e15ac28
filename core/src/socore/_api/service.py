"""The HTTP API with no web framework: routing, the key check, limits, request ids, logs and errors."""

import asyncio
import hashlib
import hmac
import json
import logging
import re
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

from attrs import evolve
from prometheus_client import CONTENT_TYPE_LATEST

from socore._api import added_routes, replies
from socore._api.context import Chunks, RequestContext
from socore._api.entrance import Entrance
from socore._api.openapi import describe_api
from socore._api.routes import HANDLERS, RESPONSES
from socore._api.runtime import Runtime
from socore._api.wire import Json, read_json, refuse
from socore._config import EngineArgs, FrontendArgs
from socore._errors import CoreError, UnavailableError
from socore._plugins.registry import Registry
from socore._plugins.route import Reply, Route

logger = logging.getLogger("socore.api")

_MODELS = "/v1/models"
_OPENAPI = "/openapi.json"
_OPEN_ROUTES = ("/health", "/version", "/metrics")
_METHODS = dict.fromkeys((*_OPEN_ROUTES, _OPENAPI, _MODELS), "GET") | dict.fromkeys(HANDLERS, "POST")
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
        registry = Registry.discover(plugins)
        self._added = added_routes.route_table(registry, lambda path: _route(path) in _METHODS)
        self._runtime = Runtime(engine_args, frontend_args, registry, on_death)
        self._keys = [_digest(key) for key in frontend_args.api_key]
        self._version = version("core")
        self._created = int(time.time())
        self._open: set[RequestContext] = set()
        self._idle = asyncio.Event()
        self._entrance = Entrance()
        self._draining = False
        logger.info("Loaded %s: %s", engine_args.model, json.dumps(self._runtime.describe()))

    async def handle(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Reply:
        """Answer one request, with an error reply if need be.

        Cancelling this call, or closing a streamed body, stops the generation.
        """
        headers = {name.lower(): value for name, value in headers.items()}
        given_id = headers.get("x-request-id", "")
        context = RequestContext(
            self._runtime,
            id=given_id if _REQUEST_ID.fullmatch(given_id) else secrets.token_hex(16),
            route=path if path in self._added else _route(path),
            size=len(body),
        )
        method = "GET" if method == "HEAD" else method
        by_method = self._added.get(path, {})
        # With the wrong method, a plugin's route still says which key header and error shape apply.
        added = by_method.get(method) or next(iter(by_method.values()), None)
        try:
            self._check_key(context, headers, added)
            self._check_head(context, method, path, headers)
            reply = await self._answer(context, path, headers, body, added)
        except (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt, SystemExit):
            await self._finish(context, _CLIENT_GONE, added)
            raise
        except BaseException as error:  # A panic in a Rust library is no Exception.
            failure = context.fail(error)
            # Its frames hold the context and the body, in a cycle that only a full garbage collection frees.
            failure.__traceback__ = failure.__context__ = failure.__cause__ = None
            reply = replies.error_reply(failure, _error_body(added, failure))
        if isinstance(reply.body, bytes):
            await self._finish(context, reply.status, added)
        reply.headers["x-request-id"] = context.id
        return reply

    async def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """POST `body` to a JSON route, or with no body GET it, from within this process.

        Returns the reply's JSON, or for a stream an async generator of its chunks. A failure raises its
        `CoreError`. No key is needed, and a full queue refuses no call. Cancelling the call, or closing the
        generator, stops the generation.
        """
        context = RequestContext(self._runtime, id=secrets.token_hex(16), route=_route(path))
        results = self._run_call(context, path, body)
        if (reply := await anext(results)) is None:
            return results
        await results.aclose()
        return reply

    async def _run_call(
        self, context: RequestContext, path: str, body: Mapping[str, Any] | None
    ) -> AsyncGenerator[Json | None, None]:
        """Yield the whole reply, or else None and then the chunks. Once started, it always cleans up."""
        try:
            self._check_serving()
            self._open.add(context)
            await self._entrance.enter()
            result = await added_routes.call(context, partial(self._get, context), path, body)
            yield result if isinstance(result, dict) else None
            async for chunk in result:
                yield chunk
        except CoreError:
            raise
        except Exception as error:
            raise context.fail(error) from error
        finally:
            self._open.discard(context)
            if not self._open:
                self._idle.set()
            await context.cleanup.aclose()

    async def drain(self, timeout: float) -> None:
        """Refuse new requests from now on, and wait at most `timeout` seconds for the others to end."""
        self._draining = True
        if self._open:
            self._idle.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), timeout)

    def close(self) -> None:
        """Stop the engine and the compile workers. Requests that are still running get a 503."""
        self._draining = True
        self._runtime.close()

    def _check_key(self, context: RequestContext, headers: Mapping[str, str], added: Route | None) -> None:
        if not self._keys or _is_open(context, added):
            return
        scheme, _, key = headers.get("authorization", "").partition(" ")
        given = [key] if scheme.lower() == "bearer" else []
        advice = "The Authorization header must be `Bearer` and a valid API key."
        if added and (name := added.key_header):
            given += filter(None, [headers.get(name.lower())])
            advice = f"The {name} header must be a valid API key."
        matches = [hmac.compare_digest(_digest(one.strip()), known) for one in given for known in self._keys]
        if not any(matches):
            raise replies.KeyRefusedError(advice)

    def _check_head(
        self, context: RequestContext, method: str, path: str, headers: Mapping[str, str]
    ) -> None:
        if context.route == "other":
            added = [route for by_method in self._added.values() for route in by_method.values()]
            # An open route with no title is one of a page's files.
            known = ", ".join(_METHODS | {route.path: "" for route in added if route.title or not route.open})
            raise replies.NotFoundError(f"There is no route {path[:200]}. These exist: {known}.")
        allowed = list(self._added.get(path) or [_METHODS[context.route]])
        if method not in allowed:
            raise replies.WrongMethodError(context.route, ", ".join(allowed))
        # A framework need not read a body that says it is too large.
        limit, declared = self._runtime.frontend.max_body_size, headers.get("content-length", "")
        if context.size > limit or (declared.isdecimal() and float(declared) > limit):
            raise replies.TooLargeError(
                f"The request body is above the limit of {limit} bytes (--max-body-size)."
            )

    async def _answer(
        self, context: RequestContext, path: str, headers: Mapping[str, str], body: bytes, added: Route | None
    ) -> Reply:
        posted = (added.method if added else _METHODS[context.route]) == "POST"
        if posted or (added and not added.open):
            await self._admit(context)
        data = await self._read(context, body) if posted else {}
        if added:
            result = await added_routes.answer(added, context, headers, data, partial(self._get, context))
        elif posted:
            result = await HANDLERS[path](context, data)
        elif path == "/metrics":
            result = Reply(200, {"content-type": CONTENT_TYPE_LATEST}, self._runtime.metrics.render())
        else:
            result = self._get(context, path)

        if isinstance(result, dict):
            return replies.json_reply(result)
        reply = (
            result if isinstance(result, Reply) else Reply(200, dict(replies.STREAM_HEADERS), _events(result))
        )
        if isinstance(reply.body, bytes):
            return reply
        # The first write is awaited here, so that an early failure is an HTTP status and not an event.
        await context.cleanup.enter_async_context(aclosing(reply.body))
        stream = self._stream(context, reply, await anext(reply.body, b""), reply.body, added)
        await anext(stream)
        return evolve(reply, body=stream)

    def _get(self, context: RequestContext, path: str) -> Json:
        if path == "/health":
            self._check_serving()
            return {"status": "ok"}
        if path == "/version":
            return {"version": self._version}
        if path == _OPENAPI:
            keyed = [route for route in _METHODS if self._keys and route not in _OPEN_ROUTES]
            return describe_api(self._version, _METHODS, keyed)
        if _route(path) != _MODELS:
            raise replies.NotFoundError(f"There is no built-in JSON route GET {path[:200]}.")
        if name := path.removeprefix(_MODELS).removeprefix("/"):
            return self._model(context.check_model(name))
        return {"object": "list", "data": list(map(self._model, self._runtime.names))}

    def _model(self, name: str) -> Json:
        return {
            "id": name,
            "object": "model",
            "created": self._created,
            "owned_by": "core",
            "fingerprint": self._runtime.args.fingerprint(name),
            "max_model_len": self._runtime.engine.context,
        }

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
        reply: Reply,
        first: bytes,
        rest: AsyncGenerator[bytes, None],
        added: Route | None,
    ) -> AsyncGenerator[bytes, None]:
        outcome, last_words = _CLIENT_GONE, b""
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
            last_words = replies.events([_error_body(added, failure)])
        finally:
            # A Responses stream tells of its failure in events of its own, and then ends as any other does.
            await self._finish(context, context.failure.status if context.failure else outcome, added)
        if last_words:
            yield last_words
        if not added and context.route != RESPONSES:
            yield replies.DONE

    def _check_serving(self) -> None:
        if self._draining:
            raise UnavailableError("The server is shutting down.")
        if not self._runtime.engine.alive:
            raise UnavailableError("The engine has stopped.")

    async def _admit(self, context: RequestContext) -> None:
        self._check_serving()
        context.sequences = 0  # It takes no place while it waits to be read.
        self._open.add(context)
        await self._entrance.enter()
        limit = self._runtime.frontend.max_queued_requests
        if sum(other.places for other in self._open) >= self._runtime.args.max_num_seqs + limit:
            raise UnavailableError(
                f"The queue is at its limit of {limit} (--max-queued-requests). Try again shortly.",
                code="overloaded",
            )
        context.sequences = 1

    async def _finish(self, context: RequestContext, status: int, added: Route | None) -> None:
        try:
            await context.cleanup.aclose()
        except Exception:
            logger.exception("%s failed while closing its streams", context.id)
        finally:
            self._record_end(context, status, added)

    def _record_end(self, context: RequestContext, status: int, added: Route | None) -> None:
        self._open.discard(context)
        if not self._open:
            self._idle.set()
        self._runtime.metrics.replied(context.route, status)
        if not _is_open(context, added):
            # An error's message may quote the request, so only its code is logged.
            code = f" {context.failure.code}" if context.failure else ""
            seconds = time.monotonic() - context.arrived
            logger.info("%s %s %d%s %.3fs", context.id, context.route, status, code, seconds)


def pages(service: Service) -> dict[str, str]:
    """The title of each page that a plugin wants announced, by path."""
    routes = [route for by_method in service._added.values() for route in by_method.values()]
    return {route.path: route.title for route in routes if route.title}


async def _events(chunks: Chunks) -> AsyncGenerator[bytes, None]:
    async with aclosing(chunks):
        async for ready in chunks:
            yield replies.events(ready)


def _error_body(added: Route | None, error: CoreError) -> Json:
    if added and added.error_body:
        try:
            return added.error_body(error)
        except Exception:
            logger.exception("The `error_body` of %s failed", added.path)
    return replies.error_body(error)


def _is_open(context: RequestContext, added: Route | None) -> bool:
    return added.open if added else context.route in _OPEN_ROUTES


def _route(path: str) -> str:
    if path.startswith(f"{_MODELS}/"):
        return _MODELS
    return path if path in _METHODS else "other"


def _digest(key: str) -> bytes:
    """Digests are all of one length, so comparing them does not even give away the length of a key."""
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()
