"""Every spelling of a constraint and of its options, by its effect on the reply."""

import json
import re

import jsonschema_rs
import pytest

from tests.server.asking import CHAT, FRUIT, ask, chat_body, json_schema, refusal, say

pytestmark = pytest.mark.slow

TAG = {
    "type": "structural_tag",
    "format": {
        "type": "tag",
        "begin": "<f>",
        "content": {"type": "json_schema", "json_schema": FRUIT},
        "end": "</f>",
    },
}
AS_FRUIT = r'\{\s*"fruit"\s*:\s*"(apple|quince)"\s*,\s*"ripe"\s*:\s*(true|false)\s*\}'
ONE_LINE = r'\{"fruit": "(apple|quince)", "ripe": (true|false)\}'


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"response_format": json_schema(FRUIT)}, AS_FRUIT),
        ({"structured_outputs": {"json": FRUIT}}, AS_FRUIT),
        ({"structured_outputs": {"json": json.dumps(FRUIT)}}, AS_FRUIT),
        ({"guided_json": json.dumps(FRUIT), "response_format": {"type": "text"}}, AS_FRUIT),
        ({"guided_json": FRUIT, "response_format": json_schema(FRUIT)}, AS_FRUIT),
        ({"structured_outputs": {"regex": r"Z\d"}}, r"Z\d"),
        ({"guided_regex": r"Q\d"}, r"Q\d"),
        ({"structured_outputs": {"choice": ['x "y"\\\n', "(a|b)*"]}}, r'x "y"\\\n|\(a\|b\)\*'),
        ({"guided_choice": ["северъ", "南"]}, "северъ|南"),
        ({"structured_outputs": {"grammar": 'root ::= "z:" digit\ndigit ::= [0-9]'}}, r"z:\d"),
        ({"guided_grammar": 'start: "#::=" DIGIT\nDIGIT: /[0-9]/'}, r"#::=\d"),
        ({"response_format": TAG}, f"<f>{AS_FRUIT}</f>"),
        ({"structural_tag": json.dumps(TAG)}, f"<f>{AS_FRUIT}</f>"),
        ({"structured_outputs": {"structural_tag": json.dumps(TAG)}}, f"<f>{AS_FRUIT}</f>"),
        ({"structured_outputs": {"json": FRUIT, "disable_any_whitespace": True}}, ONE_LINE),
        ({"guided_json": FRUIT, "guided_decoding_backend": "guidance:disable-any-whitespace"}, ONE_LINE),
        ({"guided_json": FRUIT, "guided_whitespace_pattern": ""}, ONE_LINE.replace(" ", "")),
        (
            {"structured_outputs": {"json": FRUIT, "whitespace_pattern": "\t?"}},
            AS_FRUIT.replace(r"\s*", "\t?"),
        ),
    ],
)
def test_each_spelling_binds_the_reply(client, fields, pattern):
    (choice,) = ask(client, **fields).choices
    assert re.fullmatch(pattern, choice.message.content)
    assert choice.finish_reason == "stop"


@pytest.mark.parametrize(
    "fields", [{"response_format": {"type": "json_object"}}, {"structured_outputs": {"json_object": True}}]
)
def test_json_object_means_an_object(client, fields):
    assert say(client, "Write a JSON array.", max_tokens=2, **fields).startswith("{")


def test_the_empty_schema_is_any_json_and_not_no_constraint(client):
    reply = ask(client, guided_json={}, max_tokens=12, finish_within_budget=True)
    assert reply.choices[0].finish_reason == "stop"
    json.loads(reply.choices[0].message.content)


def test_a_request_can_open_objects(client, vocabulary):
    schema = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
    fields = {
        "guided_json": schema,
        "logit_bias": {str(vocabulary.tokens.index(b",")): 100},
        "max_tokens": 14,
    }
    assert "," not in say(client, **fields)
    assert "," in say(client, **fields, structured_outputs={"disable_additional_properties": False})


def test_a_request_can_name_its_backend(client):
    reply = ask(client, guided_choice=["a", "b"], guided_decoding_backend="outlines")
    assert reply.structured_output["backend"] == "outlines"
    assert "fallback_reason" not in reply.structured_output


def test_a_named_backend_falls_back_unless_told_not_to(client, server):
    grammar = {"guided_grammar": 'root ::= "ok"'}
    report = ask(client, **grammar, guided_decoding_backend="outlines").structured_output
    assert report["backend"] != "outlines"
    assert "outlines" in report["fallback_reason"]
    body = chat_body(**grammar, guided_decoding_backend="outlines:no-fallback")
    assert "outlines" in refusal(server.request(CHAT, body))["message"]


def test_show_schema_lengthens_the_prompt(client):
    plain, shown = (ask(client, guided_json=FRUIT, max_tokens=1, show_schema=show) for show in (False, True))
    assert shown.usage.prompt_tokens > plain.usage.prompt_tokens + 20


