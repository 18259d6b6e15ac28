"""The Responses API, stateless, as a translation onto chat completions."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from socore._api.responses.reply import ResponseBuilder
from socore._api.responses.request import relocate, translate
from socore._api.wire import Json
from socore._errors import CoreError

__all__ = ["respond"]


async def respond(
    body: Json, chat: Callable[[Json], Awaitable[Json | AsyncGenerator[Json, None]]]
) -> Json | AsyncGenerator[Json, None]:
    """Return a response, or its events. `chat` answers a chat completions body with a reply or chunks."""
    chat_body, settings, origins = translate(body)
    try:
        reply = await chat(chat_body)
    except CoreError as error:
        relocate(error, body)
        raise
    builder = ResponseBuilder(settings, origins)
    if not isinstance(reply, dict):
        return _stream(reply, builder, body)
    builder.add(reply)
    response: Json = builder.finish()[-1]["response"]
    return response


async def _stream(
    chunks: AsyncGenerator[Json, None], builder: ResponseBuilder, body: Json
) -> AsyncGenerator[Json, None]:
    async with aclosing(chunks):
        try:
            async for chunk in chunks:
                for event in builder.add(chunk):
                    yield event
            last = builder.finish()
        except CoreError as error:
            relocate(error, body)
            last = builder.fail(error)
    for event in last:
        yield event
