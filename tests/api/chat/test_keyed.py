"""Arguments that the model writes as XML or as a Python call reach the client as valid JSON."""

import json

import pytest

from tests.api.chat.rig import CLOCK, USER, read_reply, record, tool


def template(call, member, separator=""):
    members = f"{{% for key, value in call.function.arguments.items() %}}{member}"
    members += f"{{{{ '' if loop.last else '{separator}' }}}}{{% endfor %}}"
    call = call.format(name="{{ call.function.name }}", members=members)
    return (
        "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        f"{{% for call in m.tool_calls or [] %}}{call}"
        "{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


XML = template("<call>{name}{members}</call>", "<key>{{ key }}</key><value>{{ value }}</value>")
PYTHON = template("<call>{name}({members})</call>", "{{ key }}={{ value | tojson }}", ", ")
PROPERTIES = {
    "text": {"type": "string"},
    "count": {"type": "integer", "maximum": 100},
    "note": {"type": ["string", "null"]},
    "tags": {"$ref": "#/$defs/tags"},
    "mood": {"enum": ["glad", "sad"]},
}
TAGS = {"tags": {"type": "array", "items": {"type": "string"}}}
SAVE = tool("save", type="object", properties=PROPERTIES, required=["text"], **{"$defs": TAGS})


def xml(name, *pairs):
    return f"<call>{name}{''.join(f'<key>{key}</key><value>{value}</value>' for key, value in pairs)}</call>"


def ask(rig, script, **fields):
    body = {"messages": USER, "temperature": 0, "max_tokens": 200, "tools": [SAVE, CLOCK], **fields}
    return rig.post("/v1/chat/completions", body, script)


def calls(answer):
    return [(name, json.loads(arguments)) for name, arguments in read_reply(answer)["calls"]]


@pytest.mark.parametrize("stream", [False, True])
def test_xml_arguments_become_json(scripted, stream):
    scripted.configure(XML)
    text = 'a "b" <i>\n</val\\ é'
    pairs = [("mood", "sad"), ("text", text), ("note", "null"), ("tags", '["x"]'), ("count", 7), ("count", 7)]
    answer = ask(scripted, "On it. " + xml("save", *pairs) + xml("clock"), stream=stream)
    expected = {"mood": "sad", "text": text, "note": None, "tags": ["x"], "count": 7}
    assert calls(answer) == [("save", expected), ("clock", {})]
    assert read_reply(answer)["content"] == "On it."


@pytest.mark.parametrize("stream", [False, True])
def test_python_arguments_become_json(scripted, stream):
    scripted.configure(PYTHON)
    answer = ask(scripted, '<call>save(text="a, b)", count=7)</call><call>clock()</call>', stream=stream)
    assert calls(answer) == [("save", {"text": "a, b)", "count": 7}), ("clock", {})]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("form", "script", "key"),
    [
        (XML, xml("save", ("count", 7), ("text", "a"), ("count", 8)), "count"),
        (XML, xml("save", ("text", "a"), ("note", "to do"), ("note", "to do later")), "note"),
        (PYTHON, '<call>save(text="a", tags=["x"], tags=["y"])</call>', "tags"),
        (PYTHON, '<call>save(text="a", count=7, count=70)</call>', "count"),
    ],
    ids=["xml", "bare", "python", "last"],
)
def test_two_values_for_one_argument_are_an_error(scripted, stream, form, script, key):
    scripted.configure(form)
    answer = ask(scripted, script, stream=stream)
    error = (answer.events()[-1] if answer.status == 200 and stream else answer.json())["error"]
    assert (error["code"], error["pointer"]) == ("constraint_not_satisfied", f"/{key}")
    assert "two values" in error["message"]


def test_the_schema_holds_and_an_override_has_its_pointer(scripted):
    scripted.configure(XML)
    answer = ask(scripted, xml("save", ("text", "a"), ("count", 250)), parallel_tool_calls=False)
    [(_, arguments)] = calls(answer)
    assert (arguments["count"], answer.json()["structured_output"]["overridden"]) == (25, ["/count"])


@pytest.mark.parametrize(
    "fields",
    [{"tools": [tool("save", **record(text={"type": "string"}), minProperties=1)]}, {"confidence": True}],
)
def test_what_the_format_cannot_promise_is_asked_for_as_json(scripted, fields):
    scripted.configure(XML)
    answer = ask(scripted, '<tool_call>{"name": "save", "arguments": {"text": "a"}}</tool_call>', **fields)
    assert calls(answer) == [("save", {"text": "a"})]


@pytest.mark.parametrize(
    ("parser", "fields", "thinks"),
    [
        (None, {}, False),
        (None, {"reasoning_effort": "high"}, True),
        (None, {"enable_thinking": True}, True),
        ("auto", {}, True),
    ],
)
def test_thinking_is_found_from_the_template(scripted, parser, fields, thinks):
    thought = "{% if m.reasoning_content %}<muse>{{ m.reasoning_content }}</muse>{% endif %}{{ m.content }}"
    scripted.configure(XML.replace("{{ m.content }}", thought), reasoning_parser=parser)
    reply = scripted.chat("<muse>Hm.</muse>\n\nYes.", **fields)
    assert (reply["reasoning"], reply["content"]) == (
        ("Hm.", "Yes.") if thinks else ("", "<muse>Hm.</muse>\n\nYes.")
    )


@pytest.mark.parametrize(("mood", "overridden"), [("sad", []), ("angry", ["/mood"]), ("sadder", ["/mood"])])
def test_a_bare_option_that_is_not_the_models_own_is_reported(scripted, mood, overridden):
    scripted.configure(XML)
    answer = ask(scripted, xml("save", ("text", "a"), ("mood", mood)), parallel_tool_calls=False)
    assert answer.json()["structured_output"]["overridden"] == overridden
