"""The table of routes that take JSON, and those of them that are short."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import TypeAlias

from socore._api.chat_completions import chat_completions, chat_prompt, open_images
from socore._api.completions import completions
from socore._api.context import Chunks, RequestContext
from socore._api.images.reader import Images
from socore._api.jobs import check_text_length, token_ids
from socore._api.output_spec import read_output_spec
from socore._api.requests import CheckRequest, DetokenizeRequest, TokenizeRequest
from socore._api.responses import respond
from socore._api.wire import Json, refuse

Handler: TypeAlias = Callable[[RequestContext, Json], Awaitable[Json | Chunks]]

RESPONSES = "/v1/responses"


async def responses(context: RequestContext, body: Json) -> Json | Chunks:
    async def chat(chat_body: Json) -> Json | AsyncGenerator[Json, None]:
        reply = await chat_completions(context, chat_body)
        # The first chunks are awaited here, so that an early failure is an HTTP status and not an event.
        return reply if isinstance(reply, dict) else one_by_one(context, await anext(reply), reply)

    reply = await respond(body, chat)
    return reply if isinstance(reply, dict) else as_chunks(reply)


async def one_by_one(context: RequestContext, first: list[Json], rest: Chunks) -> AsyncGenerator[Json, None]:
    async with aclosing(rest):
        for chunk in first:
            yield chunk
        try:
            async for ready in rest:
                for chunk in ready:
                    yield chunk
        except Exception as error:
            raise context.fail(error) from None


async def as_chunks(events: AsyncGenerator[Json, None]) -> Chunks:
    async with aclosing(events):
        async for event in events:
            yield [event]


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
    return await asyncio.wrap_future(runtime.compiler.check(constraint, spec.options))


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


HANDLERS: dict[str, Handler] = {
    "/v1/chat/completions": chat_completions,
    "/v1/completions": completions,
    RESPONSES: responses,
    "/v1/structured_outputs/check": check,
    "/tokenize": tokenize,
    "/detokenize": detokenize,
}
