"""A request's `system` and `messages` as chat messages."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from attrs import Factory, define

from socore_anthropic import wire
from socore_anthropic.errors import refuse
from socore_anthropic.signatures import omitted_thinking
from socore_anthropic.wire import Json

# Claude Code sends this header as a system block. It differs between requests, so no prefix would be cached.
_BILLING_HEADER = "x-anthropic-billing-header:"
_FAILED = "The tool call failed."


class Part(NamedTuple):
    place: str
    """The path in the client's request."""
    content: Json


@define
class ChatMessage:
    role: str
    place: str
    parts: list[Part]
    origin: dict[str, int] = Factory(dict)
    """The client's `message`, and for a tool's result its `block`."""
    calls: list[Json] = Factory(list)
    reasoning: str = ""
    call_id: str = ""

    def as_json(self) -> Json:
        extras = {"tool_calls": self.calls, "reasoning_content": self.reasoning, "tool_call_id": self.call_id}
        given = {name: value for name, value in extras.items() if value}
        return {"role": self.role, "content": [part.content for part in self.parts], **given}


def read_conversation(request: wire.Request, *, join_turns: bool) -> list[ChatMessage]:
    """With `join_turns`, neighbouring messages of one role become one, since some templates need that."""
    system = [part for part in _parts(request.system, "system") if not _is_header(part.content["text"])]
    messages = [ChatMessage("system", "system", system)] if system else []
    last_user = max(
        (i for i, turn in enumerate(request.messages) if isinstance(turn, wire.UserTurn)), default=0
    )
    for index, turn in enumerate(request.messages):
        if isinstance(turn, wire.SystemTurn) and (
            not turn.content or (turn.clear_at == "next_user_message" and index < last_user)
        ):
            continue
        for new in _messages(turn, index):
            if join_turns and messages and messages[-1].role == new.role != "tool":
                messages[-1].parts += new.parts
                messages[-1].calls += new.calls
                messages[-1].reasoning += new.reasoning
            else:
                messages.append(new)
    last = messages[-1] if messages else refuse("messages", "has no content")
    if last.calls:
        refuse(last.place, "calls a tool, so a user message with its `tool_result` must follow")
    if len(messages) > 1 and last.role == "assistant" and not last.parts and not last.reasoning:
        messages.pop()  # An empty prefill.
    for edit in request.context_management.edits:
        if isinstance(edit.keep, wire.LastTurns):
            _clear_thinking(messages, edit.keep.value)
    return messages


def referenced_tools(request: wire.Request) -> set[str]:
    """The deferred tools that a tool's result has loaded."""
    blocks = (block for turn in request.messages if isinstance(turn.content, list) for block in turn.content)
    results = (block.content for block in blocks if isinstance(block, wire.ToolResult))
    items = (item for content in results if isinstance(content, list) for item in content)
    return {item.tool_name for item in items if isinstance(item, wire.ToolReference)}


def _messages(
    turn: wire.UserTurn | wire.AssistantTurn | wire.SystemTurn, index: int
) -> Iterator[ChatMessage]:
    place, role = f"messages[{index}]", str(turn.__struct_config__.tag)
    message = ChatMessage(role, place, list(_parts(turn.content, f"{place}.content")), {"message": index})
    has_results = False
    for number, block in enumerate(turn.content if isinstance(turn.content, list) else ()):
        at = f"{place}.content[{number}]"
        match block:
            case wire.Thought():
                message.reasoning += block.thinking or omitted_thinking(block.signature, f"{at}.signature")
            case wire.ToolUse():
                function = {"name": block.name, "arguments": block.input}
                message.calls.append({"id": block.id, "type": "function", "function": function})
            case wire.ToolResult():
                has_results = True
                parts = list(_parts(block.content, f"{at}.content"))
                if block.is_error or block.status == "failed":
                    parts += _parts(_FAILED, at)  # Last, so that it moves no offset of a quote.
                origin = {"message": index, "block": number}
                yield ChatMessage("tool", at, parts, origin, call_id=block.tool_use_id)
    if message.parts or not has_results:
        yield message


def _parts(content: str | Sequence[Any], place: str) -> Iterator[Part]:
    """The texts and images of `content`. Calls, results and thinking are not among them."""
    if isinstance(content, str):
        if content:
            yield Part(place, {"type": "text", "text": content})
        return
    for index, block in enumerate(content):
        at = f"{place}[{index}]"
        match block:
            case wire.Text():
                yield from _parts(block.text, at)
            case wire.ToolReference():
                yield from _parts(f"The tool {block.tool_name} can now be called.", at)
            case wire.Image(source=wire.UrlSource(url=url)):
                yield _image(url, at)
            case wire.Image(source=wire.Base64Source(media_type=media_type, data=data)):
                yield _image(f"data:{media_type};base64,{data}", at)
            case wire.Document(source=wire.PdfSource() | wire.UrlSource()):
                problem = "is a PDF, which this server does not read. Send its text, or use `core extract`"
                refuse(f"{at}.source", problem, "unsupported_file")
            case wire.Document(source=wire.TextSource() | wire.ContentSource() as source):
                if block.citations and block.citations.enabled:
                    problem = "is not supported: put `x-quote` in a schema for quotes with their places"
                    refuse(f"{at}.citations", problem, "unsupported_parameter")
                yield from _parts(block.title, at)
                yield from _parts(block.context, at)
                body = source.data if isinstance(source, wire.TextSource) else source.content
                yield from _parts(body, f"{at}.source.content")


def _image(url: str, place: str) -> Part:
    return Part(place, {"type": "image_url", "image_url": {"url": url}})


def _is_header(text: str) -> bool:
    return text.startswith(_BILLING_HEADER) and "\n" not in text.strip()


def _clear_thinking(messages: list[ChatMessage], keep: int) -> None:
    """Keep that of the last `keep` turns that have any. A turn runs on through its tools' results."""
    thought = False
    for message in reversed(messages):
        if message.role == "user" and thought:
            keep, thought = keep - 1, False
        elif message.reasoning and keep:
            thought = True
        else:
            message.reasoning = ""
