"""Finding a model's tool format in its template, and showing it tools and past calls."""

import json
from pathlib import Path

import pytest

from socore import ConfigError, EngineArgs, RequestError, ToolFormat, hookimpl
from socore._api.chat import Chat
from socore._constraints.analysis.schema import validator
from socore._plugins.registry import Registry
from socore.backend import Concat, JsonSchema, Literal, SpecialToken, nodes
from tests.api.chat.rig import CLOCK, LAMP, NOTE, USER, named, template, tool

ARGUMENTS = [{"room": "hall", "on": True}, {"room": "attic", "on": False}]
HISTORY = [
    *USER,
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {
                "id": f"call_{index}",
                "type": "function",
                "function": {"name": "set_lamp", "arguments": json.dumps(one)},
            }
            for index, one in enumerate(ARGUMENTS)
        ],
    },
    *({"role": "tool", "tool_call_id": f"call_{index}", "content": f"Result {index}"} for index in (0, 1)),
]


def edited(name, old, new):
    source = Path(template(name)).read_text()
    assert old in source
    return source.replace(old, new)


def calls_as(expression):
    return (
        "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for call in m.tool_calls %}"
        f"{{% set name, arguments = call.function.name, call.function.arguments | tojson %}}{expression}"
        "{% endfor %}{% endfor %}"
    )


@pytest.fixture
def prompt(make_chat, tokenizer):
    def prompt(messages=HISTORY, settings=None, **fields):
        prepared = make_chat(**settings or {}).prepare(messages, **{"tools": [LAMP], **fields})
        return tokenizer.backend.decode(list(prepared.prompt), skip_special_tokens=False)

    return prompt


@pytest.mark.parametrize(
    ("source", "name", "start"),
    [
        (None, "generic", '<tool_call>{"name": "'),
        (template("hermes"), "hermes", '<tool_call>\n{"name": "'),
        (edited("hermes", r"'<tool_call>\n{", "'<tool_call>{"), "hermes", '<tool_call>\n{"name": "'),
        (
            "{{ tools }} Put calls in <tool_call> tags. {{ messages[0].content }}",
            "hermes",
            '<tool_call>\n{"name": "',
        ),
        (template("llama3_json"), "llama3_json", '{"name": "'),
        (template("mistral"), "mistral", '[TOOL_CALLS][{"name": "'),
        (edited("mistral", "[TOOL_CALLS][", "[TOOL_CALLS] ["), "mistral", '[TOOL_CALLS] [{"name": "'),
        (
            calls_as("[TOOL_CALLS]{{ name }}[CALL_ID]{{ call.id }}[ARGS]{{ arguments }}"),
            "mistral",
            "[TOOL_CALLS]",
        ),
        (calls_as("<function={{ name }}>{{ arguments }}</function>"), "function_tag", "<function="),
        (calls_as("<tool_call>{{ name }}({{ arguments }})"), "template", "<tool_call>"),
    ],
    ids=range(10),
)
def test_the_format_is_found_from_the_template(make_chat, source, name, start):
    found = make_chat(chat_template=source).dialect.format
    assert (found.name, found.opening + found.before_name) == (name, start)


def test_a_named_parser_wins_and_still_finds_its_variant(make_chat):
    assert (
        make_chat(chat_template=template("hermes"), tool_call_parser="mistral").dialect.format.name
        == "mistral"
    )
    newer = calls_as("[TOOL_CALLS]{{ name }}[ARGS]{{ arguments }}")
    assert (
        make_chat(chat_template=newer, tool_call_parser="mistral").dialect.format.before_arguments == "[ARGS]"
    )


@pytest.mark.parametrize(
    ("settings", "meant"),
    [({"tool_call_parser": "hermez"}, "hermes"), ({"reasoning_parser": "qwen"}, "qwen3")],
)
def test_an_unknown_parser_stops_the_start_with_the_nearest_name(registry, settings, meant):
    with pytest.raises(ConfigError, match=f"Did you mean '{meant}'"):
        registry.check(EngineArgs.from_dict(settings))


@pytest.mark.parametrize("parts", [{"marker": "<call>"}, {"before_arguments": ""}])
def test_a_format_that_could_not_be_read_back_is_refused(parts):
    with pytest.raises(ValueError, match="'odd'"):
        ToolFormat(**{"name": "odd", "before_name": "<f=", "before_arguments": ">", **parts})


