"""Messages as clients send them, checked and brought into the shape that chat templates read."""

import secrets
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeAlias

from attrs import field, frozen

from socore._api.chat.custom import KEY
from socore._api.chat.tools import qualified
from socore._api.wire import Json, read_json, refuse, structure
from socore._errors import RequestError

Message: TypeAlias = dict[str, Any]
"""`role` and a string `content`; perhaps `name`, `reasoning_content`, `tool_calls` or `tool_call_id`."""

IMAGE = str(10**29 + secrets.randbelow(10**29))
"""Stands in a message's content for an image, until the prompt is tokens. It never leaves this process."""

_ARGUMENTS_NESTING = 64


@frozen
class ImagePart:
    url: str = field(repr=False)
    param: str
    low_detail: bool = False


@frozen
class _ImageUrl:
    url: str
    detail: Literal["auto", "low", "high", "original"] = "auto"


@frozen
class _Part:
    type: Literal["text", "input_text", "output_text", "refusal", "image_url"]
    text: str | None = None
    image_url: str | _ImageUrl | None = None
    refusal: str | None = None


@frozen
class _Function:
    name: str
    arguments: str | Json = ""
    namespace: str = ""


@frozen
class _Custom:
    name: str
    input: str
    namespace: str = ""


@frozen
class _Call:
    function: _Function | None = None
    custom: _Custom | None = None
    id: str = ""


@frozen
class _Message:
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[str | _Part] = ""
    name: str = ""
    refusal: str = ""
    reasoning: str = ""
    reasoning_content: str = ""
    tool_calls: list[_Call] = field(factory=list)
    tool_call_id: str = ""
    function_call: _Function | None = None
    """The older spelling of one call. The role `function` answers it."""


@frozen
class Conversation:
    messages: list[_Message]


def read_messages(wire: object, *, text_only: bool = False) -> list[Message]:
    given = structure({"messages": wire}, Conversation).messages
    if not given:
        refuse("messages", "must hold at least one message")
    messages = []
    called: dict[str, str] = {}
    for index, one in enumerate(given):
        message: Message = {"role": one.role, "content": _text(one, f"messages[{index}].content", text_only)}
        extras: Json = {"name": one.name}
        if one.role == "assistant":
            older = [_Call(one.function_call, id=f"call_{index}")] if one.function_call else []
            calls = [
                _call(call, f"messages[{index}].tool_calls[{place}]")
                for place, call in enumerate(one.tool_calls or older)
            ]
            called |= {call["id"]: call["function"]["name"] for call in calls}
            extras["reasoning_content"] = one.reasoning_content or one.reasoning
            extras["tool_calls"] = calls
        elif one.role == "tool":
            message["tool_call_id"] = one.tool_call_id
            extras["name"] = one.name or called.get(one.tool_call_id)
        elif one.role == "function":
            message |= {"role": "tool", "tool_call_id": next(reversed(called), "")}
        # Templates ask whether a key is there, not whether it is empty.
        messages.append(message | {key: value for key, value in extras.items() if value})
    return messages


def read_images(wire: Sequence[Json]) -> list[ImagePart]:
    """List a conversation's images, in order."""
    images = []
    for index, message in enumerate(wire):
        content = message.get("content")
        for place, part in enumerate(content if isinstance(content, list) else ()):
            if isinstance(part, dict) and part.get("type") == "image_url":
                param = f"messages[{index}].content[{place}]"
                if message.get("role") not in ("user", "tool"):
                    refuse(param, "is an image, which only a user's or a tool's message can have")
                given = structure(part, _Part, param).image_url or refuse(f"{param}.image_url", "is required")
                given = _ImageUrl(given) if isinstance(given, str) else given
                images.append(ImagePart(given.url, f"{param}.image_url.url", given.detail == "low"))
    return images


def _text(message: _Message, param: str, text_only: bool) -> str:
    if isinstance(message.content, str):
        return message.content or message.refusal
    runs: list[list[str]] = [[]]
    for index, part in enumerate(message.content):
        if isinstance(part, str) or part.type != "image_url":
            runs[-1].append(_part_text(part, f"{param}[{index}]"))
        elif not text_only:
            runs.append([])
    return IMAGE.join(map("\n".join, runs))


def _part_text(part: str | _Part, param: str) -> str:
    if isinstance(part, str):
        return part
    key, text = ("refusal", part.refusal) if part.type == "refusal" else ("text", part.text)
    if text is None:
        refuse(f"{param}.{key}", "is required")
    return text


def _call(call: _Call, param: str) -> Json:
    given = call.function or call.custom or refuse(f"{param}.function", "is required")
    arguments = {KEY: given.input} if isinstance(given, _Custom) else given.arguments or {}
    if isinstance(arguments, str):
        # Templates expect an object. A call that was cut short comes back as it went out, and stays text.
        with suppress(RequestError):
            arguments = read_json(arguments, _ARGUMENTS_NESTING)
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": qualified(given.name, given.namespace), "arguments": arguments},
    }


def instruct(messages: Sequence[Message], text: str) -> list[Message]:
    """Add `text` to the end of the opening system message, or open with it."""
    first, *rest = messages
    if first["role"] in ("system", "developer"):
        return [first | {"content": _paragraphs(first["content"], text)}, *rest]
    return [{"role": "system", "content": text}, *messages]


def as_user_turns(messages: Iterable[Message], role: str) -> list[Message]:
    """Give the messages of `role` to the user, joined to the user's next to them so that turns alternate."""
    turns: list[Message] = []
    after_moved = False
    for message in messages:
        moved = message["role"] == role
        turn = {"role": "user", "content": message["content"]} if moved else message
        if (moved or after_moved) and turns and turn["role"] == turns[-1]["role"] == "user":
            turns[-1] = turns[-1] | {"content": _paragraphs(turns[-1]["content"], turn["content"])}
        else:
            turns.append(turn)
        after_moved = moved
    return turns


def join_turns(messages: Iterable[Message], pairs: Collection[tuple[str, str]]) -> list[Message]:
    """Join each message to the one before it, if their roles are among `pairs`."""
    turns: list[Message] = []
    for message in messages:
        if turns and (turns[-1]["role"], message["role"]) in pairs and "tool_calls" not in turns[-1]:
            turns[-1] = (
                message | turns[-1] | {"content": _paragraphs(turns[-1]["content"], message["content"])}
            )
        else:
            turns.append(message)
    return turns


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
