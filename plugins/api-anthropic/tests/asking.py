"""Requests through Anthropic's SDK, with every reply checked against the SDK's own types."""

from anthropic import Anthropic
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter

from tests.live import PATIENCE
from tests.support import MODEL

EVENT = TypeAdapter(RawMessageStreamEvent)
ROOMS = {
    "type": "object",
    "properties": {"room": {"enum": ["hall", "attic"]}},
    "required": ["room"],
    "additionalProperties": False,
}
THERMOMETER = {"name": "read_thermometer", "description": "Read a room's warmth.", "input_schema": ROOMS}
CLOCK = {"name": "read_clock", "input_schema": {"type": "object", "properties": {}}}


def connect(server, key="none"):
    options = {"max_retries": 0, "timeout": PATIENCE, "open_telemetry": False}
    return Anthropic(base_url=server.url, api_key=key, **options)


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def text(words):
    return {"type": "text", "text": words}


def formatted(schema):
    return {"format": {"type": "json_schema", "schema": schema}}


def ask(sdk, *messages, stream=False, max_tokens=24, **fields):
    """Return the greedy reply, for a stream as the SDK's accumulator builds it."""
    request = {"model": MODEL, "max_tokens": max_tokens, "messages": messages}
    request["extra_body"] = {"temperature": 0, **fields}
    if not stream:
        return Message.model_validate(sdk.messages.with_raw_response.create(**request).json(), strict=True)
    with sdk.messages.stream(**request) as events:
        raw = [event for event in events if event.type.startswith(("message_", "content_block_"))]
        message = events.get_final_message()
    for event in raw:
        EVENT.validate_python(event.to_dict(warnings=False))
    steps = [
        (event.type, getattr(event, "index", None)) for event in raw if event.type != "content_block_delta"
    ]
    blocks = [(f"content_block_{end}", i) for i in range(len(message.content)) for end in ("start", "stop")]
    assert steps == [("message_start", None), *blocks, ("message_delta", None), ("message_stop", None)]
    message.structured_output = getattr(raw[-2], "structured_output", None)
    return message


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens
