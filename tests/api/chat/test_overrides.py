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
    overrides = {"/q": {"reason": "It does not satisfy `maximum: 100`.", "model_text": "250"}}
    assert report["structured_output"]["overrides"] == overrides
    assert report["structured_output"]["documents"] == [
        {"choice": choice, "overridden": ["/q"], "overrides": overrides} for choice in range(2)
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_a_copied_argument_that_cannot_fit_is_refused_by_default(scripted, stream):
    fields = {"messages": [{"role": "user", "content": "Order 250."}], "tools": [ORDER], "stream": stream}
    answer = post(scripted, call("order", quantity=250), **fields)
    error = (answer.events()[-1] if answer.status == 200 else answer.json())["error"]
    assert (error["code"], error["pointer"]) == ("overridden", "/quantity")
    assert ": 25" not in answer.text


def test_a_number_of_the_schema_in_the_prompt_is_not_taken_for_a_copy(scripted):
    schema = record(q={"type": "integer", "exclusiveMaximum": 250})
    messages = [{"role": "user", "content": f"Invent an order: {json.dumps(schema)}"}]
    assert post(scripted, '{"q": 250}', messages=messages, response_format=json_schema(schema)).status == 200


@pytest.mark.parametrize(("locale", "total"), [("de-DE", 1400), ("en-US", 1.4)])
def test_a_locale_says_how_an_amount_is_read(scripted, locale, total):
    options = {"json": record(total={"type": "number"}), "locale": locale}
    assert json.loads(scripted.chat('{"total": "1.400 €"}', structured_outputs=options)["content"]) == {
        "total": total
    }
    error = post(scripted, "", structured_outputs=options | {"locale": "nowhere"}).json()["error"]
    assert error["param"] == "structured_outputs.locale"


LEVEL = {"description": "1 is low, 3 is urgent", "enum": [1, 2, 3]}
TICKET = record(level={"$ref": "#/$defs/level"}, topic={"enum": ["lamp", "hall"]}) | {
    "$defs": {"level": LEVEL}
}


@pytest.mark.parametrize(
    ("text", "fields", "shown"),
    [
        ("The hall lamp.", {}, "Answer with JSON.\nlevel: 1 is low, 3 is urgent. One of 1, 2, 3."),
        ("1 is low, 3 is urgent, or 2", {}, 'Answer with JSON.\ntopic: One of "lamp", "hall".'),
        (json.dumps(TICKET), {}, "Be brief."),
        ("The hall lamp.", {"show_schema": False}, "Be brief."),
        ("The hall lamp.", {"max_tokens": 2010}, "Be brief."),
    ],
)
def test_the_model_is_shown_what_the_prompt_lacks_before_the_users_text(
    scripted, tokenizer, text, fields, shown
):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
    fields = {
        "messages": messages,
        "response_format": json_schema(TICKET),
        "cache_salt": text + str(fields),
    } | fields
    scripted.runner.batches.clear()
    assert post(scripted, '{"level": 3, "topic": "lamp"}', **fields).status == 200
    fed = [token for batch in scripted.runner.batches for token in batch.tokens.tolist()]
    assert f"{shown}<|im_end|>\n<|im_start|>user" in tokenizer.backend.decode(fed, skip_special_tokens=False)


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
