"""Tool calls through the real engine and backends, from a model that writes what it is told to."""

import json

import pytest

from tests.api.chat.rig import CLOCK, LAMP, NOTE, USER, json_schema, named, record, template, tool

pytestmark = pytest.mark.slow

HALL, ATTIC = '{"room": "hall", "on": true}', '{"room": "attic", "on": false}'


def objects(calls, key="arguments"):
    return [f'{{"name": "{name}", "{key}": {arguments}}}' for name, arguments in calls]


WRITERS = {
    None: lambda calls: "".join(f"<tool_call>{call}</tool_call>" for call in objects(calls)),
    "hermes": lambda calls: "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in objects(calls)),
    "llama3_json": lambda calls: objects(calls, "parameters")[0],
    "mistral": lambda calls: f"[TOOL_CALLS][{', '.join(objects(calls))}]",
    "function_tag": lambda calls: "".join(f"<function={name}>{text}</function>" for name, text in calls),
}


@pytest.fixture(params=WRITERS)
def write(request, scripted):
    """Set the service to one format, and return what writes calls in it."""
    name = request.param
    if name == "function_tag":
        scripted.configure(tool_call_parser=name)
    else:
        scripted.configure(template(name))
    return WRITERS[name]


def reply(content="", calls=(), finish="tool_calls"):
    return {"content": content, "calls": list(calls), "reasoning": "", "finish": finish}


@pytest.mark.parametrize("stream", [False, True])
def test_under_auto_text_may_lead_to_calls(scripted, write, stream):
    calls = [("set_lamp", HALL), ("clock", "{}"), ("note", r'{"text": "a }] \"b\" {"}')]
    expected = calls[:1] if write is WRITERS["llama3_json"] else calls
    found = scripted.chat(f"On it.\n{write(calls)}", tools=[LAMP, CLOCK, NOTE], stream=stream)
    assert found == reply("On it.", expected)


def test_under_auto_the_model_may_just_talk(scripted, write):
    text = 'Which lamp? Send {"name": "Ada"} or <b>[1]</b>.'
    assert scripted.chat(text, tools=[LAMP]) == reply(text, finish="stop")


def test_arguments_are_constrained_under_auto(scripted, write):
    script = write([("set_lamp", '{"room": "cellar", "on": 1}')])
    [(name, arguments)] = scripted.chat(script, tools=[LAMP], parallel_tool_calls=False)["calls"]
    assert name == "set_lamp"
    assert json.loads(arguments)["room"] in ("hall", "attic")


@pytest.mark.parametrize("backend", ["xgrammar", "lm-format-enforcer"])
def test_other_composing_backends_take_text_and_parallel_calls(scripted, backend):
    calls = [("set_lamp", HALL), ("clock", "{}")]
    pinned = {"backend": backend, "disable_fallback": True}
    found = scripted.chat(f"On it. {WRITERS[None](calls)}", tools=[LAMP, CLOCK], structured_outputs=pinned)
    assert found == reply("On it.", calls)


def test_a_name_is_constrained_once_the_marker_is_written(scripted):
    found = scripted.chat(WRITERS[None]([("set_fire", "{}")]), tools=[LAMP], parallel_tool_calls=False)
    assert [name for name, _ in found["calls"]] == ["set_lamp"]


def test_without_parallel_calls_the_first_ends_the_reply(scripted, write):
    script = write([("set_lamp", HALL), ("set_lamp", ATTIC)])
    found = scripted.chat(script, tools=[LAMP, NOTE], tool_choice="required", parallel_tool_calls=False)
    assert found == reply(calls=[("set_lamp", HALL)])


def test_a_model_that_repeats_its_call_is_stopped(scripted):
    found = scripted.chat(
        WRITERS[None]([("clock", "{}")] * 40), tools=[CLOCK], tool_choice="required", max_tokens=999
    )
    assert found == reply(calls=[("clock", "{}")] * 16)


def test_with_a_response_format_the_reply_is_a_call_or_an_answer(scripted, write):
    write = WRITERS[None] if write is WRITERS["llama3_json"] else write  # Its calls have no marker.
    fields = {"tools": [LAMP], "response_format": json_schema(record(name={"type": "string"}))}
    assert scripted.chat(write([("set_lamp", HALL)]), **fields) == reply(calls=[("set_lamp", HALL)])
    assert scripted.chat('{"name": "set_lamp"}', **fields) == reply('{"name": "set_lamp"}', finish="stop")


