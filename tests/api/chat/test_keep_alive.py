"""A stream that has nothing to say sends events all the same, since agents hang up on a silent one."""

import asyncio
import json
import threading

import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.api.chat.rig import USER, read_reply, template
from tests.live import PATIENCE, Answer

BODIES = {
    "/v1/chat/completions": {"messages": USER},
    "/v1/completions": {"prompt": "<|im_start|>assistant\n"},
    "/v1/responses": {"input": "Hi"},
    "/v1/messages": {"messages": USER, "max_tokens": 99},
}


@pytest.fixture
def impatient(scripted, monkeypatch):
    for name in ("socore._api.outputs", "socore._api.generation"):
        monkeypatch.setattr(f"{name}.KEEP_ALIVE_SECONDS", 0.001)
    return scripted


def stream_while_stalled(rig, monkeypatch, path, body):
    """The model reads the prompt only once the client has had several writes."""
    may_read, forward = threading.Event(), rig.runner.forward

    def stalled(batch):
        assert may_read.wait(PATIENCE)
        return forward(batch)

    async def read():
        data = json.dumps(body | {"stream": True, "temperature": 0}).encode()
        reply, writes = await rig.service.handle("POST", path, {}, data), []
        async for write in reply.body:
            writes.append(write)
            if len(writes) == 5:
                may_read.set()
        assert all(b"data: {" in write for write in writes[:5])
        return Answer(reply.status, reply.headers, b"".join(writes).decode())

    monkeypatch.setattr(rig.runner, "forward", stalled)
    rig.runner.script = "Hello."
    return asyncio.run(read())


@pytest.mark.parametrize("path", BODIES)
def test_a_long_prompt(impatient, monkeypatch, path):
    answer = stream_while_stalled(impatient, monkeypatch, path, BODIES[path])
    events = answer.events()
    if path == "/v1/chat/completions":
        deltas = [ChatCompletionChunk(**event).choices[0].delta for event in events]
        assert [delta.role for delta in deltas if delta.role] == ["assistant"]
        assert read_reply(answer)["content"] == "Hello."
    elif path == "/v1/completions":
        assert "".join(Completion.construct(**event).choices[0].text for event in events) == "Hello."
    elif path == "/v1/responses":
        events = list(map(TypeAdapter(ResponseStreamEvent).validate_python, events))
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert events[-1].response.output_text == "Hello."
    else:
        assert [event["type"] for event in events[:3]] == ["message_start", "ping", "ping"]
        assert "".join(event.get("delta", {}).get("text", "") for event in events) == "Hello."


@pytest.mark.usefixtures("impatient")
def test_hidden_thinking_in_chat(scripted, monkeypatch):
    """The model takes a step only for each write that the client has had."""
    scripted.configure(template("thinking"))
    fields = {"include_reasoning": False, "chat_template_kwargs": {"enable_thinking": True}, "max_tokens": 30}
    forward, may_step = scripted.runner.forward, threading.Semaphore(1)

    def in_step(batch):
        assert may_step.acquire(timeout=PATIENCE)
        return forward(batch)

    async def read():
        body = {"messages": USER, "stream": True, "temperature": 0, **fields}
        reply = await scripted.service.handle("POST", "/v1/chat/completions", {}, json.dumps(body).encode())
        writes = []
        async for write in reply.body:
            writes.append(write)
            may_step.release()
        return writes

    monkeypatch.setattr(scripted.runner, "forward", in_step)
    scripted.runner.script = "<think>" + "Let me see. " * 20
    writes = asyncio.run(read())
    assert b'"finish_reason":"length"' in b"".join(writes)
    assert b"see" not in b"".join(writes)


def test_omitted_thinking_in_messages(scripted, monkeypatch):
    monkeypatch.setattr("socore_anthropic.reply._PING_SECONDS", -1)
    scripted.configure(template("thinking"))
    fields = {"thinking": {"type": "adaptive", "display": "omitted"}, "stream": True, "temperature": 0}
    answer = scripted.post("/v1/messages", BODIES["/v1/messages"] | fields, "<think>" + "Let me see. " * 60)
    kinds = [event["type"] for event in answer.events()]
    assert "ping" in kinds[kinds.index("content_block_start") : kinds.index("content_block_stop")]


@pytest.mark.parametrize("path", BODIES)
def test_an_error_that_is_known_at_once_keeps_its_status(impatient, path):
    body = BODIES[path] | {"stream": True, "structured_outputs": {"regex": "("}}
    assert impatient.post(path, body).status == 400
