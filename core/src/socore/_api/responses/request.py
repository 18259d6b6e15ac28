"""A Responses request as a chat completions request."""

import re
from typing import Annotated, Any, Literal

from attrs import asdict, field, fields_dict, frozen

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
class _Part:
    type: Literal["input_text", "output_text", "text", "reasoning_text", "refusal", "input_image"]
    image_url: str = ""
    detail: str = "auto"
    text: str = ""
    refusal: str = ""


@frozen(kw_only=True)
class _Item:
    type: Literal[
        "message",
        "function_call",
        "function_call_output",
        "custom_tool_call",
        "custom_tool_call_output",
        "reasoning",
    ] = "message"


@frozen(kw_only=True)
class _Message:
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part]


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
    call_id: str
    output: str | list[_Part]


@frozen(kw_only=True)
class _Thinking:
    content: list[_Part] = field(factory=list)


@frozen(kw_only=True)
class _Allowed:
    tools: list[Json]


def translate(body: Json) -> tuple[Json, Json, list[int | None]]:
    """Return the chat request, the settings that a response repeats, and each message's place in `input`."""
    for name, advice in _UNSUPPORTED.items():
        if body.get(name):
            refuse(name, f"is not supported: {advice}", "unsupported_parameter")
    if body.get("n") not in (None, 1):
        refuse("n", "is not supported: a response has one output", "unsupported_parameter")
    request = structure(body, ResponsesRequest)
    messages, origins = _messages(request)
    translated = {
        "messages": messages,
        "structured_outputs": _with_source(body.get("structured_outputs"), origins),
        "max_completion_tokens": request.max_output_tokens,
        "response_format": _response_format(request.text.format),
        "tools": [_tool(tool, f"tools[{index}]") for index, tool in enumerate(request.tools)],
        "tool_choice": _tool_choice(request.tool_choice),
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
    return (
        passed | {name: value for name, value in translated.items() if value is not None},
        settings,
        origins,
    )


def relocate(error: CoreError, body: Json) -> None:
    """Make an error about the chat request name the field that the caller wrote."""
    if error.param is None or error.param.partition(".")[0] in body.keys() - fields_dict(ResponsesRequest):
        return
    param = re.sub(r"^messages.*", "input", error.param)
    param = re.sub(r"^response_format(\.json_schema)?", "text.format", param)
    param = re.sub(r"^max_(completion_)?tokens", "max_output_tokens", param)
    param = re.sub(r"\.(function|custom|allowed_tools)\b", "", param).replace(
        "reasoning_effort", "reasoning.effort"
    )
    error.message = (
        error.message.replace(error.param, param, 1) if error.param != "messages" else error.message
    )
    error.param = param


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


def _messages(request: ResponsesRequest) -> tuple[list[Json], list[int | None]]:
    messages: list[Json] = (
        [{"role": "system", "content": request.instructions}] if request.instructions else []
    )
    origins: list[int | None] = [None] * len(messages)
    if isinstance(request.input, str):
        return [*messages, {"role": "user", "content": request.input}], [*origins, None]
    for index, item in enumerate(request.input):
        message = _message(item, f"input[{index}]")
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


def _message(item: Json, param: str) -> Json:
    if item.get("type") == "item_reference":
        refuse(param, f"refers to a stored item: {_STATELESS}", "unsupported_parameter")
    match structure(item, _Item, param).type:
        case "function_call":
            return _calling("function", asdict(structure(item, _Call, param)))
        case "custom_tool_call":
            return _calling("custom", asdict(structure(item, _CustomCall, param)))
        case "function_call_output" | "custom_tool_call_output":
            result = structure(item, _CallOutput, param)
            return {
                "role": "tool",
                "tool_call_id": result.call_id,
                "content": _content(result.output, f"{param}.output"),
            }
        case "reasoning":
            return {"role": "assistant", "reasoning": _text(structure(item, _Thinking, param).content)}
    message = structure(item, _Message, param)
    return {"role": message.role, "content": _content(message.content, f"{param}.content")}


def _calling(kind: str, call: Json) -> Json:
    fields = {key: value for key, value in call.items() if value is not None and key != "call_id"}
    return {"role": "assistant", "tool_calls": [{"id": call["call_id"], kind: fields}]}


def _content(content: str | list[_Part], param: str) -> str | list[Json]:
    if isinstance(content, str):
        return content
    if all(part.type != "input_image" for part in content):
        return _text(content)
    parts: list[Json] = []
    for index, part in enumerate(content):
        if part.type != "input_image":
            parts.append({"type": "text", "text": part.text or part.refusal})
        elif part.image_url:
            parts.append({"type": "image_url", "image_url": {"url": part.image_url, "detail": part.detail}})
        else:
            refuse(f"{param}[{index}].image_url", "is required: this server stores no files")
    return parts


def _text(content: list[_Part]) -> str:
    return "\n".join(part.text or part.refusal for part in content)


def _response_format(flat: Json) -> Json | None:
    if flat == {"type": "text"}:
        return None
    if flat.get("type") != "json_schema":
        return flat
    return {"type": "json_schema", "json_schema": _without_type(flat)}


def _tool(flat: Json, param: str) -> Json:
    kind = flat.get("type")
    if kind not in ("function", "custom", "namespace"):
        problem = f"must be function, custom or namespace, not {kind!r:.80}: this server has no hosted tools"
        refuse(f"{param}.type", problem, "unsupported_parameter")
    return flat if kind == "namespace" else {"type": kind, kind: _without_type(flat)}


def _tool_choice(choice: str | Json) -> Any:
    if isinstance(choice, str):
        return choice
    if choice.get("type") != "allowed_tools":
        return _tool(choice, "tool_choice")
    listed = structure(choice, _Allowed, "tool_choice").tools
    tools = [_tool(tool, f"tool_choice.tools[{index}]") for index, tool in enumerate(listed)]
    return {"type": "allowed_tools", "allowed_tools": {"mode": choice.get("mode"), "tools": tools}}


def _without_type(flat: Json) -> Json:
    return {key: value for key, value in flat.items() if key != "type"}
