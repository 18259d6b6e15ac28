"""Tool calls from the real model over HTTP, with default flags and a template that knows no tools."""

import json

import jsonschema
import pytest

from tests.api.chat.rig import CLOCK, LAMP, USER, named, read_reply, record, tool


def send(server, **fields):
    return server.request(
        "/v1/chat/completions", {"messages": USER, "temperature": 0, "max_tokens": 128} | fields
    )


@pytest.mark.parametrize("choice", ["required", named("set_lamp")])
def test_a_forced_call_starts_at_once_and_the_reply_ends(server, choice):
    found = read_reply(send(server, tools=[LAMP], tool_choice=choice))
    assert (found["content"], found["finish"]) == ("", "tool_calls")
    for name, arguments in found["calls"]:
        assert name == "set_lamp"
        jsonschema.validate(json.loads(arguments), LAMP["function"]["parameters"])


def test_a_stream_sends_each_calls_id_and_name_once(server):
    events = send(server, tools=[LAMP], tool_choice=named("set_lamp"), stream=True).events()
    first, *others = [call for event in events for call in event["choices"][0]["delta"].get("tool_calls", ())]
    assert first.pop("id").startswith("call_")
    assert first == {"index": 0, "type": "function", "function": {"name": "set_lamp", "arguments": ""}}
    assert all(
        call == {"index": 0, "function": {"arguments": call["function"]["arguments"]}} for call in others
    )
    assert list(json.loads("".join(call["function"]["arguments"] for call in others))) == ["room", "on"]


def test_a_tool_without_parameters_is_called_with_an_empty_object(server):
    assert read_reply(send(server, tools=[CLOCK, LAMP], tool_choice=named("clock")))["calls"] == [
        ("clock", "{}")
    ]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("choice", ["required", named("report")])
@pytest.mark.parametrize("max_tokens", [3, 24])
def test_a_call_cut_short_ends_in_length(server, max_tokens, choice, stream):
    report = tool("report", **record(body={"type": "string", "minLength": 400}))
    found = read_reply(send(server, tools=[report], tool_choice=choice, max_tokens=max_tokens, stream=stream))
    assert (found["content"], found["finish"]) == ("", "length")


def test_each_choice_has_its_own_calls(server):
    choices = send(server, tools=[LAMP], tool_choice=named("set_lamp"), n=2).json()["choices"]
    assert len({call["id"] for choice in choices for call in choice["message"]["tool_calls"]}) == 2
