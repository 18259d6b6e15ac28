"""Quotes and decisions, as a client asks for them."""

import json

import pytest

from tests.api.chat.rig import record, tool

CITY = record(city={"type": "string", "x-quote": True})
MESSAGES = [
    {"role": "system", "content": "Oslo is an example."},
    {"role": "user", "content": "🦊 I live in OSLO."},
]
MOOD = record(mood={"enum": ["glad", "sad"]})


def post(rig, script="", **fields):
    return rig.post(
        "/v1/chat/completions", {"messages": MESSAGES, "temperature": 0, "max_tokens": 99, **fields}, script
    )


@pytest.mark.parametrize(
    ("source", "city", "place"),
    [(None, "OSLO", [1, 12, 16]), ([0], "Oslo", [0, 0, 4]), ("in oslo", "oslo", [None, 3, 7])],
)
def test_the_source_is_the_users_text_unless_it_is_named(scripted, source, city, place):
    reply = post(scripted, '{"city": "Oslo"}', structured_outputs={"json": CITY, "source": source}).json()
    assert json.loads(reply["choices"][0]["message"]["content"]) == {"city": city}
    assert list(reply["structured_output"]["sources"]["/city"].values()) == place


def test_streamed_tool_arguments_are_quotes(scripted):
    script = '<tool_call>{"name": "go", "arguments": {"city": "Oslo"}}</tool_call>'
    reply = scripted.chat(script, messages=MESSAGES, tools=[tool("go", **CITY)], stream=True)
    assert reply["calls"] == [("go", '{"city": "OSLO"}')]


def test_a_response_counts_the_items_of_its_input(scripted):
    body = {
        "instructions": "Be brief.",
        "input": MESSAGES[::-1],
        "structured_outputs": {"json": CITY, "source": [0]},
    }
    response = scripted.post("/v1/responses", body | {"temperature": 0}, '{"city": "Oslo"}').json()
    assert response["structured_output"]["sources"] == {"/city": {"message": 0, "start": 12, "end": 16}}


def test_a_completion_quotes_its_prompt(scripted):
    body = {
        "prompt": "In OSLO<|im_start|>assistant\n",
        "structured_outputs": {"json": CITY},
        "temperature": 0,
    }
    reply = scripted.post("/v1/completions", body, '{"city": "Oslo"}').json()
    assert reply["structured_output"]["sources"] == {"/city": {"message": None, "start": 3, "end": 7}}


def test_priors_turn_a_decision(scripted):
    options = {
        "json": MOOD,
        "decide": True,
        "confidence": True,
        "priors": {"/mood": {"glad": 1, "sad": 1e-300}},
    }
    reply = post(scripted, '{"mood": "glad"}', structured_outputs=options).json()
    assert json.loads(reply["choices"][0]["message"]["content"]) == {"mood": "sad"}
    assert reply["structured_output"]["options"]["/mood"]["sad"] > 0.99


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"json": MOOD, "source": "text"}, "needs a schema that has `x-quote`"),
        ({"json": CITY, "source": [2]}, "from 0 to 1"),
        ({"json": CITY, "source": " "}, "has no text"),
        ({"json": record(a={"x-quote": "yes"})}, "/properties/a/x-quote"),
        ({"json": CITY, "decide": True}, "needs a `choice` or an `enum`"),
        ({"decide": True}, "needs a `choice` or an `enum`"),
        ({"json": MOOD, "priors": {"/mood": {"glad": 1, "sad": 1}}}, "needs `decide`"),
        ({"json": MOOD, "decide": True, "priors": {"/mod": {"glad": 1}}}, "'/mod', which is not"),
        ({"json": MOOD, "decide": True, "priors": {"/mood": {"glad": 1}}}, "for the option 'sad'"),
        ({"choice": ["a"], "decide": True, "priors": {"": {"a": 10**400}}}, "priors..a` is too large"),
        ({"choice": ["a", "b"], "decide": True, "priors": {"": {"a": 1, "b": 1, "c": 1}}}, "has 'c'"),
    ],
)
def test_an_option_with_nothing_to_apply_to_is_refused(scripted, options, words):
    answer = post(scripted, structured_outputs=options)
    assert (answer.status, words in answer.json()["error"]["message"]) == (400, True), answer.text
