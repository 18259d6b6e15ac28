"""Finds the route for a path, and runs its handler for a client or for a call from within the process."""

import json
import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from socore._api.context import ContextRequest, RequestContext
from socore._api.replies import NotFoundError
from socore._api.routes import MODELS
from socore._api.wire import Json, read_json
from socore._errors import RequestError
from socore._plugins.registry import BUILT_IN, Registry
from socore._plugins.route import Reply, Route

logger = logging.getLogger("socore.api")


class Router:
    def __init__(self, registry: Registry) -> None:
        """A route that is taken is left out, with a warning. The core's paths are taken for all methods."""
        self._table: dict[str, dict[str, Route]] = {}
        self.built_in: set[str] = set()
        for plugin, route in registry.collect("routes"):
            rivals = self.find(route.path)
            if route.method in rivals or any(rival.path in self.built_in for rival in rivals.values()):
                logger.warning(
                    "The plugin %s cannot add %s %s: it is taken.", plugin.name, route.method, route.path
                )
                continue
            self._table.setdefault(route.path, {})[route.method] = route
            if plugin.name == BUILT_IN:
                self.built_in.add(route.path)
        self.routes = [route for by_method in self._table.values() for route in by_method.values()]

    def find(self, path: str) -> Mapping[str, Route]:
        """Return the routes of a path, by method."""
        return self._table.get(MODELS if path.startswith(f"{MODELS}/") else path, {})

    async def run(
        self, route: Route, context: RequestContext, body: Json
    ) -> Reply | Json | AsyncGenerator[Any, None]:
        call = partial(self._refuse_call, route) if route.open else partial(self.call, context)
        return await route.handler(
            ContextRequest(headers=context.headers, body=body, call=call, context=context)
        )

    async def call(self, outer: RequestContext, path: str, body: Mapping[str, Any] | None) -> Any:
        """Answer as `RouteRequest.call` says. The call shares the id, the key and the end of `outer`."""
        method = "GET" if body is None else "POST"
        if (route := self.find(path).get(method)) is None:
            raise NotFoundError(f"There is no route {method} {path[:200]}.")
        # By way of JSON, so that the body is checked exactly as a client's is.
        text = await outer.work(lambda: json.dumps(body or {}, default=_as_dict))
        context = outer.begin_call(path, len(text))
        try:
            data = await context.work(lambda: read_json(text, outer.runtime.frontend.max_nesting))
            result = await self.run(route, context, data)
            if isinstance(result, Reply):
                result = _json_of(result, path)
            if isinstance(result, dict):
                context.end_call()
                return result
            await outer.cleanup.enter_async_context(aclosing(result))
            return await outer.start_stream(result)
        except BaseException:
            context.end_call()
            raise

    async def _refuse_call(self, route: Route, *_: object) -> None:
        raise RuntimeError(f"{route.path} is open, so its calls would bypass the key check.")


def _json_of(reply: Reply, path: str) -> Json:
    is_json = reply.headers.get("content-type", "").startswith("application/json")
    if not (is_json and reply.status < 300 and isinstance(reply.body, bytes)):
        raise RequestError(f"{path} answered {reply.status}, with no JSON result for a call to return.")
    return dict(json.loads(reply.body))


def _as_dict(value: object) -> Json:
    if not isinstance(value, Mapping):
        raise RequestError(f"A request holds only JSON values, but was given {value!r:.80}.")
    return dict(value)