def test_finish_within_budget_ends_validly_and_says_so(client):
    schema = {"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]}
    options = {"json": schema, "finish_within_budget": True}
    reply = ask(client, "Tell me a long story.", max_tokens=10, min_tokens=10, structured_outputs=options)
    assert json.loads(reply.choices[0].message.content).keys() == {"story"}
    assert reply.structured_output["steered"] is True


@pytest.mark.parametrize(
    ("constraint", "unchecked"),
    [
        ({"grammar": f'root ::= "{"ab" * 100}"'}, None),
        ({"grammar": f'root ::= "{"ab" * 100}" | any "!"\nany ::= any any | [ab]'}, True),
        ({"grammar": 'start: %json {"const": 1}'}, True),
    ],
    ids=["parsed", "out of steps", "a library's own syntax"],
)
def test_a_reply_says_if_the_second_check_did_not_cover_it(server, constraint, unchecked):
    prefill = "" if "%json" in constraint["grammar"] else "ab" * 99
    body = chat_body(structured_outputs=constraint, continue_final_message=bool(prefill), max_tokens=8)
    body["messages"] += [{"role": "assistant", "content": prefill}] * bool(prefill)
    assert server.request(CHAT, body).json()["structured_output"].get("unchecked") is unchecked


@pytest.mark.parametrize("stream", [False, True])
def test_confidence_by_leaf_and_by_option(server, stream):
    def confidence(**constraint):
        answer = server.request(
            CHAT, chat_body(structured_outputs=constraint | {"confidence": True}, stream=stream)
        )
        last = answer.events()[-1] if stream else answer.json()
        assert last["choices"][0]["logprobs"] is None
        return last["structured_output"]["confidence"]

    leaves, options = confidence(json=FRUIT), confidence(choice=["Yes", "Yes indeed", "No"])
    assert leaves.keys() == {"/fruit", "/ripe"}
    assert all(0 < value <= 1 for value in leaves.values())
    assert options.keys() == {"Yes", "Yes indeed", "No"}
    assert sum(options.values()) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "minimum": 7_000_000_000, "maximum": 7_000_000_009},
        {"type": "string", "pattern": "^(?:north|south)[0-9]$"},
        {"type": "string", "pattern": "^[p-t]+$", "minLength": 3, "maxLength": 4},
        {"const": 'tab\t"quoted"\u0000<|im_end|>'},
        {"allOf": [{"type": "integer"}, {"minimum": 4}, {"maximum": 6}]},
        {"type": "array", "items": {"enum": ["elm", "ash"]}, "minItems": 2, "uniqueItems": True},
        {"type": "string", "pattern": "^(?!0)[0-9]{2}$"},
        {
            "$defs": {"leaf": {"type": "null"}},
            "type": "array",
            "items": {"$ref": "#/$defs/leaf"},
            "maxItems": 1,
        },
    ],
)
def test_awkward_schemas_are_met(client, schema):
    (choice,) = ask(client, "Say elm twice.", response_format=json_schema(schema)).choices
    assert choice.finish_reason == "stop"
    jsonschema_rs.validate(schema, json.loads(choice.message.content))


UNMEETABLE = {"type": "string", "pattern": "^(?=b)[a-z]{3}(?<=a)(?<!a)$"}


def test_running_out_of_repairs_is_a_422_that_names_the_keyword(server):
    error = refusal(server.request(CHAT, chat_body(guided_json=UNMEETABLE)), 422)
    assert "pattern" in error["message"]


def test_running_out_of_repairs_in_mid_stream_is_an_error_event(server):
    properties = {"first": {"type": "integer"}, "last": UNMEETABLE}
    schema = {"type": "object", "properties": properties, "required": ["first", "last"]}
    answer = server.request(CHAT, chat_body(guided_json=schema, stream=True, max_tokens=99))
    *chunks, last = answer.events()
    assert answer.status == 200
    assert last["error"]["code"] == "constraint_not_satisfied"
    assert not any(chunk["choices"][0]["finish_reason"] for chunk in chunks)


def test_check_reports_on_a_schema_and_warms_the_cache(server):
    schema = {"type": "array", "items": {"enum": ["warm", "cache"]}, "uniqueItems": True}
    report = server.request("/v1/structured_outputs/check", {"schema": schema})
    assert report.status == 200
    assert "uniqueItems" in report.text
    compiles = server.metric("core_compile_seconds_count")
    assert server.request(CHAT, chat_body(guided_json=schema, max_tokens=1)).status == 200
    assert server.metric("core_compile_seconds_count") == compiles


def test_check_needs_a_constraint(server):
    assert "no constraint" in refusal(server.request("/v1/structured_outputs/check", {}))["message"]
