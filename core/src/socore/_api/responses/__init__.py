"""The Responses API, stateless, as a translation onto chat completions."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import TypeVar

from socore._api.responses.reply import ResponseBuilder
from socore._api.responses.request import Translation, translate
from socore._api.wire import Json
from socore._errors import CoreError

__all__ = ["respond", "send", "translate"]

T = TypeVar("T")

_IMAGE = re.compile(r"messages\[(\d+)]\.content\[(\d+)]\.image_url\.url")


async def respond(
    translation: Translation,
    chat: Callable[[Json], Awaitable[Json | AsyncGenerator[Json, None]]],
    max_images: int,
) -> Json | AsyncGenerator[Json, None]:
    """Return a response, or its events. `chat` answers a chat completions body with a reply or chunks."""
    reply = await send(translation, chat, max_images)
    builder = ResponseBuilder(translation)
    if not isinstance(reply, dict):
        return _stream(reply, builder, translation)
    builder.add(reply)
    response: Json = builder.finish()[-1]["response"]
    return response


async def send(translation: Translation, route: Callable[[Json], Awaitable[T]], max_images: int) -> T:
    """Give the chat request to `route`, without the tools' images that the model cannot take.

    An agent keeps a tool's output in its history, so to refuse one would be to refuse every later request.
    """
    messages = translation.chat["messages"]
    images = [
        (index, place)
        for index, message in enumerate(messages)
        if isinstance(message.get("content"), list)
        for place, part in enumerate(message["content"])
        if "image_url" in part
    ]
    from_tools = [(index, place) for index, place in images if messages[index]["role"] == "tool"]
    for oldest in from_tools[: max(len(images) - max_images, 0)]:
        translation.omit_image(*oldest, f"The model takes {max_images or 'no'} images in a request.")
    while True:
        try:
            return await route(translation.chat)
        except CoreError as error:
            found = _IMAGE.fullmatch(error.param or "")
            if not found or messages[int(found[1])]["role"] != "tool":
                translation.relocate(error)
                raise
            reason = error.message.replace(f"`{error.param}`", "It")
            translation.omit_image(int(found[1]), int(found[2]), reason)


async def _stream(
    chunks: AsyncGenerator[Json, None], builder: ResponseBuilder, translation: Translation
) -> AsyncGenerator[Json, None]:
    async with aclosing(chunks):
        try:
            async for chunk in chunks:
                for event in builder.add(chunk):
                    yield event
            last = builder.finish()
        except CoreError as error:
            translation.relocate(error)
            last = builder.fail(error)
    for event in last:
        yield event
