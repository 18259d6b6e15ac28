"""A Messages request as a chat request, with what it takes to find the way back."""

import json

from attrs import frozen

from socore_anthropic import wire
from socore_anthropic.conversation import ChatMessage, read_conversation, referenced_tools
from socore_anthropic.errors import refuse
from socore_anthropic.wire import Json

_RENAMED = {
    "stop": "stop_sequences",
    "thinking_token_budget": "thinking.budget_tokens",
    "reasoning_effort": "output_config.effort",
    "tool_choice.function": "tool_choice",
}
_NOT_RUN = "this server runs no tools itself, and knows only those that have an `input_schema`"
_THINKING_SWITCHES = ("enable_thinking", "thinking")


@frozen
class Translation:
    request: wire.Request
    chat: Json
    places: dict[str, str]
    """From paths in `chat` to paths in the client's request."""
    origins: list[dict[str, int]]
    """For each chat message, where the client has it."""
    omitted: list[Json]
    """The tools that the model is not given."""


def translate(body: Json) -> Translation:
    request = wire.read_request(body)
    places = dict(_RENAMED)
    chat = {name: value for name, value in body.items() if name in wire.AS_IN_CHAT}
    chat |= {"stop": request.stop_sequences} | _tools(request, places) | _format(request, places)
    # A quote is placed by its message, so then each message must stay one of its own.
    quotes = "x-quote" in json.dumps([chat, request.structured_outputs])
    messages = read_conversation(request, join_turns=not quotes)
    chat |= _messages(messages, places) | _thinking(request) | _options(request, messages, quotes)
    omitted = [
        {"param": f"tools[{index}]", "type": tool.kind, "reason": f"Left out: {_NOT_RUN}."}
        for index, tool in enumerate(request.tools)
        if isinstance(tool, wire.BuiltInTool)
    ]
    return Translation(request, chat, places, [message.origin for message in messages], omitted)


def _messages(messages: list[ChatMessage], places: dict[str, str]) -> Json:
    for index, message in enumerate(messages):
        places[f"messages[{index}]"] = message.place
        for number, part in enumerate(message.parts):
            path = f"messages[{index}].content[{number}]"
            places[path] = part.place
            if "image_url" in part.content:
                places[f"{path}.image_url"] = places[f"{path}.image_url.url"] = f"{part.place}.source"
    return {
        "messages": [message.as_json() for message in messages],
        "continue_final_message": messages[-1].role == "assistant",
    }


def _tools(request: wire.Request, places: dict[str, str]) -> Json:
    choice = request.tool_choice or wire.ToolChoice("auto")
    if (choice.type == "tool") != (choice.name is not None):
        refuse("tool_choice.name", 'is required with the type "tool", and goes with no other')
    loaded = referenced_tools(request) | {choice.name}
    built_in = [tool for tool in request.tools if isinstance(tool, wire.BuiltInTool)]
    # Anthropic's own search would have found the deferred tools, so without it they are all listed.
    defers = not any(tool.kind.startswith("tool_search") for tool in built_in)
    tools: list[Json] = []
    for index, tool in enumerate(request.tools):
        if isinstance(tool, wire.BuiltInTool):
            if tool.name == choice.name or (choice.type == "any" and len(built_in) == len(request.tools)):
                problem = f"is {tool.kind!r:.80}, which `tool_choice` requires, but {_NOT_RUN}"
                refuse(f"tools[{index}].type", problem, "unsupported_parameter")
            continue
        if defers and tool.defer_loading and tool.name not in loaded:
            continue
        path, place = f"tools[{len(tools)}]", f"tools[{index}]"
        places |= {path: place, f"{path}.function": place}
        places[f"{path}.function.parameters"] = f"{place}.input_schema"
        examples = [f"Example input: {json.dumps(one, ensure_ascii=False)}" for one in tool.input_examples]
        description = "\n".join(filter(None, [tool.description, *examples]))
        function = {"name": tool.name, "description": description, "parameters": tool.input_schema}
        tools.append({"type": "function", "function": function})
    named = {"type": "function", "function": {"name": choice.name}}
    return {
        "tools": tools,
        "tool_choice": {"any": "required", "tool": named}.get(choice.type, choice.type),
        "parallel_tool_calls": not choice.disable_parallel_tool_use,
    }


def _format(request: wire.Request, places: dict[str, str]) -> Json:
    new, old = request.output_config.format, request.output_format
    if new and old:
        refuse("output_format", "is the older name of `output_config.format`. Send only one of them")
    if not (form := new or old):
        return {}
    place = "output_config.format" if new else "output_format"
    places["response_format"] = places["response_format.json_schema"] = place
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": form.schema}}}


def _thinking(request: wire.Request) -> Json:
    thinking, variables = request.thinking or wire.Thinking("disabled"), request.chat_template_kwargs
    if (thinking.type == "enabled") != (thinking.budget_tokens is not None):
        refuse("thinking.budget_tokens", 'is required with the type "enabled", and goes with no other')
    wanted = thinking.type != "disabled"
    for name in filter(variables.__contains__, _THINKING_SWITCHES):
        if request.thinking and variables[name] != wanted:
            refuse(f"chat_template_kwargs.{name}", "conflicts with `thinking`")
        wanted = variables[name]
    turns = (turn for turn in request.messages if isinstance(turn, wire.SystemTurn))
    efforts = [request.output_config.effort, *filter(None, (turn.output_config.effort for turn in turns))]
    return {
        "chat_template_kwargs": dict.fromkeys(_THINKING_SWITCHES, wanted) | variables,
        "thinking_token_budget": thinking.budget_tokens,
        "reasoning_effort": efforts[-1],
    }


def _options(request: wire.Request, messages: list[ChatMessage], quotes: bool) -> Json:
    """`structured_outputs`, in which a `source` counts the client's messages."""
    options, count = request.structured_outputs, len(request.messages)
    if quotes and isinstance(source := options.get("source"), list):
        for place, index in enumerate(source):
            if type(index) is not int or not 0 <= index < count:
                problem = f"must be an index into `messages`, from 0 to {count - 1}"
                refuse(f"structured_outputs.source[{place}]", problem)
        named = set(source)
        chosen = [index for index, one in enumerate(messages) if one.origin.get("message") in named]
        options = options | {"source": chosen}
    return {"structured_outputs": options}
