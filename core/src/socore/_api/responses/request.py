"""A Responses request as a chat completions request."""

import json
import re
from typing import Annotated, Any, Literal

from attrs import asdict, field, fields_dict, frozen

from socore._api.responses.content import Part, omit, read_content
from socore._api.responses.tools import (
    TOOL_SEARCH,
    Listing,
    is_client_search,
    read_tool_choice,
    read_tools,
    without_type,
)
from socore._api.wire import Closed, Json, Within, refuse, structure
from socore._errors import CoreError

_STATELESS = "this server stores nothing, so send the whole conversation in `input`"
_UNSUPPORTED = {
    "previous_response_id": _STATELESS,
    "conversation": _STATELESS,
    "background": "this server stores nothing, so wait for the reply or stream it",
    "prompt": "this server stores no prompts, so send `instructions`",
    "messages": "send the conversation in `input`",
}
CHAT_ONLY = ("messages", "n", "best_of", "max_tokens", "max_completion_tokens", "stream_options")
"""The fields of chat that a response has no use for."""
_LOGPROBS = "message.output_text.logprobs"


@frozen(kw_only=True)
class _Text(Closed):
    format: Json = field(factory=lambda: {"type": "text"})
    verbosity: str | None = None


@frozen(kw_only=True)
class _Reasoning:
    effort: str | None = None


@frozen(kw_only=True)
class ResponsesRequest:
    """The fields that chat names differently. The others, such as `temperature`, pass through."""

    input: str | list[Json] = field(factory=list)
    instructions: str = ""
    max_output_tokens: Annotated[int, Within(1)] | None = None
    text: _Text = _Text()
    tools: list[Json] = field(factory=list)
    tool_choice: str | Json = "auto"
    reasoning: _Reasoning = _Reasoning()
    include: list[str] = field(factory=list)


@frozen(kw_only=True)
class _Item:
    type: Literal[
        "message",
        "function_call",
        "function_call_output",
        "custom_tool_call",
        "custom_tool_call_output",
        "reasoning",
        "additional_tools",
        "tool_search_call",
        "tool_search_output",
    ] = "message"


@frozen(kw_only=True)
class _Message:
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[Part]


@frozen(kw_only=True)
class _Call:
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str


@frozen(kw_only=True)
class _CustomCall:
    call_id: str
    name: str
    namespace: str | None = None
    input: str


@frozen(kw_only=True)
class _CallOutput:
    call_id: str = ""
    output: str | list[Part]


@frozen(kw_only=True)
class _Thinking:
    content: list[Part] = field(factory=list)


@frozen(kw_only=True)
class Translation:
    body: Json
    chat: Json
    settings: Json
    """What a response repeats."""
    origins: list[int | None]
    """The index in `input` of each message."""
    tool_places: list[str]
    """Where the request has each of chat's tools."""
    omitted: list[Json]
    """The tools, and the parts of their outputs, that the model is not given."""
    searches: bool
    """The client offers `tool_search`."""

    def relocate(self, error: CoreError) -> None:
        """Make an error about the chat request name the field that the caller wrote."""
        passed = self.body.keys() - fields_dict(ResponsesRequest)
        if error.param is None or error.param.partition(".")[0] in passed:
            return
        param = re.sub(r"^messages.*", "input", error.param)
        param = re.sub(r"^tools\[(\d+)]", lambda found: self.tool_places[int(found[1])], param)
        param = re.sub(r"^response_format(\.json_schema)?", "text.format", param)
        param = re.sub(r"^max_(completion_)?tokens", "max_output_tokens", param)
        param = re.sub(r"\.(function|custom|allowed_tools)\b", "", param)
        param = param.replace("reasoning_effort", "reasoning.effort")
        if error.param != "messages":
            error.message = error.message.replace(error.param, param, 1)
        error.param = param

    def omit_image(self, index: int, place: int, reason: str) -> None:
        """Leave out the image at `place` in the tool's output that is the message `index`."""
        param = f"input[{self.origins[index]}].output[{place}]"
        self.chat["messages"][index]["content"][place] = omit(param, "image", reason, self.omitted)