def test_a_template_with_tools_is_given_them_as_transformers_would(make_chat, reference):
    native = json.loads(json.dumps(HISTORY))
    native[1]["content"] = ""
    for call, arguments in zip(native[1]["tool_calls"], ARGUMENTS, strict=True):
        call["function"]["arguments"] = arguments
    source = Path(template("hermes")).read_text()
    expected = reference.apply_chat_template(native, [LAMP], chat_template=source, add_generation_prompt=True)
    assert (
        list(make_chat(chat_template=source).prepare(HISTORY, tools=[LAMP]).prompt) == expected["input_ids"]
    )


@pytest.mark.parametrize("name", [None, "hermes", "llama3_json", "mistral"])
def test_tools_past_calls_and_results_all_reach_the_prompt(prompt, name):
    text = prompt(settings={"chat_template": template(name)})
    for words in ("The set_lamp tool.", *map(json.dumps, ARGUMENTS), "Result 0", "Result 1"):
        assert text.count(words) == 1
    assert ("You have these tools" in text) == (name is None)


def test_parallel_calls_are_retold_in_turn_for_a_model_that_makes_one(prompt):
    text = prompt(settings={"chat_template": template("llama3_json")})
    order = [json.dumps(ARGUMENTS[0]), "ipython\nResult 0", json.dumps(ARGUMENTS[1]), "ipython\nResult 1"]
    assert sorted(order, key=text.index) == order


def test_a_template_that_fails_on_a_tool_is_spared_it(prompt):
    walks = "{% for p in tools[0].function.parameters.properties.values() %}{{ p.type + ',' }}{% endfor %}"
    text = prompt(settings={"chat_template": edited("hermes", "{%- if tools %}", "{%- if tools %}" + walks)})
    assert "You have these tools" in text
    assert '<tool_call>\n{"name": "set_lamp", "arguments": {"room": "hall"' in text


def test_past_calls_survive_where_only_the_tool_use_template_renders_them(prompt, tokenizer, monkeypatch):
    monkeypatch.setitem(tokenizer.chat_templates, "tool_use", Path(template("hermes")).read_text())
    assert "<tools>" in prompt()
    assert json.dumps(ARGUMENTS[0]) in prompt(tool_choice="none")


def test_a_call_that_was_cut_short_can_come_back_in_the_history(prompt):
    call = {"id": "1", "function": {"name": "set_lamp", "arguments": '{"room": "ha'}}
    assert '{"room": "ha' in prompt([*USER, {"role": "assistant", "tool_calls": [call]}])


def test_tool_choice_none_hides_the_tools_but_not_the_history(prompt, make_chat):
    text = prompt(tool_choice="none")
    assert "The set_lamp tool." not in text
    assert "Result 1" in text
    assert make_chat().prepare(USER, tools=[LAMP], tool_choice="none").constraint is None


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [NOTE, LAMP], "tool_choice": named("set_lamp")},
        {"tools": [LAMP], "tool_choice": "required", "parallel_tool_calls": False},
    ],
)
def test_a_call_that_is_certain_begins_in_the_prompt_and_needs_no_composing_backend(
    make_chat, tokenizer, fields
):
    prepared = make_chat(chat_template=template("mistral")).prepare(USER, **fields)
    assert prepared.constraint == JsonSchema(LAMP["function"]["parameters"])
    assert tokenizer.backend.decode(list(prepared.prompt), skip_special_tokens=False).endswith(
        '\n[TOOL_CALLS][{"name": "set_lamp", "arguments":'
    )
    assert tokenizer.backend.token_to_id("[TOOL_CALLS]") in prepared.prompt


class SingleLeaves:
    @hookimpl
    def validate_grammar(self):
        return []

    @hookimpl
    def compile(self):
        raise NotImplementedError


def test_a_pinned_backend_of_single_leaves_is_asked_for_one_call(tokenizer):
    args = EngineArgs.from_dict(
        {"structured_outputs_config": {"backend": "leaves", "disable_fallback": True}}
    )
    chat = Chat(tokenizer, args, Registry.discover({"leaves": SingleLeaves()}))
    assert isinstance(chat.prepare(USER, tools=[LAMP], tool_choice="required").constraint, JsonSchema)


