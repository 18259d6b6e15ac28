"""POST /v1/messages and POST /v1/messages/count_tokens."""

import asyncio
from collections.abc import AsyncGenerator

from socore import Reply, RequestError, RouteRequest
from socore_anthropic.errors import refuse, relocated
from socore_anthropic.reply import Writer
from socore_anthropic.translation import translate
from socore_anthropic.wire import Json


async def create_message(request: RouteRequest) -> Reply | AsyncGenerator[Json, None]:
    translation = await asyncio.to_thread(translate, request.body)
    asked = translation.request
    if asked.max_tokens is None:
        refuse("max_tokens", "is required")
    with relocated(translation.places):
        chat, count, context = await _measure(request, translation.chat)
        if count >= context:
            message = f"{count} tokens > {context - 1} maximum. The context has {context} (--max-model-len)."
            raise RequestError(message, param="messages", code="context_length_exceeded")
        # Unlike chat, this API takes a `max_tokens` that the context has no room for. Agents rely on that.
        # One of 0 asks only for the prompt to be cached, which takes a token that the writer drops.
        chat = chat | {"max_tokens": min(asked.max_tokens or 1, context - count)}
        if asked.stream:
            chat |= {"stream": True, "stream_options": {"include_usage": True}}
        reply = await request.call("/v1/chat/completions", chat)
    writer = Writer(translation, count, fills_context=count + asked.max_tokens > context)
    if asked.stream:
        return writer.events(reply)
    return Reply(200, {"content-type": "application/json"}, writer.whole(reply))


async def count_tokens(request: RouteRequest) -> Json:
    translation = await asyncio.to_thread(translate, request.body)
    with relocated(translation.places):
        _, count, _ = await _measure(request, translation.chat)
    return {"input_tokens": count}


async def _measure(request: RouteRequest, chat: Json) -> tuple[Json, int, int]:
    """Return the chat request as the model can take it, and the lengths of its prompt and of the context."""
    try:
        reply = await request.call("/tokenize", chat)
    except RequestError as error:
        if error.param != "thinking_token_budget" or chat["thinking_token_budget"] is None:
            raise
        # The model has no thinking, and so keeps to any budget. Agents send one whatever the model.
        return await _measure(request, chat | {"thinking_token_budget": None})
    return chat, reply["count"], reply["max_model_len"]
