"""Tools whose input is text, and tools in namespaces, in chat and in Responses."""

import json
import re

import lark
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from socore._api.chat.custom import InputReader
from tests.api.chat.rig import LAMP, USER, json_schema, record

pytestmark = pytest.mark.slow

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
PATCH = r"""
start: "*** Begin\n" line+ "*** End"
line: ("+" | "-") /(.+)/ LF
%import common.LF
"""
EDIT = '*** Begin\n-print("é\\n")\n+\tpass\n*** End'


def custom(syntax=None, definition=None):
    grammar = {"type": "grammar", "grammar": {"syntax": syntax, "definition": definition}}
    return {"type": "custom", "custom": {"name": "edit"} | ({"format": grammar} if syntax else {})}


def flat(tool):
    return {"type": tool["type"], **tool[tool["type"]]}


def script(name, **arguments):
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>{call}</tool_call>"


HOUSE = {"type": "namespace", "name": "house", "description": "Runs the house.", "tools": [flat(LAMP)]}


def calls(rig, text, **fields):
    """The reply's calls, which must be the same whole and streamed, without their ids."""
    body = {"messages": USER, "temperature": 0, "max_tokens": 120, **fields}
    answer = rig.post(CHAT, body, text)
    assert answer.status == 200, answer.text
    choice = ChatCompletion.model_validate(answer.json()).choices[0]
    assert choice.finish_reason == "tool_calls"
    whole = [call[call["type"]] for call in answer.json()["choices"][0]["message"]["tool_calls"]]
    streamed = []
    for chunk in rig.post(CHAT, body | {"stream": True}).events():
        for delta in chunk["choices"][0]["delta"].get("tool_calls", ()):
            part = delta.get("custom") or delta["function"]
            if "id" in delta:
                streamed.append(part)
            else:
                ((key, more),) = part.items()
                streamed[-1][key] += more
    assert streamed == whole
    return whole


def prompt_of(rig, **body):
    answer = rig.post("/tokenize", body)
    assert answer.status == 200, answer.text
    return rig.runtime.decode(answer.json()["tokens"])


@pytest.mark.parametrize("tool", [custom(), custom("lark", PATCH), custom("regex", r"(?is)\*+ BEGIN.*end")])
def test_input_that_fits_arrives_as_it_was_meant(scripted, tool):
    text = script("edit", input=EDIT) + script("set_lamp", room="hall", on=True)
    assert calls(scripted, text, tools=[tool, LAMP]) == [
        {"name": "edit", "input": EDIT},
        {"name": "set_lamp", "arguments": '{"room": "hall", "on": true}'},
    ]


@pytest.mark.parametrize("backend", ["guidance", "xgrammar"])
def test_input_is_held_to_its_lark_grammar(scripted, backend):
    grammar = r'start: "say(" /"[a-c\\]{2}"/ ("\n" | "]") ")"'
    fields = {
        "tools": [custom("lark", grammar)],
        "tool_choice": {"type": "custom", "custom": {"name": "edit"}},
    }
    options = {"backend": backend, "disable_fallback": True}
    (call,) = calls(scripted, script("edit", input='say("a\\z")'), **fields, structured_outputs=options)
    assert call["input"].startswith('say("')
    lark.Lark(grammar).parse(call["input"])


def test_input_is_held_to_the_whole_of_its_regex(scripted):
    pattern = r"x|\d{3}\n"
    (call,) = calls(scripted, script("edit", input="123 and more"), tools=[custom("regex", pattern)])
    assert re.fullmatch(pattern, call["input"])


@pytest.mark.parametrize(
    ("tool", "value"), [(custom(), EDIT), (custom("lark", PATCH), json.dumps(EDIT, ensure_ascii=False))]
)
def test_a_model_that_writes_xml_keeps_its_format(scripted, tool, value):
    scripted.configure(tool_call_parser="qwen3_coder")
    text = (
        f"<tool_call>\n<function=edit>\n<parameter=input>\n{value}\n</parameter>\n</function>\n</tool_call>"
    )
    assert calls(scripted, text, tools=[tool]) == [{"name": "edit", "input": EDIT}]


@given(st.text(), st.booleans(), st.integers(1, 7))
def test_input_is_read_however_its_escapes_are_cut(text, ascii_only, size):
    arguments, reader = json.dumps({"input": text}, ensure_ascii=ascii_only, indent=1), InputReader()
    assert "".join(reader.feed(arguments[at : at + size]) for at in range(0, len(arguments), size)) == text


@pytest.mark.parametrize("name", [{"name": "set_lamp"}, {"name": "set_lamp", "namespace": "house"}])
def test_a_call_names_its_namespace(scripted, name):
    choice = {"type": "function", "function": name}
    (call,) = calls(scripted, "", tools=[HOUSE, custom()], tool_choice=choice)
    assert (call["namespace"], call["name"]) == ("house", "set_lamp")


