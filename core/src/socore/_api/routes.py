"""The table of routes that take JSON, and those of them that are short."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from typing import TypeAlias

from socore._api.chat_completions import chat_completions, plan_chat
from socore._api.completions import completions, decode_prompt, encode_prompt
from socore._api.exchange import Chunks, Exchange
from socore._api.jobs import token_ids
from socore._api.requests import CheckRequest, DetokenizeRequest, TokenizeRequest
from socore._api.responses import respond
from socore._api.wanted import read_wanted
from socore._api.wire import Json, refuse

Handler: TypeAlias = Callable[[Exchange, Json], Awaitable[Json | Chunks]]

RESPONSES = "/v1/responses"


async def responses(exchange: Exchange, body: Json) -> Json | Chunks:
    streams = AsyncExitStack()

    async def chat(chat_body: Json) -> Json | AsyncGenerator[Json, None]:
        reply = await chat_completions(exchange, chat_body)
        if isinstance(reply, dict):
            return reply
        chunks = await streams.enter_async_context(aclosing(reply))
        return (chunk async for ready in chunks for chunk in ready)

    reply = await respond(body, chat)
    if isinstance(reply, dict):
        return reply

    async def events() -> Chunks:
        async with streams:
            async for event in reply:
                yield [event]

    return events()


async def check(exchange: Exchange, body: Json) -> Json:
    runtime = exchange.runtime
    request = await exchange.read(body, CheckRequest)
    wanted = await exchange.work(lambda: read_wanted(request, runtime))
    constraint = wanted.answer
    if request.tools:
        constraint = (await exchange.work(lambda: plan_chat(runtime, request, wanted))).constraint
    if constraint is None:
        refuse("", "has no constraint to check. Give `schema`, `response_format` or `structured_outputs`")
    runtime.require_masks(constraint)
    return await asyncio.wrap_future(runtime.compiler.check(constraint, wanted.options))


async def tokenize(exchange: Exchange, body: Json) -> Json:
    runtime = exchange.runtime
    request = await exchange.read(body, TokenizeRequest)
    if (request.prompt is None) == (not request.messages):
        refuse("", "must have either `prompt` or `messages`")

    def describe() -> Json:
        if request.prompt is None:
            tokens = list(plan_chat(runtime, request, read_wanted(request, runtime)).prompt)
        else:
            tokens = encode_prompt(runtime, request.prompt, request.add_special_tokens)
        pieces = map(runtime.tokenizer.backend.id_to_token, tokens)
        return {
            "count": len(tokens),
            "max_model_len": runtime.engine.context,
            "tokens": tokens,
            "token_strs": list(pieces) if request.return_token_strs else None,
        }

    return await exchange.work(describe)


async def detokenize(exchange: Exchange, body: Json) -> Json:
    runtime = exchange.runtime
    request = await exchange.read(body, DetokenizeRequest)
    return {
        "prompt": await exchange.work(
            lambda: decode_prompt(runtime, token_ids(runtime, request.tokens, "tokens"))
        )
    }


HANDLERS: dict[str, Handler] = {
    "/v1/chat/completions": chat_completions,
    "/v1/completions": completions,
    RESPONSES: responses,
    "/v1/structured_outputs/check": check,
    "/tokenize": tokenize,
    "/detokenize": detokenize,
}
