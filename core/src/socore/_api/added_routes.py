"""The routes that plugins add, and the calls that their handlers make to the built-in ones."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from attrs import evolve

from socore._api import replies
from socore._api.context import Chunks, RequestContext
from socore._api.routes import HANDLERS, as_chunks, one_by_one
from socore._api.wire import Json, read_json
from socore._errors import RequestError
from socore._plugins.registry import Registry
from socore._plugins.route import Reply, Route, RouteRequest

logger = logging.getLogger("socore.api")


def route_table(registry: Registry, built_in: Callable[[str], bool]) -> dict[str, dict[str, Route]]:
    """Return the plugins' routes by path and method. One that is taken is left out, with a warning."""
    table: dict[str, dict[str, Route]] = {}
    for plugin, route in registry.collect("routes"):
        if built_in(route.path) or route.method in table.get(route.path, {}):
            logger.warning(
                "The plugin %s cannot add %s %s: it is taken.", plugin.name, route.method, route.path
            )
        else:
            table.setdefault(route.path, {})[route.method] = route
    return table


async def answer(
    route: Route, context: RequestContext, headers: Mapping[str, str], body: Json, get: Callable[[str], Json]
) -> Reply | Json | Chunks:
    """Run a plugin's handler. `get` gives the JSON of a built-in GET route."""
    request = RouteRequest(headers=headers, body=body, call=partial(_call, route, context, get))
    result = await route.handler(request)
    if isinstance(result, Reply):
        # A plugin may return one static reply many times, and each gets its own request id.
        return evolve(result, headers=dict(result.headers))
    return result if isinstance(result, dict) else as_chunks(result)


async def _call(
    route: Route, outer: RequestContext, get: Callable[[str], Json], path: str, body: Mapping[str, Any] | None
) -> Any:
    if route.open:
        raise RuntimeError(f"{route.path} is open, so its calls would bypass the key check.")
    return await call(outer, get, path, body)


async def call(
    outer: RequestContext, get: Callable[[str], Json], path: str, body: Mapping[str, Any] | None
) -> Any:
    if body is None:
        return get(path)
    if path not in HANDLERS:
        raise replies.NotFoundError(f"There is no built-in route POST {path[:200]}.")
    # By way of JSON, so that the body is checked exactly as a client's is.
    text = await outer.work(lambda: json.dumps(body, default=_as_dict))
    context = RequestContext(outer.runtime, outer.id, path, len(text), arrived=outer.arrived)
    outer.calls.append(context)
    try:
        data = await context.work(lambda: read_json(text, outer.runtime.frontend.max_nesting))
        result = await HANDLERS[path](context, data)
        if isinstance(result, dict):
            context.sequences = 0
            return result
        await outer.cleanup.enter_async_context(aclosing(result))
        return one_by_one(outer, await anext(result), result)
    except BaseException:
        context.sequences = 0
        raise


def _as_dict(value: object) -> Json:
    if not isinstance(value, Mapping):
        raise RequestError(f"A request holds only JSON values, but was given {value!r:.80}.")
    return dict(value)
