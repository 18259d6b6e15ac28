"""The real model's weights behind templates that speak each native format, and that think."""

import json

import jsonschema
import pytest

from tests.api.chat.rig import CLOCK, LAMP, USER, json_schema, record, template


@pytest.mark.parametrize("name", ["hermes", "llama3_json", "mistral"])
def test_a_native_format_carries_a_call_and_its_result(real, name):
    real.configure(template(name))
    first = real.chat(tools=[LAMP, CLOCK], tool_choice="required", parallel_tool_calls=False, stream=True)
    [(called, arguments)] = first["calls"]
    assert (first["content"], first["finish"]) == ("", "tool_calls")
    schema = LAMP["function"]["parameters"] if called == "set_lamp" else {"const": {}}
    jsonschema.validate(json.loads(arguments), schema)

    call = {"id": "call_1", "type": "function", "function": {"name": called, "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": "call_1", "content": "The code is 4711."}
    question = {"role": "user", "content": "What is the code?"}
    messages = [*USER, {"role": "assistant", "tool_calls": [call]}, result, question]
    assert real.chat(messages=messages, tools=[LAMP], tool_choice="none", guided_regex=r"The code is \d{4}")[
        "content"
    ].endswith("4711")


def test_a_bias_for_the_marker_token_makes_a_call_under_auto(real):
    real.configure(template("mistral"))
    marker = real.runtime.tokenizer.backend.token_to_id("[TOOL_CALLS]")
    found = real.chat(tools=[LAMP], logit_bias={marker: 100}, parallel_tool_calls=False)
    assert (found["content"], found["calls"][0][0], found["finish"]) == ("", "set_lamp", "tool_calls")


@pytest.mark.parametrize(("bias", "budget"), [(100, None), (-100, 6)])
def test_thinking_ends_at_the_marker_or_the_budget(real, bias, budget):
    real.configure(template("thinking"), reasoning_parser="deepseek_r1")
    end = real.runtime.tokenizer.backend.token_to_id("</think>")
    found = real.chat(
        chat_template_kwargs={"block": "open"},
        response_format=json_schema(record(on={"type": "boolean"})),
        logit_bias={end: bias},
        thinking_token_budget=budget,
    )
    assert bool(found["reasoning"].strip()) == (budget is not None)
    assert (list(json.loads(found["content"])), found["finish"]) == (["on"], "stop")
