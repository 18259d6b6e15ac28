"""A bad request gets an error in OpenAI's shape that names the field, and harms no other."""

import gzip
import json
import math

import attrs
import openai
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openai.types.chat.completion_create_params import CompletionCreateParamsBase as ChatParams
from openai.types.completion_create_params import CompletionCreateParamsBase as CompletionParams

from socore import RequestError
from socore._api.requests import ChatRequest, CompletionRequest, read_request
from tests.server.asking import CHAT, COMPLETIONS, FRUIT, POSTED, chat_body, json_schema, refusal, user
from tests.support import MODEL

pytestmark = pytest.mark.slow

TOOL = {"type": "function", "function": {"name": "note", "parameters": FRUIT}}


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"messages": None}, "messages", "required"),
        ({"messages": "Hi"}, "messages", "an array, not a string"),
        ({"messages": []}, "messages", "at least one"),
        ({"messages": user("half \ud83d")}, "messages[0].content", "surrogate"),
        ({"metadata": {"\udc00": 1}}, "metadata", "surrogate"),
        ({"max_tokens": True}, "max_tokens", "an integer, not a boolean"),
        ({"max_tokens": 1.5}, "max_tokens", "an integer"),
        ({"max_tokens": "5"}, "max_tokens", "an integer, not a string"),
        ({"max_tokens": 0}, "max_tokens", "at least 1"),
        ({"max_tokens": 10**30}, "max_tokens", "This model's maximum context length is 8192"),
        ({"max_completion_tokens": 8190}, "max_completion_tokens", "8190 more"),
        ({"min_tokens": 49}, "min_tokens", "48"),
        ({"temperature": math.nan}, "temperature", "finite"),
        ({"temperature": 10**400}, "temperature", "from 0 to 2"),
        ({"top_p": -0.1}, "top_p", "from 0 to 1"),
        ({"stream": 1}, "stream", "a boolean"),
        ({"stop": [""]}, "stop", "1 to 1024"),
        ({"stop": ["a", 1]}, "stop[1]", "a string"),
        ({"stop": ["a"] * 65}, "stop", "--max-stop-strings"),
        ({"n": 129}, "n", "--max-n"),
        ({"tools": [TOOL] * 513}, "tools", "--max-tools"),
        ({"logit_bias": {"cat": 1}}, "logit_bias", "token ids"),
        ({"logit_bias": {"49152": 1}}, "logit_bias", "0 to 49151"),
        ({"logit_bias": {"5": 101}}, "logit_bias.5", "-100 to 100"),
        ({"allowed_token_ids": []}, "allowed_token_ids", "empty"),
        ({"stop_token_ids": [-1]}, "stop_token_ids", "token ids"),
        ({"top_logprobs": 2}, "top_logprobs", "`logprobs`"),
        ({"logprobs": True, "top_logprobs": 21}, "top_logprobs", "0 to 20"),
        ({"best_of": 2}, "best_of", "not supported"),
        ({"use_beam_search": True}, "use_beam_search", "not supported"),
        ({"functions": [{"name": "f"}]}, "functions", "use `tools`"),
        ({"chat_template": "{{ 1 }}"}, "chat_template", "--chat-template"),
        ({"chat_template_kwargs": {"chat_template": "x"}}, "chat_template_kwargs.chat_template", "cannot"),
        ({"ebnf": 'root ::= "a"'}, "ebnf", "structured_outputs"),
        ({"grammar": 'root ::= "a"', "json_schema": FRUIT}, "grammar", "only one"),
        ({"max_tokens": -2}, "max_tokens", "at least -1"),
        ({"extra_body": {"guided_regex": "a"}}, "extra_body", "top level"),
        ({"guided_jsno": FRUIT}, "guided_jsno", "guided_json"),
        ({"structured_output": {"regex": "a"}}, "structured_output", "`structured_outputs`"),
        ({"responseFormat": {"type": "json_object"}}, "responseFormat", "`response_format`"),
        ({"maxTokens": 5}, "maxTokens", "`max_tokens`"),
        ({"tool_choise": "required"}, "tool_choise", "`tool_choice`"),
        ({"max_new_tokens": 5}, "max_new_tokens", "`max_tokens`"),
        ({"choice": ["a"]}, "choice", "`structured_outputs`"),
        ({"disable_any_whitespace": True}, "disable_any_whitespace", "`structured_outputs`"),
        ({"response_schema": FRUIT}, "response_schema", "`response_format`"),
        ({f"x{index}": 1 for index in range(129)}, None, "128 unknown fields"),
        ({"structured_outputs": {"regexp": "a"}}, "structured_outputs.regexp", "'regex'"),
        ({"structured_outputs": {"choice": []}}, "structured_outputs.choice", "empty"),
        ({"structured_outputs": {"grammar": " "}}, "structured_outputs.grammar", "empty"),
        ({"structured_outputs": {"regex": "a", "choice": ["a"]}}, "structured_outputs.choice", "only one"),
        (
            {"guided_json": {"const": 1}, "response_format": json_schema({"const": True})},
            "guided_json",
            "only one",
        ),
        ({"guided_json": "{'type': 'object'}"}, "guided_json", "not valid JSON"),
        ({"guided_json": "[]"}, "guided_json", "JSON object"),
        ({"guided_json": {"type": "text"}}, "guided_json", "text"),
        ({"guided_json": {"$ref": "#/$defs/gone"}}, "guided_json", "#/$defs/gone"),
        ({"guided_json": {"$ref": "#"}}, "guided_json", ""),
        ({"guided_json": False}, "guided_json", ""),
        ({"guided_regex": "a" * 2**21}, "guided_regex", "1048576"),
        ({"guided_regex": "[a"}, "guided_regex", ""),
        ({"guided_grammar": "root ::= missing"}, "guided_grammar", "missing"),
        ({"guided_regex": "a", "confidence": True}, "structured_outputs.confidence", "JSON schema"),
        ({"guided_json": {}, "confidence": True, "n": 2}, "structured_outputs.confidence", "`n`"),
        (
            {"guided_regex": "a", "guided_decoding_backend": "guidance:quick"},
            "guided_decoding_backend",
            "quick",
        ),
        ({"guided_regex": "a", "guided_decoding_backend": "absent"}, "guided_decoding_backend", "absent"),
        ({"structured_outputs": {"regex": "a", "backend": "absent"}}, "structured_outputs.backend", "absent"),
        ({"show_schema": True, "structured_outputs": {"show_schema": False}}, "show_schema", "conflicts"),
        ({"response_format": {"type": "yaml"}}, "response_format.type", "json_schema"),
        ({"response_format": {"type": "json_schema"}}, "response_format", "json_schema.schema"),
        (
            {"response_format": {"type": "json_schema", "schema": FRUIT}},
            "response_format",
            "json_schema.schema",
        ),
        (
            {"response_format": {"type": "json_schema", "json_schema": FRUIT}},
            "response_format.json_schema.schema",
            "required",
        ),
        ({"response_format": json_schema(FRUIT) | {"type": "text"}}, "response_format.json_schema", "type"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_the_error_names_the_field(server, fields, param, words):
    error = refusal(server.request(CHAT, chat_body(**fields)))
    assert (error["param"], error["type"]) == (param, "invalid_request_error")
    assert words in error["message"]


def test_the_format_of_a_responses_request_is_not_dropped_by_chat(server):
    body = chat_body() | {"text": {"format": {"type": "json_object"}}}
    assert "`response_format`" in refusal(server.request(CHAT, body))["message"]


def test_the_other_fields_of_the_sdk_are_not_taken_for_misspellings():
    """Each is known, refused for what it does, or passed over."""
    for wire, cls in ((ChatParams, ChatRequest), (CompletionParams, CompletionRequest)):
        for name in wire.__annotations__.keys() - attrs.fields_dict(cls).keys():
            try:
                read_request({"messages": [], "prompt": "", name: "value"}, cls)
            except RequestError as error:
                assert error.code == "unsupported_parameter"


def test_an_unknown_backend_is_refused_with_the_nearest(server):
    body = chat_body(guided_regex="a", guided_decoding_backend="guidanse")
    assert "'guidance'" in refusal(server.request(CHAT, body))["message"]


def test_a_schema_error_has_a_pointer(server):
    schema = {"properties": {"a": {"minLength": "two"}}}
    assert refusal(server.request(CHAT, chat_body(guided_json=schema)))["pointer"].startswith("/properties/a")


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b'{"a": "\xff"}', b'{"n": 1e999}', b"1" * 5000])
def test_a_body_that_is_no_json_object(server, body):
    assert refusal(server.request(CHAT, body))["message"]


