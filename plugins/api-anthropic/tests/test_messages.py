"""The Messages API on a real model, through Anthropic's SDK."""

from typing import Literal

import anthropic
import jsonschema
import pytest
from pydantic import BaseModel

from tests.support import MODEL

from .asking import (
    CLOCK,
    ROOMS,
    THERMOMETER,
    ask,
    assistant,
    formatted,
    prompt_tokens,
    text,
    user,
)

pytestmark = pytest.mark.slow

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
CAPITAL = user("What is the capital of France?")
ATTIC = user("How warm is the attic?")
CALL = {"type": "tool_use", "id": "toolu_1", "name": "read_thermometer", "input": {"room": "attic"}}


def result(content, **fields):
    return {"type": "tool_result", "tool_use_id": "toolu_1", "content": content, **fields}


@both_ways
def test_a_reply_is_that_of_chat(sdk, client, stream):
    messages = [{"role": "system", "content": "Be brief."}, CAPITAL]
    chat = client.chat.completions.create(model=MODEL, messages=messages, temperature=0, max_tokens=24)
    reply = ask(sdk, CAPITAL, system="Be brief.", stream=stream)
    assert [block.text for block in reply.content] == [chat.choices[0].message.content]
    assert (reply.stop_reason, reply.stop_sequence, reply.model) == ("end_turn", None, MODEL)
    assert reply.usage.output_tokens == chat.usage.completion_tokens
    assert reply.usage.cache_read_input_tokens > 0
    counted = sdk.messages.count_tokens(model=MODEL, system="Be brief.", messages=[CAPITAL])
    assert prompt_tokens(reply) == counted.input_tokens == chat.usage.prompt_tokens


@both_ways
def test_a_stop_sequence_ends_the_text(sdk, stream):
    reply = ask(sdk, CAPITAL, stop_sequences=["Berlin", " France"], stream=stream)
    assert reply.content[0].text == "The capital of"
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", " France")


def test_a_last_assistant_message_is_continued(sdk):
    reply = ask(sdk, CAPITAL, assistant("The capital of France is"), max_tokens=1)
    assert (reply.content[0].text, reply.stop_reason) == (" Paris", "max_tokens")
    assert ask(sdk, CAPITAL, assistant(""), max_tokens=1).content[0].text == "The"


def test_a_prefill_counts_towards_the_schema(sdk):
    reply = ask(sdk, ATTIC, assistant('{"room": "at'), output_config=formatted(ROOMS))
    assert "".join(reply.content[0].text.split()) == 'tic"}'


def test_the_sdk_parses_a_typed_answer(sdk):
    class Review(BaseModel):
        sentiment: Literal["positive", "negative"]
        mentions_price: bool

    request = {"model": MODEL, "max_tokens": 60, "messages": [user("Classify: great kettle.")]}
    reply = sdk.messages.parse(**request, output_format=Review)
    assert isinstance(reply.parsed_output, Review)
    assert reply.structured_output["backend"]
    with sdk.beta.messages.stream(**request, output_format=Review) as stream:
        assert isinstance(stream.get_final_message().parsed_output, Review)


QUANTITY = {
    "type": "object",
    "properties": {"quantity": {"type": "integer", "maximum": 100}},
    "required": ["quantity"],
}
TOO_MANY = user('Copy this JSON exactly: {"quantity": 250}')


@both_ways
def test_the_older_spelling_works_and_overrides_are_reported(sdk, stream):
    fields = {"output_format": formatted(QUANTITY)["format"], "structured_outputs": {"on_override": "report"}}
    reply = ask(sdk, TOO_MANY, **fields, stream=stream)
    assert reply.structured_output["overridden"] == ["/quantity"]


def test_a_failure_in_a_stream_is_an_error_event(sdk):
    extra = {"temperature": 0, "structured_outputs": {"on_override": "error"}}
    request = {"model": MODEL, "max_tokens": 24, "messages": [TOO_MANY], "output_config": formatted(QUANTITY)}
    events = sdk.messages.create(**request, stream=True, extra_body=extra)
    assert next(events).type == "message_start"
    with pytest.raises(anthropic.APIStatusError) as raised:
        list(events)
    error = anthropic.types.ErrorResponse.model_validate(raised.value.body).error
    assert (error.type, error.code) == ("invalid_request_error", "overridden")


