"""What llama.cpp's and Mistral's clients send, and what OpenAI's types allow to be left out."""

import json

import pytest

from tests.api.chat.rig import LAMP, record

SEVEN = record(n={"const": 7})


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object", "schema": SEVEN}},
        {"json_schema": SEVEN},
        {"json_schema": SEVEN, "grammar": ""},
        {"grammar": r'root ::= "{\"n\": 7}"'},
    ],
)
def test_llama_cpps_constraints_are_enforced(scripted, fields):
    assert json.loads(scripted.chat('{"n": 3}', **fields)["content"]) == {"n": 7}


def test_a_format_without_a_schema_is_any_object(scripted):
    form = {"type": "json_schema", "json_schema": {"name": "reply", "strict": False}}
    assert scripted.chat('{"a": [1]} and more', response_format=form)["content"] == '{"a": [1]}'


def test_any_requires_a_call(scripted):
    assert scripted.chat("No.", tools=[LAMP], tool_choice="any")["finish"] == "tool_calls"


def test_minus_one_is_no_limit(scripted):
    text = "One more. " * 12
    assert scripted.chat(text, max_tokens=-1)["content"] == text
    body = {"prompt": "<|im_start|>assistant\n", "temperature": 0, "max_tokens": -1}
    assert scripted.post("/v1/completions", body).json()["choices"][0]["text"] == text


def test_a_response_needs_only_instructions(scripted):
    response = scripted.post("/v1/responses", {"instructions": "Greet.", "temperature": 0}, "Hello.").json()
    assert response["output"][0]["content"][0]["text"] == "Hello."