def translate(body: Json) -> Translation:
    for name, advice in _UNSUPPORTED.items():
        if body.get(name):
            refuse(name, f"is not supported: {advice}", "unsupported_parameter")
    if body.get("n") not in (None, 1):
        refuse("n", "is not supported: a response has one output", "unsupported_parameter")
    request = structure(body, ResponsesRequest)
    omitted: list[Json] = []
    tools = read_tools(listings := _listings(request), omitted)
    if omitted and not tools and request.tool_choice == "required":
        problem = f"requires a call, but this server cannot run the tool {omitted[0]['type']!r:.80}"
        refuse("tool_choice", problem, "unsupported_parameter")
    messages, origins = _messages(request, omitted)
    translated = {
        "messages": messages,
        "structured_outputs": _with_source(body.get("structured_outputs"), origins),
        "max_completion_tokens": request.max_output_tokens,
        "response_format": _response_format(request.text.format),
        "tools": list(tools.values()),
        "tool_choice": read_tool_choice(request.tool_choice),
        "reasoning_effort": request.reasoning.effort,
        "logprobs": _LOGPROBS in request.include or bool(body.get("top_logprobs")) or None,
        "stream_options": {"include_usage": True} if body.get("stream") else None,
    }
    if translated["response_format"] and body.get("response_format"):
        refuse("response_format", "conflicts with `text.format`: a request can have only one constraint")
    passed = {name: value for name, value in body.items() if name not in fields_dict(ResponsesRequest)}
    settings = {name: body.get(name) for name in ("instructions", "temperature", "top_p", "reasoning")} | {
        "max_output_tokens": request.max_output_tokens,
        "metadata": body.get("metadata") or {},
        "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        "text": {"format": request.text.format},
        "tool_choice": request.tool_choice,
        "tools": request.tools,
    }
    chat = passed | {name: value for name, value in translated.items() if value is not None}
    return Translation(
        body=body,
        chat=chat,
        settings=settings,
        origins=origins,
        tool_places=list(tools),
        omitted=omitted,
        searches=any(is_client_search(tool) for _, listed in listings for tool in listed),
    )


def _with_source(options: Any, origins: list[int | None]) -> Json | None:
    """Turn the items of `input` that are named as the source into messages."""
    named = options.get("source") if isinstance(options, dict) else None
    if not isinstance(named, list):
        return None
    for place, index in enumerate(named):
        if type(index) is not int or index not in origins:
            refuse(
                f"structured_outputs.source[{place}]", "must be the index of an item of `input` that has text"
            )
    return {**options, "source": [origins.index(index) for index in named]}


def _listings(request: ResponsesRequest) -> list[tuple[str, list[Json]]]:
    """Each list of tools in the request, with its place."""
    return [("tools", request.tools)] + [
        (f"input[{index}].tools", structure(item, Listing, f"input[{index}]").tools)
        for index, item in enumerate(request.input)
        if isinstance(item, dict) and item.get("type") in ("additional_tools", "tool_search_output")
    ]


def _messages(request: ResponsesRequest, omitted: list[Json]) -> tuple[list[Json], list[int | None]]:
    messages: list[Json] = (
        [{"role": "system", "content": request.instructions}] if request.instructions else []
    )
    origins: list[int | None] = [None] * len(messages)
    if isinstance(request.input, str):
        return [*messages, {"role": "user", "content": request.input}], [*origins, None]
    for index, item in enumerate(request.input):
        if item.get("type") == "additional_tools":
            continue
        message = _message(item, f"input[{index}]", omitted)
        # One assistant turn comes as several items: its thinking, then its text, then its calls.
        turn = messages[-1] if messages and messages[-1]["role"] == message["role"] == "assistant" else None
        if turn is not None and "tool_calls" in message:
            turn.setdefault("tool_calls", []).extend(message["tool_calls"])
        elif turn is not None and "content" in message and "content" not in turn:
            turn |= message
            origins[-1] = index
        else:
            messages.append(message)
            origins.append(index)
    if not messages:
        refuse("input", "is required, unless there are `instructions`")
    return messages, origins


def _message(item: Json, param: str, omitted: list[Json]) -> Json:
    if item.get("type") == "item_reference":
        refuse(param, f"refers to a stored item: {_STATELESS}", "unsupported_parameter")
    match structure(item, _Item, param).type:
        case "function_call":
            return _calling("function", asdict(structure(item, _Call, param)))
        case "custom_tool_call":
            return _calling("custom", asdict(structure(item, _CustomCall, param)))
        case "tool_search_call":
            call = item | {"name": TOOL_SEARCH, "arguments": json.dumps(item.get("arguments") or {})}
            return _calling("function", asdict(structure(call, _Call, param)))
        case "tool_search_output":
            names = ", ".join(str(tool.get("name")) for tool in structure(item, Listing, param).tools)
            found = f"These can now be called: {names}." if names else "No tool was found."
            return {"role": "tool", "tool_call_id": item.get("call_id"), "content": found}
        case "function_call_output" | "custom_tool_call_output":
            result = structure(item, _CallOutput, param)
            content = read_content(result.output, f"{param}.output", omitted)
            # An output that answers no call is news from the application, such as a timer's.
            role = "tool" if result.call_id else "user"
            return {"role": role, "tool_call_id": result.call_id, "content": content}
        case "reasoning":
            thinking = structure(item, _Thinking, param).content
            return {"role": "assistant", "reasoning": "\n".join(part.text for part in thinking)}
    message = structure(item, _Message, param)
    return {"role": message.role, "content": read_content(message.content, f"{param}.content")}


def _calling(kind: str, call: Json) -> Json:
    fields = {key: value for key, value in call.items() if value is not None and key != "call_id"}
    return {"role": "assistant", "tool_calls": [{"id": call["call_id"], kind: fields}]}


def _response_format(flat: Json) -> Json | None:
    if flat == {"type": "text"}:
        return None
    if flat.get("type") != "json_schema":
        return flat
    return {"type": "json_schema", "json_schema": without_type(flat)}
