"""Overrides, prefills and typed answers beside tools, as a client sees them."""

import json

import pytest

from tests.api.chat.rig import CLOCK, USER, json_schema, record, tool

SMALL = {"type": "integer", "maximum": 100}
ORDER = tool("order", **record(quantity=SMALL))
RESULT = [
    *USER,
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "clock", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "c", "content": "It is 9."},
]


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def post(rig, script, **fields):
    return rig.post(
        "/v1/chat/completions", {"messages": USER, "temperature": 0, "max_tokens": 200, **fields}, script
    )


@pytest.mark.parametrize("stream", [False, True])
def test_each_call_has_its_own_overrides_and_confidence(scripted, stream):
    script = "Très bien. " + "".join([call("clock"), call("order", quantity=5), call("order", quantity=250)])
    answer = post(scripted, script, tools=[CLOCK, ORDER], stream=stream, confidence=True)
    report = (answer.events()[-1] if stream else answer.json())["structured_output"]
    documents = {each["tool_call"]: each for each in report["documents"]}
    assert report["overridden"] == ["/quantity"]
    assert (documents[1]["overridden"], documents[2]["overridden"]) == ([], ["/quantity"])
    assert documents[1]["confidence"]["/quantity"] > 0.9 > 0.1 > documents[2]["confidence"]["/quantity"]


def test_each_choice_has_its_own_overrides(scripted):
    report = post(scripted, '{"q": 250}', response_format=json_schema(record(q=SMALL)), n=2).json()
    assert report["structured_output"]["documents"] == [{"choice": i, "overridden": ["/q"]} for i in range(2)]


def test_on_override_error_is_a_422(scripted):
    answer = post(
        scripted, '{"q": 250}', structured_outputs={"json": record(q=SMALL), "on_override": "error"}
    )
    error = answer.json()["error"]
    assert (answer.status, error["code"], error["pointer"]) == (422, "overridden", "/q")


@pytest.mark.parametrize("tools", [None, [CLOCK]])
def test_a_prefill_that_begins_the_answer_is_continued(scripted, tools):
    reply = scripted.chat(
        '{"name": "Ana", "age": 31}',
        messages=[*USER, {"role": "assistant", "content": '{"name": "Ana",'}],
        continue_final_message=True,
        response_format=json_schema(record(name={"type": "string"}, age=SMALL)),
        tools=tools,
    )
    assert (reply["content"], reply["finish"]) == (' "age": 31}', "stop")


def test_a_model_that_begins_with_prose_after_a_result_gets_to_answer(scripted, tokenizer):
    calling = dict.fromkeys(map(str, tokenizer.vocabulary.encode("<tool_call>")[:1]), 5)
    fields = {
        "tools": [CLOCK],
        "response_format": json_schema(record(on={"const": True})),
        "logit_bias": calling,
    }
    assert scripted.chat("It is nine.", messages=RESULT, **fields)["finish"] == "stop"
    assert scripted.chat(call("clock"), messages=RESULT, **fields)["calls"] == [("clock", "{}")]
