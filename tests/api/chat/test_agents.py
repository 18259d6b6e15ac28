"""What coding agents send to the Responses API."""

import asyncio
import base64
import json

import pytest
from openai.types.responses import Response, ResponseStreamEvent
from openai.types.responses.input_token_count_response import InputTokenCountResponse
from pydantic import TypeAdapter

from socore._api.responses import send, translate
from socore._api.wire import refuse
from tests.api.chat.rig import record, template

EVENT = TypeAdapter(ResponseStreamEvent)
ASK = {"role": "user", "content": "What time is it?"}
CLOCK = {"type": "function", "name": "clock", "parameters": record()}
WEB_SEARCH = {"type": "web_search", "external_web_access": False}
TOOL_SEARCH = {"type": "tool_search", "execution": "client", "parameters": record(query={"type": "string"})}
CALL = {"type": "function_call", "call_id": "1", "name": "clock", "arguments": "{}"}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}

both_ways = pytest.mark.parametrize("stream", [False, True])


def call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def file(data, head="data:text/plain;base64,"):
    return {"type": "input_file", "filename": "a", "file_data": head + base64.b64encode(data).decode()}


def output(*parts):
    return {"type": "function_call_output", "call_id": "1", "output": list(parts)}


def group(*names):
    return {
        "type": "namespace",
        "name": "time",
        "description": "",
        "tools": [CLOCK | {"name": name} for name in names],
    }


@pytest.fixture
def respond(scripted):
    scripted.configure(template("hermes"))

    def respond(script, *items, stream=False, **fields):
        body = {"input": list(items), "temperature": 0, "max_output_tokens": 80, "stream": stream, **fields}
        answer = scripted.post("/v1/responses", body, script)
        assert answer.status == 200, answer.text
        if stream:
            return [EVENT.validate_python(event) for event in answer.events()][-1].response
        return Response.model_validate(answer.json())

    return respond


def omitted(response):
    return [(one["param"], one["type"]) for one in getattr(response, "omitted", [])]


@both_ways
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_hosted_tool_is_left_out_and_named(respond, stream, choice):
    tools = [WEB_SEARCH, CLOCK, {"type": "tool_search"}]
    response = respond(call("clock"), ASK, tools=tools, tool_choice=choice, stream=stream)
    assert [item.name for item in response.output] == ["clock"]
    assert omitted(response) == [("tools[0]", "web_search"), ("tools[2]", "tool_search")]


def test_tools_may_come_as_an_item(respond):
    item = {"type": "additional_tools", "role": "developer", "tools": [CLOCK, WEB_SEARCH]}
    response = respond(call("clock"), item, ASK)
    assert [item.name for item in response.output] == ["clock"]
    assert omitted(response) == [("input[0].tools[1]", "web_search")]


@both_ways
def test_the_client_searches_for_tools_and_the_model_calls_one_that_it_found(respond, stream):
    fields = {"tools": [TOOL_SEARCH], "stream": stream}
    (search,) = respond(call("tool_search", query="time"), ASK, **fields).output
    assert (search.type, search.execution, search.arguments) == (
        "tool_search_call",
        "client",
        {"query": "time"},
    )
    found = {"type": "tool_search_output", "call_id": search.call_id, "tools": [group("clock")]}
    (made,) = respond(call("time.clock"), ASK, search.to_dict(), found, **fields).output
    assert (made.type, made.namespace, made.name) == ("function_call", "time", "clock")


def test_a_function_that_is_only_named_like_the_search_stays_a_function(respond):
    (made,) = respond(call("tool_search"), ASK, tools=[CLOCK | {"name": "tool_search"}]).output
    assert made.type == "function_call"


def test_a_later_list_replaces_the_tools_that_it_repeats():
    newer = CLOCK | {"description": "Newer."}
    item = {"type": "additional_tools", "tools": [newer, group("b", "c")]}
    tools = translate({"input": [item, ASK], "tools": [CLOCK, group("a", "b")]}).chat["tools"]
    assert [tools[0], tools[1]["function"]["description"], *tools[2:]] == [
        group("a"),
        "Newer.",
        group("b", "c"),
    ]


def test_an_output_that_answers_no_call_is_read_as_text(respond):
    item = {"type": "function_call_output", "name": "timer", "output": "It rang."}
    assert respond("Hi", item).output_text == "Hi"
    (message,) = translate({"input": [item]}).chat["messages"]
    assert (message["role"], message["content"]) == ("user", "It rang.")


@both_ways
def test_what_cannot_be_read_in_a_tools_output_is_left_out_and_the_model_is_told(respond, stream):
    response = respond("Hm", ASK, CALL, output(file(b"Noon."), IMAGE, file(b"%PDF-1.7")), stream=stream)
    assert sorted(omitted(response)) == [
        ("input[2].output[1]", "input_image"),
        ("input[2].output[2]", "input_file"),
    ]
    notes = [f"[The {kind} is left out: it cannot be shown to you.]" for kind in ("image", "file")]
    told = respond("Hm", ASK, CALL, output({"type": "input_text", "text": "\n".join(["Noon.", *notes])}))
    assert response.usage.input_tokens == told.usage.input_tokens


def test_a_model_for_images_loses_only_the_oldest_and_the_damaged():
    async def route(chat):
        parts = chat["messages"][2]["content"]
        if "image_url" in parts[2]:
            refuse("messages[2].content[2].image_url.url", "is a damaged image", "invalid_image")
        return [part["type"] for part in parts]

    translation = translate({"input": [ASK, CALL, output(*[IMAGE] * 4)]})
    assert asyncio.run(send(translation, route, 3)) == ["text", "image_url", "text", "image_url"]
    assert translation.omitted[-1]["reason"] == "It is a damaged image."


@pytest.mark.parametrize(
    ("part", "code"),
    [
        (IMAGE, "images_unsupported"),
        (file(b"%PDF-1.7"), "unsupported_file"),
        (file(b"PK\xff"), "unsupported_file"),
    ],
)
def test_what_the_user_attached_is_never_left_out(scripted, part, code):
    answer = scripted.post("/v1/responses", {"input": [{"role": "user", "content": [part]}]})
    assert (answer.status, answer.json()["error"]["code"]) == (400, code)


@pytest.mark.parametrize("head", ["", "data:text/csv;base64,"])
def test_a_text_file_is_read(head):
    message = {"role": "user", "content": [file("Café".encode("utf-8-sig"), head)]}
    assert translate({"input": [message]}).chat["messages"][0]["content"] == "Café"


def test_the_input_is_counted_as_a_response_would_count_it(respond, scripted):
    items, fields = [ASK, CALL, output(IMAGE)], {"tools": [CLOCK, WEB_SEARCH], "instructions": "Be brief."}
    counted = scripted.post("/v1/responses/input_tokens", {"input": items, **fields}).json()
    assert (
        InputTokenCountResponse(**counted).input_tokens == respond("Hm", *items, **fields).usage.input_tokens
    )