@pytest.mark.parametrize("depth", [300, 100_000])
def test_nesting_is_limited_in_the_body_and_in_its_strings(server, depth):
    nested = '{"a":' * depth + "1" + "}" * depth
    for body in (nested.encode(), chat_body(guided_json=nested)):
        assert "256 (--max-nesting)" in refusal(server.request(CHAT, body))["message"]


@pytest.mark.parametrize("words", [9000, 2_000_000])
def test_a_long_prompt_gets_the_words_that_clients_look_for(server, words):
    for path, body in ((CHAT, chat_body("a " * words)), (COMPLETIONS, {"prompt": "a " * words})):
        error = refusal(server.request(path, body))
        assert error["message"].startswith("This model's maximum context length is 8192 tokens")
        assert ("at least" in error["message"]) == (words > 9000)  # The longer one was never tokenised.


def test_a_bom_and_gzip_change_nothing(server):
    body = json.dumps({"prompt": "Hello"}).encode()
    expected = server.request("/tokenize", body).json()
    assert server.request("/tokenize", b"\xef\xbb\xbf" + body + b"\r\n").json() == expected
    zipped = {"Content-Encoding": "gzip"}
    assert server.request("/tokenize", gzip.compress(body), headers=zipped).json() == expected
    assert server.request("/tokenize", body, headers=zipped).status == 400