@pytest.mark.parametrize(("source", "origin"), [([1], {"message": 1}), ([3], {"message": 3, "block": 1})])
def test_a_quote_is_placed_in_the_clients_own_messages(sdk, source, origin):
    schema = {
        "type": "object",
        "properties": {"city": {"type": "string", "x-quote": True}},
        "required": ["city"],
    }
    given = "The city is Oslo"
    history = [
        user("Name the city, as JSON."),
        user(given),
        assistant([CALL]),
        user([result(""), result(given)]),
    ]
    options = {"source": source}
    reply = ask(
        sdk, *history, system="Be brief.", output_config=formatted(schema), structured_outputs=options
    )
    span = reply.structured_output["sources"]["/city"]
    assert f'"{given[span.pop("start") : span.pop("end")]}"' in reply.content[0].text
    assert span == origin


@both_ways
def test_a_call_and_its_result(sdk, stream):
    tools = [CLOCK, THERMOMETER | {"strict": True}]
    choice = {"type": "tool", "name": "read_thermometer"}
    first = ask(sdk, ATTIC, tools=tools, tool_choice=choice, stream=stream)
    (call,) = first.content
    assert (first.stop_reason, call.type, call.name) == ("tool_use", "tool_use", "read_thermometer")
    jsonschema.validate(call.input, ROOMS)

    answer = user([result([text("The code is 4711.")], tool_use_id=call.id), text("What is the code?")])
    history = [ATTIC, assistant([call.model_dump()]), answer]
    options = {"regex": r"The code is \d{4}"}
    second = ask(sdk, *history, tools=tools, tool_choice={"type": "none"}, structured_outputs=options)
    assert second.content[0].text == "The code is 4711"


@pytest.mark.parametrize("single", [False, True])
def test_parallel_calls_can_be_disabled(sdk, server, single):
    (end,) = server.request("/tokenize", {"prompt": "<|im_end|>"}).json()["tokens"]
    choice = {"type": "any", "disable_parallel_tool_use": single}
    reply = ask(
        sdk, ATTIC, tools=[CLOCK], tool_choice=choice, logit_bias={end: -100}, max_tokens=60, stream=True
    )
    assert {block.name for block in reply.content} == {"read_clock"}
    assert (len({block.id for block in reply.content}) == 1) == single


def test_a_call_that_is_cut_short_has_no_input(sdk):
    reply = ask(
        sdk, ATTIC, tools=[THERMOMETER], tool_choice={"type": "tool", "name": CALL["name"]}, max_tokens=2
    )
    assert (reply.stop_reason, reply.content[0].input) == ("max_tokens", {})


def test_what_a_coding_agent_sends(sdk):
    cached = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    reply = sdk.beta.messages.create(
        model=MODEL,
        betas=["interleaved-thinking-2025-05-14", "context-management-2025-06-27"],
        max_tokens=32000,
        thinking={"type": "enabled", "budget_tokens": 31999},
        output_config={"effort": "high"},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        metadata={"user_id": "someone"},
        system=[text("x-anthropic-billing-header: cc_version=2;"), text("You help with code.") | cached],
        tools=[THERMOMETER | cached | {"eager_input_streaming": True}],
        messages=[
            user([text("<system-reminder>Be brief.</system-reminder>"), text("How warm is the attic?")]),
            assistant([{"type": "thinking", "thinking": "I will look.", "signature": "x"}, CALL]),
            user([result("19 degrees", is_error=False) | cached]),
            {"role": "system", "content": "Answer now."},
        ],
        extra_body={"structured_outputs": {"choice": ["warm", "cold"]}, "temperature": 0},
    )
    assert reply.stop_reason in ("end_turn", "tool_use")
    assert {block.type for block in reply.content} <= {"text", "tool_use"}


def conversation(*messages, **fields):
    return {"messages": list(messages), **fields}


SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 8}
BROKEN = {"type": "object", "properties": {"a": {"type": "string", "pattern": "("}}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": ""}}
CITED = {"type": "document", "source": {"type": "text", "data": "A"}, "citations": {"enabled": True}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"max_tokens": "5"}, "max_tokens"),
        ({"messages": []}, "messages"),
        ({"messages": None}, "messages"),
        ({"temperature": 7}, "temperature"),
        ({"stop_sequences": [""]}, "stop_sequences"),
        ({"mcp_servers": [{"url": "x"}]}, "mcp_servers"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"speed": "fast"}, "speed"),
        (
            {"context_management": {"edits": [{"type": "compact_20260112"}]}},
            "context_management.edits[0].type",
        ),
        ({"thinking": {"type": "enabled"}}, "thinking.budget_tokens"),
        (
            {"thinking": {"type": "adaptive"}, "chat_template_kwargs": {"enable_thinking": False}},
            "chat_template_kwargs.enable_thinking",
        ),
        ({"output_config": formatted(BROKEN)}, "output_config.format.schema"),
        ({"output_format": formatted(BROKEN)["format"]}, "output_format.schema"),
        ({"output_config": formatted(ROOMS), "output_format": formatted(ROOMS)["format"]}, "output_format"),
        (
            {"output_config": formatted(ROOMS), "structured_outputs": {"regex": "a"}},
            "structured_outputs.regex",
        ),
        ({"tools": [SEARCH], "tool_choice": {"type": "any"}}, "tools[0].type"),
        ({"tools": [CLOCK, SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}}, "tools[1].type"),
        ({"tools": [SEARCH, CLOCK, CLOCK]}, "tools[2].name"),
        ({"max_tokens": -1}, "max_tokens"),
        (conversation({"role": "system", "output_config": {"effort": "low"}}), "messages"),
        ({"tools": [CLOCK, CLOCK]}, "tools[1].name"),
        (
            {"tools": [CLOCK | {"defer_loading": True}, CLOCK | {"input_schema": BROKEN}]},
            "tools[1].input_schema",
        ),
        ({"tools": [CLOCK], "tool_choice": {"type": "tool", "name": "clock"}}, "tool_choice.name"),
        ({"tool_choice": {"type": "any"}}, "tool_choice"),
        (conversation(ATTIC, {"role": "tool", "content": "19"}), "messages[1].role"),
        (conversation(user([{"type": "text"}])), "messages[0].content[0].text"),
        (conversation(user([CALL])), "messages[0].content[0].type"),
        (conversation(user([PDF])), "messages[0].content[0].source"),
        (conversation(user([CITED])), "messages[0].content[0].citations"),
        (conversation(ATTIC, assistant([CALL])), "messages[1]"),
    ],
)
def test_an_error_names_the_place_in_the_clients_request(server, fields, param):
    answer = server.request("/v1/messages", {"max_tokens": 5, "messages": [ATTIC], **fields})
    error = anthropic.types.ErrorResponse.model_validate(answer.json()).error
    assert (answer.status, error.type, error.param) == (400, "invalid_request_error", param)
    assert f"`{param}`" in error.message
    assert not any(name in error.message for name in ("function", "json_schema.", "`stop`"))


def test_a_text_model_refuses_an_image_at_its_place(sdk):
    with pytest.raises(anthropic.BadRequestError) as raised:
        ask(sdk, ATTIC, assistant([CALL]), user([result([text("Here."), IMAGE])]), system="Be brief.")
    assert raised.value.body["error"]["param"].startswith("messages[2].content[0].content[1]")


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (IMAGE, "Could not process image"),
        (IMAGE | {"source": IMAGE["source"] | {"media_type": "image/bmp"}}, "Could not process image"),
        (PDF, "Could not process PDF"),
        (PDF | {"source": {"type": "url", "url": "http://localhost/a.pdf"}}, "Could not process PDF"),
    ],
)
@both_ways
def test_an_unreadable_block_is_refused_in_the_words_on_which_agents_drop_it(sdk, block, words, stream):
    for last in (user([block]), user([result([block])])):
        with pytest.raises(anthropic.BadRequestError) as raised:
            ask(sdk, ATTIC, assistant([CALL]), last, stream=stream)
        assert raised.value.body["error"]["message"].startswith(words)


@both_ways
def test_a_tool_that_cannot_be_run_is_left_out_and_named(sdk, stream):
    reply = ask(sdk, ATTIC, tools=[SEARCH, CLOCK], tool_choice={"type": "any"}, stream=stream)
    assert reply.content[0].name == "read_clock"
    assert [(one["param"], one["type"]) for one in reply.omitted] == [("tools[0]", SEARCH["type"])]


@both_ways
def test_no_tokens_at_all_fills_the_cache(sdk, stream):
    prompt = user(f"{stream} " + "Remember the attic. " * 20)
    reply = ask(sdk, prompt, max_tokens=0, stream=stream, inference_geo="us")
    assert (reply.content, reply.stop_reason, reply.usage.output_tokens) == ([], "max_tokens", 0)
    assert ask(sdk, prompt, max_tokens=1).usage.cache_read_input_tokens > 60


def test_the_sdk_finds_the_requests_id(sdk):
    assert sdk.messages.count_tokens(model=MODEL, messages=[ATTIC])._request_id


def test_an_unknown_model_is_not_found(sdk):
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        sdk.messages.count_tokens(model="another", messages=[ATTIC])