@pytest.mark.parametrize(
    ("results", "changes", "withheld"),
    [
        ("aaa", {}, True),
        ("aa", {}, False),
        ("aab", {}, False),
        ("aaa", {"after": USER}, False),
        ("aaa", {"tools": [LAMP]}, False),
        ("aaa", {"tool_choice": "auto"}, False),
        ("aaa", {"template": "hermes"}, False),
    ],
)
def test_an_untaught_model_that_must_call_is_led_out_of_a_loop(make_chat, results, changes, withheld):
    call = {"role": "assistant", "tool_calls": HISTORY[1]["tool_calls"][:1]}
    turns = [turn for result in results for turn in (call, HISTORY[2] | {"content": result})]
    prepared = make_chat(chat_template=template(changes.get("template"))).prepare(
        [*USER, *turns, *changes.get("after", ())],
        tools=changes.get("tools", [LAMP, NOTE]),
        tool_choice=changes.get("tool_choice", "required"),
    )
    assert (JsonSchema(LAMP["function"]["parameters"]) not in nodes(prepared.constraint)) == withheld


def test_each_tool_is_one_leaf_that_knows_its_field(make_chat, tokenizer):
    prepared = make_chat(chat_template=template("mistral")).prepare(
        USER, tools=[LAMP, CLOCK, NOTE], tool_choice="required"
    )
    leaves = {node.param: node.schema for node in nodes(prepared.constraint) if isinstance(node, JsonSchema)}
    assert leaves == {
        "tools[0].function.parameters": LAMP["function"]["parameters"],
        "tools[2].function.parameters": NOTE["function"]["parameters"],
    }
    assert isinstance(prepared.constraint, Concat)
    assert prepared.constraint.parts[0] == SpecialToken(tokenizer.backend.token_to_id("[TOOL_CALLS]"))


@pytest.mark.parametrize(
    ("parameters", "empty"),
    [
        ({}, True),
        ({"type": "object", "properties": {}, "title": "Nothing"}, True),
        ({"type": "OBJECT", "properties": [], "required": None}, True),
        ({"type": "OBJECT", "properties": {"a": {"type": "STRING", "required": True}}}, False),
        ({"type": "object"}, False),
        ({"properties": {}, "additionalProperties": True}, False),
    ],
)
def test_a_tool_without_parameters_gets_an_empty_object(make_chat, parameters, empty):
    prepared = make_chat().prepare(USER, tools=[tool("f", **parameters)], tool_choice=named("f"))
    assert prepared.constraint == (Literal("{}") if empty else JsonSchema({"type": "object", **parameters}))


def test_phps_empty_parameters_are_an_empty_object(make_chat):
    tools = [{"type": "function", "function": {"name": "f", "parameters": []}}]
    assert make_chat().prepare(USER, tools=tools, tool_choice=named("f")).constraint == Literal("{}")


def test_arguments_are_never_null(make_chat):
    tools = [tool("f", type="object", nullable=True, properties={"a": {"type": "string", "nullable": True}})]
    judge = validator(make_chat().prepare(USER, tools=tools, tool_choice=named("f")).constraint.schema)
    assert (judge.is_valid({"a": None}), judge.is_valid(None)) == (True, False)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": [LAMP | {"type": "web_search"}]}, "tools[0].type"),
        ({"tools": [LAMP, LAMP]}, "tools[1].function.name"),
        ({"tools": [tool('a"b')]}, "tools[0].function.name"),
        ({"tools": [tool("f", type="string")]}, "tools[0].function.parameters"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [LAMP], "tool_choice": "some"}, "tool_choice"),
        ({"tools": [LAMP], "tool_choice": {"type": "function"}}, "tool_choice.function"),
        ({"tools": [LAMP], "tool_choice": named("set_lump")}, "tool_choice.function.name"),
    ],
)
def test_bad_tools_are_refused_by_field(make_chat, fields, param):
    with pytest.raises(RequestError) as raised:
        make_chat().prepare(USER, **fields)
    assert raised.value.param == param


def test_an_operator_can_switch_off_automatic_choice(make_chat):
    chat = make_chat(enable_auto_tool_choice=False)
    with pytest.raises(RequestError, match="--no-enable-auto-tool-choice"):
        chat.prepare(USER, tools=[LAMP])
    assert chat.prepare(USER, tools=[LAMP], tool_choice="required").constraint is not None
