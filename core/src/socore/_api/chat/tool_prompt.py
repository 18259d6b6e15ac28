"""Puts tools, past calls and their results into messages, as far as the template does not."""

import hashlib
import json
from collections.abc import Iterator, Sequence

from socore._api.chat.dialect import SHORT_ID, Dialect
from socore._api.chat.keyed import write_arguments
from socore._api.chat.messages import Message, as_user_turns, instruct
from socore._api.wire import Json
from socore._plugins.formats import CALL_ID, ToolFormat


def with_tools(messages: Sequence[Message], tools: Sequence[Json], dialect: Dialect) -> list[Message]:
    if dialect.writes_calls:
        messages = list(_one_call_a_turn(messages) if dialect.format.separator is None else messages)
        messages = [_with_short_ids(message) for message in messages] if dialect.short_ids else messages
    else:
        messages = as_user_turns((_as_text(message, dialect.format) for message in messages), "tool")
    if tools and not dialect.lists_tools:
        return instruct(messages, _listing(tools, dialect.format))
    return messages


def _listing(tools: Sequence[Json], form: ToolFormat) -> str:
    listed = ("name", "description", "parameters")
    functions = ({key: tool["function"][key] for key in listed if key in tool["function"]} for tool in tools)
    lines = "\n".join(json.dumps(function, ensure_ascii=False) for function in functions)
    example = _write(form, [{"name": "NAME", "arguments": {"KEY": "VALUE"} if form.arguments else "{...}"}])
    return f"You have these tools:\n{lines}\n\nTo call a tool, write:\n{example}"


def _write(form: ToolFormat, functions: Sequence[Json]) -> str:
    texts = []
    for function in functions:
        head = form.before_name + function["name"] + form.before_arguments
        texts.append(head + write_arguments(function["arguments"], form.arguments) + form.after_arguments)
    whole = form.opening + ("\n" if form.separator is None else form.separator).join(texts) + form.closing
    return whole.replace(CALL_ID, "0" * SHORT_ID) if CALL_ID in repr(form) else whole


def _as_text(message: Message, form: ToolFormat) -> Message:
    if message["role"] == "tool":
        source = f"The tool {message['name']}" if "name" in message else "The tool"
        return message | {"content": f"{source} returned:\n{message['content']}"}
    if "tool_calls" not in message:
        return message
    calls = _write(form, [call["function"] for call in message["tool_calls"]])
    kept = {key: value for key, value in message.items() if key != "tool_calls"}
    return kept | {"content": f"{message['content']}\n{calls}" if message["content"] else calls}


def _one_call_a_turn(messages: Sequence[Message]) -> Iterator[Message]:
    """Retell parallel calls as a call and its result, then the next call and its result."""
    waiting: dict[str, Message] = {}
    for message in messages:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            yield waiting.pop(message["tool_call_id"])
        elif message["role"] != "tool":
            yield from waiting.values()
            waiting = {}
        first, *others = message.get("tool_calls", [None])
        waiting |= {call["id"]: {"role": "assistant", "content": "", "tool_calls": [call]} for call in others}
        yield message | {"tool_calls": [first]} if others else message
    yield from waiting.values()


def _with_short_ids(message: Message) -> Message:
    if message["role"] == "tool":
        return message | {"tool_call_id": _short(message["tool_call_id"])}
    if "tool_calls" in message:
        return message | {"tool_calls": [call | {"id": _short(call["id"])} for call in message["tool_calls"]]}
    return message


def _short(call_id: str) -> str:
    if len(call_id) == SHORT_ID and call_id.isalnum():
        return call_id
    return hashlib.sha256(call_id.encode()).hexdigest()[:SHORT_ID]
