"""gpt-oss's harmony format, in which each message of a reply names its channel.

Thinking goes to `analysis`, a call to `commentary` and the answer to `final`. The server writes each header
as far as the request leaves no choice of it, so the model's own text never has to be searched for one.
"""

from collections.abc import Sequence

from socore._api.chat.messages import Message
from socore._api.chat.template import ChatTemplate
from socore._api.wire import Json

TURN = "<|start|>assistant"
CHANNEL = "<|channel|>"
FINAL = "final<|message|>"


def has_channels(template: ChatTemplate) -> bool:
    user, answer = {"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Probe answer"}
    text = template.probe([user, answer, user])
    return f"{TURN}{CHANNEL}{FINAL}Probe answer" in text and text.endswith(TURN)


def with_analysis(messages: Sequence[Message]) -> list[Message]:
    """The template takes the thinking that led to a call from `thinking`, and refuses content beside it."""
    return [
        message | {"thinking": "\n\n".join(filter(None, [thought, message["content"]])), "content": ""}
        if "tool_calls" in message and (thought := message.get("reasoning_content"))
        else message
        for message in messages
    ]


def with_descriptions(tools: Sequence[Json]) -> list[Json]:
    """The template fails on a tool that has none."""
    return [tool | {"function": {"description": ""} | tool["function"]} for tool in tools]
