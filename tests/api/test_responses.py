"""The Responses API, held against the SDK's own types."""

import asyncio
import json
from itertools import groupby

import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from socore import GenerationError
from socore._api.responses import respond
from socore._api.responses.request import translate

RIPE = {"type": "object", "properties": {"ripe": {"type": "boolean"}}, "required": ["ripe"]}
FORMAT = {"format": {"type": "json_schema", "name": "reply", "schema": RIPE}}
TOOL = {"type": "function", "name": "report", "parameters": RIPE}
TEXT_EVENTS = ["content_part.added", "output_text.delta", "output_text.done", "content_part.done"]
EVENT = TypeAdapter(ResponseStreamEvent)


def send(server, **fields):
    body = {"input": "Is the pear ripe?", "temperature": 0, "max_output_tokens": 40}
    return server.request("/v1/responses", body | fields)


def kinds(events):
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    return [kind.removeprefix("response.") for kind, _ in groupby(event["type"] for event in events)]


def test_a_response_follows_its_format(server):
    reply = send(server, text=FORMAT, instructions="Be brief.", metadata={"a": "b"}).json()
    response = Response.model_validate(reply)
    assert (response.status, response.metadata) == ("completed", {"a": "b"})
    assert list(json.loads(response.output_text)) == ["ripe"]
    assert response.usage.total_tokens == response.usage.input_tokens + response.usage.output_tokens
    assert reply["structured_output"]["backend"]


@pytest.mark.parametrize(
    ("fields", "inner"),
    [
        ({"text": FORMAT}, TEXT_EVENTS),
        (
            {"tools": [TOOL], "tool_choice": {"type": "function", "name": "report"}},
            ["function_call_arguments.delta", "function_call_arguments.done"],
        ),
    ],
)
def test_a_stream_builds_the_same_response_under_the_same_ids(server, fields, inner):
    answer = send(server, stream=True, **fields)
    events = answer.events()
    for event in events:
        EVENT.validate_python(event)
        assert f"event: {event['type']}\n" in answer.text
    assert kinds(events) == [
        "created",
        "in_progress",
        "output_item.added",
        *inner,
        "output_item.done",
        "completed",
    ]
    [item], [whole] = events[-1]["response"]["output"], send(server, **fields).json()["output"]
    assert len({event["response"]["id"] for event in events if "response" in event}) == 1
    assert {event.get("item_id") or event["item"]["id"] for event in events[2:-1]} == {item["id"]}
    text = "".join(event.get("delta", "") for event in events)
    for one in (item, whole):
        assert (one.get("arguments") or one["content"][0]["text"]) == text


def test_truncation_is_incomplete(server):
    last = send(server, text=FORMAT, max_output_tokens=2, stream=True).events()[-1]
    assert last["type"] == "response.incomplete"
    for response in (last["response"], send(server, text=FORMAT, max_output_tokens=2).json()):
        assert (response["status"], response["output"][0]["status"]) == ("incomplete", "incomplete")
        assert response["incomplete_details"] == {"reason": "max_output_tokens"}


def test_log_probabilities_come_on_request(server):
    reply = send(server, text=FORMAT, include=["message.output_text.logprobs"], top_logprobs=2).json()
    part = Response.model_validate(reply).output[0].content[0]
    assert "".join(entry.token for entry in part.logprobs) == part.text


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
        (
            {"tools": [TOOL, {"type": "web_search"}], "tool_choice": {"type": "web_search"}},
            "tool_choice.type",
        ),
        ({"tools": [{"type": "web_search"}, {"type": "function"}]}, "tools[1].name"),
        ({"tools": [TOOL, TOOL]}, "tools[1].name"),
        ({"tools": [{"name": "report"}]}, "tools[0].type"),
        (
            {"instructions": "Hi", "input": [{"type": "additional_tools", "tools": [{"type": "function"}]}]},
            "input[0].tools[0].name",
        ),
        ({"tools": [TOOL], "tool_choice": {"type": "file_search"}}, "tool_choice.type"),
        ({"tools": [{"type": "function"}]}, "tools[0].name"),
        ({"tools": [TOOL], "tool_choice": {"type": "function", "name": "other"}}, "tool_choice.name"),
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]"),
        ({"input": [{"role": "user", "content": [{"type": "input_file"}]}]}, "input[0].content[0].file_data"),
        ({"text": {"format": {"type": "json_schema", "schema": {"type": "pear"}}}}, "text.format.schema"),
        ({"text": {"format": {"type": "yaml"}}}, "text.format.type"),
        ({"text": {"type": "json_object"}}, "text.type"),
        ({"max_output_tokens": 10**6}, "max_output_tokens"),
        ({"temperature": "warm"}, "temperature"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_names_the_field_as_the_caller_wrote_it(server, fields, param, stream):
    answer = send(server, stream=stream, **fields)
    assert (answer.status, answer.json()["error"]["param"]) == (400, param)


def test_the_items_of_a_turn_become_one_message():
    call = {"type": "function_call", "name": "report", "arguments": "{}"}
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Well?"}]},
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
        call | {"call_id": "a"},
        call | {"call_id": "b"},
        {"type": "function_call_output", "call_id": "a", "output": "Done."},
    ]
    calls = [{"id": id_, "function": {"name": "report", "arguments": "{}"}} for id_ in "ab"]
    assert translate({"instructions": "Be brief.", "input": items}).chat["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Well?"},
        {"role": "assistant", "reasoning": "Hm.", "content": "Wait.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": "Done."},
    ]


def events_for(*deltas):
    """The events for chat chunks with these deltas. An exception among them is raised."""

    async def chunks():
        for delta in deltas:
            if isinstance(delta, Exception):
                raise delta
            yield {"model": "m", "choices": [{"delta": delta}]}

    async def chat(body):
        return chunks()

    async def collect():
        return [event async for event in await respond(translate({"input": "Hi", "stream": True}), chat, 0)]

    return asyncio.run(collect())


def test_thinking_text_and_each_call_are_items_in_order():
    calls = [{"tool_calls": [{"id": id_, "function": {"name": "f", "arguments": "{}"}}]} for id_ in "ab"]
    events = events_for({"reasoning": "Hm."}, {"content": "Wait."}, *calls)
    for event in events:
        EVENT.validate_python(event)
    output = events[-1]["response"]["output"]
    assert [item["type"] for item in output] == ["reasoning", "message", "function_call", "function_call"]
    assert [event["output_index"] for event in events if "delta" in event] == [0, 1, 2, 3]
    assert events[0]["response"]["output"] == []


def test_a_failure_in_a_stream_is_an_error_event_and_a_failed_response():
    events = events_for(
        {"content": "["}, GenerationError("No way on.", param="response_format.json_schema.schema")
    )
    assert kinds(events)[-2:] == ["error", "failed"]
    assert events[-2]["error"]["param"] == "text.format.schema"
    assert events[-1]["response"]["error"]["message"] == "No way on."
    for event in events:
        EVENT.validate_python(event)
    assert (events[-2]["code"], events[-1]["response"]["error"]["code"]) == (
        "constraint_not_satisfied",
        "invalid_prompt",
    )