def test_an_unknown_model_is_a_404(client):
    with pytest.raises(openai.NotFoundError, match=MODEL) as raised:
        client.chat.completions.create(model="gpt-4o", messages=user("Hi"))
    assert raised.value.code == "model_not_found"


def test_unknown_routes_and_methods(server):
    assert CHAT in refusal(server.request("/chat/completions", {}), 404)["message"]
    wrong = server.request(CHAT, method="DELETE")
    assert refusal(wrong, 405)
    assert wrong.headers["allow"] == "POST"


RICH_CHAT = {
    "model": MODEL,
    "messages": [
        {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "note", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
    ],
    "tools": [TOOL],
    "tool_choice": {"type": "function", "function": {"name": "note"}},
    "response_format": json_schema(FRUIT),
    "structured_outputs": {"disable_any_whitespace": True, "backend": "auto"},
    "chat_template_kwargs": {"enable_thinking": False},
    "stream": True,
    "stream_options": {"include_usage": True},
}
RICH_COMPLETION = {
    "prompt": [[1, 2], [3]],
    "structural_tag": {"structures": [{"begin": "<a>", "schema": {}, "end": "</a>"}], "triggers": ["<a"]},
    "logit_bias": {"5": 1},
    "stop": ["x"],
    "stop_token_ids": [4],
    "allowed_token_ids": [40, 41],
    **dict.fromkeys(["n", "seed", "top_k", "top_p", "min_p", "temperature", "logprobs", "min_tokens"], 1),
    **dict.fromkeys(["presence_penalty", "frequency_penalty", "repetition_penalty"], 1.5),
    "echo": True,
    "cache_salt": "s",
}
RICH_RESPONSE = {
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "function_call", "call_id": "1", "name": "note", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "ok"},
    ],
    "instructions": "Be brief.",
    "tools": [
        {"type": "function", **TOOL["function"]},
        {
            "type": "namespace",
            "name": "files",
            "tools": [
                {
                    "type": "custom",
                    "name": "edit",
                    "format": {"type": "grammar", "syntax": "regex", "definition": "a"},
                }
            ],
        },
    ],
    "tool_choice": {"type": "function", "name": "note"},
    "text": {"format": {"type": "json_schema", "name": "fruit", "schema": FRUIT}},
    "stream": False,
}
SOUND_BODIES = {
    CHAT: RICH_CHAT,
    COMPLETIONS: RICH_COMPLETION,
    "/v1/responses": RICH_RESPONSE,
    "/v1/responses/input_tokens": {"input": "Hi"},
    "/v1/structured_outputs/check": {"guided_json": FRUIT, "guided_decoding_backend": "guidance"},
    "/tokenize": RICH_CHAT,
    "/detokenize": {"model": MODEL, "tokens": [1, 2]},
}

junk = st.recursive(
    st.sampled_from(
        [None, True, False, -1, 0, 2, 2**31, 2**64, -(10**40), 0.5, 1e308, math.inf, "", "\0", "\ud800"]
    )
    | st.sampled_from(["type", "function", "text", "auto", "<|im_end|>", "{{ 7 }}", "(", "#", "$ref"])
    | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "name", "$ref"]), inner)
    ),
    max_leaves=3,
)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


@pytest.mark.parametrize("route", POSTED)
def test_malformed_bodies_get_no_500(server, route):
    sound = SOUND_BODIES[route]
    short = {"max_output_tokens" if route == "/v1/responses" else "max_tokens": 1}
    assert server.request(route, sound | short).status == 200

    @settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(list(places(sound))), junk, st.sampled_from([0] * 9 + [5]))
    def throw(place, new, cut):
        body = replaced(sound, place, new)
        data = json.dumps(body | short if isinstance(body, dict) else body).encode()
        answer = server.request(route, data[: len(data) - cut])
        assert answer.status < 500, answer.text
        assert '"server_error"' not in answer.text
        if answer.status != 200:
            assert refusal(answer, answer.status)["message"]

    throw()
    assert server.request(route, sound | short).status == 200