def test_an_invalid_call_cannot_slip_through_as_an_answer(scripted):
    fields = {"tools": [LAMP], "guided_regex": ".*", "stream": True}
    invalid, valid = (WRITERS[None]([("set_lamp", text)]) for text in ('{"room": 3}', HALL))
    assert scripted.chat(valid, **fields) == reply(calls=[("set_lamp", HALL)])
    assert scripted.chat(invalid, **fields) == reply(invalid, finish="stop")


def test_references_mean_what_they_do_in_each_tools_own_schema(scripted):
    def with_defs(name, value):
        return tool(name, **record(x={"$ref": "#/$defs/X"}), **{"$defs": {"X": {"const": value}}})

    tree = tool("tree", type="object", properties={"child": {"$ref": "#"}})
    calls = [("a", '{"x": 1}'), ("b", '{"x": "two"}'), ("tree", '{"child": {"child": {}}}')]
    tools = [with_defs("a", 1), with_defs("b", "two"), tree]
    assert scripted.chat(WRITERS[None](calls), tools=tools, tool_choice="required") == reply(calls=calls)


@pytest.mark.parametrize("stream", [False, True])
def test_keywords_that_are_checked_on_the_text_hold_in_arguments_too(scripted, stream):
    pair = {"type": "array", "items": {"enum": [1, 2]}, "minItems": 2, "maxItems": 2, "uniqueItems": True}
    script = WRITERS[None]([("pick", '{"pair": [1, 1]}')])
    tools = [tool("pick", **record(pair=pair)), LAMP]
    found = scripted.chat(script, tools=tools, parallel_tool_calls=False, stream=stream)
    assert [(name, json.loads(text)) for name, text in found["calls"]] == [("pick", {"pair": [1, 2]})]


def test_arguments_are_an_object_where_a_draft_ignores_what_stands_beside_a_reference(scripted):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$ref": "#/definitions/Either",
        "definitions": {"Either": {"anyOf": [{"const": "text"}, record(on={"const": True})]}},
    }
    [(_, arguments)] = scripted.chat(
        WRITERS[None]([("f", '"text"')]),
        tools=[tool("f", **schema), LAMP],
        tool_choice="required",
        parallel_tool_calls=False,
    )["calls"]
    assert json.loads(arguments) == {"on": True}


def test_a_tool_and_its_choice_may_leave_out_their_type(scripted):
    bare = {"function": CLOCK["function"]}
    assert scripted.chat("", tools=[bare], tool_choice=bare) == reply(calls=[("clock", "{}")])


def test_allowed_tools_narrows_the_calls(scripted):
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named("clock")]}}
    script = WRITERS[None]([("set_lamp", HALL)])
    found = scripted.chat(script, tools=[LAMP, CLOCK], tool_choice=choice, parallel_tool_calls=False)
    assert found == reply(calls=[("clock", "{}")])


def test_a_bad_schema_is_refused_with_its_tool_and_place(scripted):
    tools = [LAMP, tool("f", **record(x={"$ref": "#/$defs/Missing"}))]
    error = scripted.post("/v1/chat/completions", {"messages": USER, "tools": tools}).json()["error"]
    assert error["param"] == "tools[1].function.parameters"
    assert error["pointer"].startswith("/properties/x")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["chat/completions", "responses"])
def test_a_withheld_tool_is_reported_and_a_request_can_keep_it(scripted, route, stream):
    lamp = {"name": "set_lamp", "arguments": '{"room": "hall", "on": true}'}
    if route == "responses":
        turn = [
            {"type": "function_call", "call_id": "c", **lamp},
            {"type": "function_call_output", "call_id": "c", "output": "Busy"},
        ]
        body = {
            "input": USER + turn * 3,
            "tools": [{"type": "function", **one["function"]} for one in (LAMP, CLOCK)],
        }
    else:
        turn = [
            {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": lamp}]},
            {"role": "tool", "tool_call_id": "c", "content": "Busy"},
        ]
        body = {"messages": USER + turn * 3, "tools": [LAMP, CLOCK]}
    body |= {"tool_choice": "required", "parallel_tool_calls": False, "temperature": 0, "stream": stream}

    def withheld(**fields):
        script = f'<tool_call>{{"name": "set_lamp", "arguments": {lamp["arguments"]}}}'
        answer = scripted.post(f"/v1/{route}", body | fields, script)
        last = answer.events()[-1] if stream else answer.json()
        return last.get("response", last)["structured_output"].get("withheld_tools")

    assert withheld() == ["set_lamp"]
    assert withheld(withhold_repeated_tools=False) is None
