"""The core's own routes, as a plugin, with the handlers that are short."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, Literal, cast

from prometheus_client import CONTENT_TYPE_LATEST

from socore._api.chat_completions import chat_completions, chat_prompt, open_images
from socore._api.completions import completions
from socore._api.context import ContextRequest, RequestContext
from socore._api.images import Images
from socore._api.jobs import check_text_length, token_ids
from socore._api.openapi import describe_api
from socore._api.output_spec import read_output_spec
from socore._api.requests import CheckRequest, DetokenizeRequest, TokenizeRequest
from socore._api.responses import respond, send, translate
from socore._api.wire import Json, refuse
from socore._plugins.hooks import hookimpl
from socore._plugins.route import Reply, Route

MODELS = "/v1/models"
_DONE = b"data: [DONE]\n\n"
_VERSION = version("core")


@hookimpl
def routes() -> Sequence[Route]:
    return [
        _route("GET", "/health", health, open=True),
        _route("GET", "/version", server_version, open=True),
        _route("GET", "/metrics", metrics, open=True),
        _route("GET", "/openapi.json", openapi),
        _route("GET", MODELS, models),
        _route("POST", "/v1/chat/completions", chat_completions, stream_end=_DONE),
        _route("POST", "/v1/completions", completions, stream_end=_DONE),
        _route("POST", "/v1/responses", responses),
        _route("POST", "/v1/responses/input_tokens", input_tokens),
        _route("POST", "/v1/structured_outputs/check", check),
        _route("POST", "/tokenize", tokenize),
        _route("POST", "/detokenize", detokenize),
    ]


def _route(
    method: Literal["GET", "POST"],
    path: str,
    handler: Callable[[RequestContext, Json], Awaitable[Any]],
    **fields: Any,
) -> Route:
    return Route(
        method=method,
        path=path,
        handler=lambda request: handler(cast(ContextRequest, request).context, request.body),
        **fields,
    )


async def health(context: RequestContext, _: Json) -> Json:
    context.runtime.check_serving()
    return {"status": "ok"}


async def server_version(*_: object) -> Json:
    return {"version": _VERSION}


async def metrics(context: RequestContext, _: Json) -> Reply:
    return Reply(200, {"content-type": CONTENT_TYPE_LATEST}, context.runtime.metrics.render())


async def openapi(context: RequestContext, _: Json) -> Json:
    return describe_api(_VERSION, routes(), keyed=bool(context.runtime.frontend.api_key))


async def models(context: RequestContext, _: Json) -> Json:
    runtime = context.runtime

    def describe(name: str) -> Json:
        task = runtime.tasks.get(name)
        return {
            "id": name,
            "object": "model",
            "created": runtime.created,
            "owned_by": "core",
            "fingerprint": task.fingerprint if task else runtime.args.fingerprint(name),
            "task": task is not None,
            "max_model_len": runtime.engine.context,
            "input_modalities": ["text", "image"] if runtime.images.supported and not task else ["text"],
        }

    if name := context.path.removeprefix(MODELS).removeprefix("/"):
        return describe(context.check_model(name))
    return {"object": "list", "data": list(map(describe, runtime.names))}


async def responses(context: RequestContext, body: Json) -> Json | AsyncGenerator[Json, None]:
    async def chat(chat_body: Json) -> Json | AsyncGenerator[Json, None]:
        reply = await chat_completions(context, chat_body)
        return reply if isinstance(reply, dict) else await context.start_stream(reply)

    return await respond(await context.work(lambda: translate(body)), chat, _max_images(context))


async def input_tokens(context: RequestContext, body: Json) -> Json:
    translation = await context.work(lambda: translate(body))
    counted = await send(translation, partial(tokenize, context), _max_images(context))
    return {"object": "response.input_tokens", "input_tokens": counted["count"]}


def _max_images(context: RequestContext) -> int:
    return context.runtime.args.max_images if context.runtime.images.supported else 0


async def check(context: RequestContext, body: Json) -> Json:
    runtime = context.runtime
    request = await context.read(body, CheckRequest)
    spec = await context.work(lambda: read_output_spec(request, runtime))
    constraint = spec.answer
    if request.tools:
        async with open_images(runtime, request) as images:
            constraint = (await context.work(lambda: chat_prompt(runtime, request, spec, images))).constraint
    if constraint is None:
        refuse("", "has no constraint to check. Give `schema`, `response_format` or `structured_outputs`")
    runtime.require_masks(constraint)
    return await asyncio.wrap_future(runtime.compiler.check(constraint, spec, context.tenant))


async def tokenize(context: RequestContext, body: Json) -> Json:
    runtime = context.runtime
    request = await context.read(body, TokenizeRequest)
    if (request.prompt is None) == (not request.messages):
        refuse("", "must have either `prompt` or `messages`")

    def describe(images: Images) -> Json:
        if request.prompt is None:
            tokens = list(chat_prompt(runtime, request, read_output_spec(request, runtime), images).prompt)
        else:
            check_text_length(runtime, len(request.prompt), "prompt")
            tokens = runtime.encode(request.prompt, add_special_tokens=request.add_special_tokens)
        pieces = map(runtime.tokenizer.backend.id_to_token, tokens)
        return {
            "count": len(tokens),
            "max_model_len": runtime.engine.context,
            "tokens": tokens,
            "token_strs": list(pieces) if request.return_token_strs else None,
        }

    async with open_images(runtime, request) as images:
        return await context.work(lambda: describe(images))


async def detokenize(context: RequestContext, body: Json) -> Json:
    runtime = context.runtime
    request = await context.read(body, DetokenizeRequest)
    return {
        "prompt": await context.work(lambda: runtime.decode(token_ids(runtime, request.tokens, "tokens")))
    }
