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
from importlib.metadata import version

from prometheus_client import CONTENT_TYPE_LATEST

from socore._api import replies
from socore._api.context import Chunks, RequestContext
from socore._api.replies import Reply
from socore._api.routes import HANDLERS, RESPONSES
from socore._api.runtime import Runtime
from socore._api.wire import Json, read_json, refuse
from socore._config import EngineArgs, FrontendArgs
from socore._errors import UnavailableError
from socore._plugins.registry import Registry

logger = logging.getLogger("socore.api")

_MODELS = "/v1/models"
_OPEN_ROUTES = ("/health", "/version", "/metrics")
_METHODS = dict.fromkeys((*_OPEN_ROUTES, _MODELS), "GET") | dict.fromkeys(HANDLERS, "POST")
_REQUEST_ID = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
_CLIENT_GONE = 499  # nginx's status for it. It is never sent, only logged and counted.


class Service:
    """A model behind OpenAI's HTTP API, for any web framework to call from one event loop.

    Making one loads the model. `on_death` is called, on another thread, if the engine fails for good.
    """

    def __init__(
        self,
        engine_args: EngineArgs,
        frontend_args: FrontendArgs | None = None,
        *,
        registry: Registry | None = None,
        on_death: Callable[[BaseException], None] | None = None,
    ) -> None:
        frontend_args = frontend_args or FrontendArgs()
        self._runtime = Runtime(engine_args, frontend_args, registry, on_death)
        self._keys = [_digest(key) for key in frontend_args.api_key]
        self._version = version("core")
        self._created = int(time.time())
        self._open: set[RequestContext] = set()
        self._idle = asyncio.Event()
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
            route=_route(path),
            size=len(body),
        )
        try:
            self._check_head(context, method, path, headers)
            reply = await self._post(context, body) if method == "POST" else self._get(context, path)
        except (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt, SystemExit):
            self._finish(context, _CLIENT_GONE)
            raise
        except BaseException as error:  # A panic in a Rust library is no Exception.
            reply = replies.error_reply(context.fail(error))
        if isinstance(reply.body, bytes):
            self._finish(context, reply.status)
        reply.headers["x-request-id"] = context.id
        return reply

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

    def _check_head(
        self, context: RequestContext, method: str, path: str, headers: Mapping[str, str]
    ) -> None:
        if self._keys and context.route not in _OPEN_ROUTES:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            given = _digest(key.strip())
            matches = [hmac.compare_digest(given, known) for known in self._keys]
            if scheme.lower() != "bearer" or not any(matches):
                raise replies.KeyRefusedError(
                    "The Authorization header must be `Bearer` and a valid API key."
                )
        allowed = _METHODS.get(context.route)
        if allowed is None:
            raise replies.NotFoundError(
                f"There is no route {path[:200]}. These exist: {', '.join(_METHODS)}."
            )
        if allowed != ("GET" if method == "HEAD" else method):
            raise replies.WrongMethodError(context.route, allowed)
        # A framework need not read a body that says it is too large.
        limit, declared = self._runtime.frontend.max_body_size, headers.get("content-length", "")
        if context.size > limit or (declared.isdecimal() and float(declared) > limit):
            raise replies.TooLargeError(
                f"The request body is above the limit of {limit} bytes (--max-body-size)."
            )

    def _get(self, context: RequestContext, path: str) -> Reply:
        match context.route:
            case "/health":
                self._check_serving()
                return replies.json_reply({"status": "ok"})
            case "/version":
                return replies.json_reply({"version": self._version})
            case "/metrics":
                return Reply(200, {"content-type": CONTENT_TYPE_LATEST}, self._runtime.metrics.render())
        if name := path.removeprefix(_MODELS).removeprefix("/"):
            return replies.json_reply(self._model(context.check_model(name)))
        return replies.json_reply({"object": "list", "data": list(map(self._model, self._runtime.names))})

    def _model(self, name: str) -> Json:
        return {
            "id": name,
            "object": "model",
            "created": self._created,
            "owned_by": "core",
            "max_model_len": self._runtime.engine.context,
        }

    async def _post(self, context: RequestContext, body: bytes) -> Reply:
        self._admit(context)
        frontend = self._runtime.frontend
        data = await context.work(lambda: read_json(body, frontend.max_nesting))
        if not isinstance(data, dict):
            refuse("", "must be a JSON object")
        if frontend.log_requests:
            logger.info("%s body %s", context.id, json.dumps(data))
        result = await HANDLERS[context.route](context, data)
        if isinstance(result, dict):
            return replies.json_reply(result)
        stream = self._stream(context, result, await anext(result))
        await anext(stream)
        return Reply(200, dict(replies.STREAM_HEADERS), stream)

    async def _stream(
        self, context: RequestContext, chunks: Chunks, first: list[Json]
    ) -> AsyncGenerator[bytes, None]:
        status, last_words = _CLIENT_GONE, b""
        try:
            async with aclosing(chunks):
                yield b""  # `_post` takes this: a generator that has not started would not clean up.
                yield replies.events(first)
                async for ready in chunks:
                    yield replies.events(ready)
            status = 200
        except Exception as error:
            last_words = replies.events([replies.error_body(context.fail(error))])
        finally:
            # A Responses stream tells of its failure in events of its own, and then ends as any other does.
            self._finish(context, context.failure.status if context.failure else status)
        if last_words:
            yield last_words
        if context.route != RESPONSES:
            yield replies.DONE

    def _check_serving(self) -> None:
        if self._draining:
            raise UnavailableError("The server is shutting down.")
        if not self._runtime.engine.alive:
            raise UnavailableError("The engine has stopped.")

    def _admit(self, context: RequestContext) -> None:
        self._check_serving()
        limit = self._runtime.frontend.max_queued_requests
        if sum(other.sequences for other in self._open) >= self._runtime.args.max_num_seqs + limit:
            raise UnavailableError(
                f"The queue is at its limit of {limit} (--max-queued-requests). Try again shortly.",
                code="overloaded",
            )
        self._open.add(context)

    def _finish(self, context: RequestContext, status: int) -> None:
        self._open.discard(context)
        if not self._open:
            self._idle.set()
        self._runtime.metrics.replied(context.route, status)
        if context.route not in _OPEN_ROUTES:
            # An error's message may quote the request, so only its code is logged.
            code = f" {context.failure.code}" if context.failure else ""
            seconds = time.monotonic() - context.arrived
            logger.info("%s %s %d%s %.3fs", context.id, context.route, status, code, seconds)


def _route(path: str) -> str:
    if path.startswith(f"{_MODELS}/"):
        return _MODELS
    return path if path in _METHODS else "other"


def _digest(key: str) -> bytes:
    """Digests are all of one length, so comparing them does not even give away the length of a key."""
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()