def test_namespaces_tell_tools_of_one_name_apart(scripted):
    shed = HOUSE | {"name": "shed", "tools": [LAMP]}
    text = script("shed.set_lamp", room="hall", on=True) + script("set_lamp", room="hall", on=True)
    assert [call.get("namespace") for call in calls(scripted, text, tools=[HOUSE, shed, LAMP])] == [
        "shed",
        None,
    ]
    allowed = {"mode": "required", "tools": [{"type": "namespace", "name": "house"}]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    (call,) = calls(scripted, "", tools=[shed, HOUSE], tool_choice=choice, parallel_tool_calls=False)
    assert call["namespace"] == "house"


def test_the_prompt_has_grammars_namespaces_and_past_calls(scripted):
    past = [
        {"id": "a", "type": "custom", "custom": {"name": "edit", "input": EDIT}},
        {"id": "b", "function": {"name": "set_lamp", "namespace": "house", "arguments": "{}"}},
    ]
    results = [{"role": "tool", "tool_call_id": id_, "content": "Done."} for id_ in "ab"]
    messages = [*USER, {"role": "assistant", "tool_calls": past}, *results]
    prompt = prompt_of(scripted, messages=messages, tools=[custom("lark", PATCH), HOUSE])
    assert script("edit", input=EDIT) + script("house.set_lamp") in prompt
    assert "The tool house.set_lamp returned" in prompt
    assert "Runs the house." in prompt
    assert json.dumps(PATCH)[1:-1] in prompt


def test_the_older_function_messages_are_a_call_and_its_result(scripted):
    function = {"name": "set_lamp", "arguments": '{"on": true}'}
    older = [
        {"role": "assistant", "function_call": function},
        {"role": "function", "name": "set_lamp", "content": "Done."},
    ]
    newer = [
        {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]},
        {"role": "tool", "tool_call_id": "a", "content": "Done."},
    ]
    assert prompt_of(scripted, messages=[*USER, *older]) == prompt_of(scripted, messages=[*USER, *newer])


def test_responses_has_custom_calls_and_takes_them_back(scripted):
    edit = {
        "type": "custom",
        "name": "edit",
        "format": {"type": "grammar", "syntax": "lark", "definition": PATCH},
    }
    body = {"input": "Mend it.", "tools": [HOUSE | {"tools": [edit, flat(LAMP)]}], "temperature": 0}
    text = script("house.edit", input=EDIT) + script("house.set_lamp", room="hall", on=True)
    events = scripted.post(RESPONSES, body | {"stream": True}, text).events()
    for event in events:
        TypeAdapter(ResponseStreamEvent).validate_python(event)
    deltas = [one["delta"] for one in events if one["type"] == "response.custom_tool_call_input.delta"]
    (done,) = [one["input"] for one in events if one["type"] == "response.custom_tool_call_input.done"]
    assert len(deltas) > 1
    assert "".join(deltas) == done == EDIT

    response = scripted.post(RESPONSES, body).json()
    first, second = Response.model_validate(response).output
    assert (first.type, first.namespace, first.name, first.input) == (
        "custom_tool_call",
        "house",
        "edit",
        EDIT,
    )
    assert (second.type, second.namespace, second.name) == ("function_call", "house", "set_lamp")

    result = {"type": "custom_tool_call_output", "call_id": first.call_id, "output": "Applied."}
    later = scripted.post(RESPONSES, body | {"input": [*USER, response["output"][0], result]}, "Good.").json()
    call = {"id": "a", "custom": {"name": "edit", "namespace": "house", "input": EDIT}}
    history = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Applied."},
    ]
    same = scripted.post("/tokenize", {"messages": [*USER, *history], "tools": body["tools"]}).json()
    assert later["usage"]["input_tokens"] == same["count"]


DEFINITION = "tools[0].custom.format.grammar.definition"


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"tools": [custom("lark", "start: missing")]}, DEFINITION, "line 1"),
        ({"tools": [custom("lark", 'start: %json {"type": "string"}')]}, DEFINITION, "standard Lark"),
        ({"tools": [custom("lark", "start: /a(?!b)/ /[bc]/")]}, DEFINITION, "look-around"),
        ({"tools": [custom("lark", "start: <[5]>")]}, DEFINITION, "tokens"),
        ({"tools": [custom("regex", "a)|(b")]}, DEFINITION, "position 1"),
        ({"tools": [custom("gbnf", "a")]}, "tools[0].custom.format.grammar.syntax", "lark, regex"),
        ({"tools": [{"type": "custom"}]}, "tools[0].custom", "required"),
        ({"tools": [custom("lark", PATCH)], "guided_regex": ".*"}, "tools", "free text or JSON"),
        ({"tools": [HOUSE, HOUSE]}, "tools[1].tools[0].name", "repeats"),
        ({"tools": [HOUSE | {"tools": [HOUSE]}]}, "tools[0].tools[0].type", "function, custom"),
        ({"tools": [HOUSE | {"tools": [LAMP] * 513}]}, "tools", "--max-tools"),
        (
            {"tools": [HOUSE, HOUSE | {"name": "shed"}], "tool_choice": {"function": {"name": "set_lamp"}}},
            "tool_choice.function.name",
            "several namespaces",
        ),
    ],
)
def test_mistakes_are_refused_at_their_place(scripted, fields, param, words):
    answer = scripted.post(CHAT, {"messages": USER, **fields})
    assert (answer.status, answer.json()["error"]["param"]) == (400, param)
    assert words in answer.json()["error"]["message"]


def test_a_typed_answer_may_stand_beside_a_grammar(scripted):
    fields = {
        "tools": [custom("lark", PATCH)],
        "response_format": json_schema(record(ok={"type": "boolean"})),
    }
    assert scripted.chat('{"ok": true}', **fields)["content"] == '{"ok": true}'
    assert calls(scripted, script("edit", input=EDIT), **fields) == [{"name": "edit", "input": EDIT}]
