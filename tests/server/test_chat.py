import json
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import openai
import pydantic
import pytest

from tests.server.asking import CHAT, FRUIT, ask, chat_body, json_schema, refusal, say, user
from tests.support import MODEL


class Stone(pydantic.BaseModel):
    hard: bool


class Fruit(pydantic.BaseModel):
    name: Literal["apple", "cherry"]
    stone: Stone | None


def test_parse_returns_the_model(client):
    reply = client.chat.completions.parse(
        model=MODEL, messages=user("Describe a cherry."), response_format=Fruit, temperature=0
    )
    assert isinstance(reply.choices[0].message.parsed, Fruit)
    assert reply.choices[0].finish_reason == "stop"
    report = dict(reply.structured_output)
    assert all(pointer.startswith("/stone") for pointer in report.pop("overridden"))  # which it cannot guess
    assert report.pop("overrides").keys() == set(reply.structured_output["overridden"])
    assert report == {"backend": "guidance", "checked_on_text": [], "repairs": 0}


def test_the_sdk_stream_adds_up_to_the_whole_reply(client):
    request = {
        "model": MODEL,
        "messages": user("Describe a cherry."),
        "response_format": Fruit,
        "temperature": 0,
    }
    with client.chat.completions.stream(**request, logprobs=True) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta"]
        (streamed,) = stream.get_final_completion().choices
    (whole,) = client.chat.completions.parse(**request).choices
    assert "".join(deltas) == whole.message.content
    assert (streamed.message.role, streamed.message.parsed) == ("assistant", whole.message.parsed)
    assert "".join(entry.token for entry in streamed.logprobs.content) == whole.message.content


def test_parse_raises_when_the_reply_is_cut_short(client):
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(model=MODEL, messages=user("Hi"), response_format=Fruit, max_tokens=2)


def test_eight_concurrent_requests_each_give_what_they_give_alone(client):
    requests = [
        {"response_format": json_schema(FRUIT)},
        {"response_format": {"type": "json_object"}, "max_tokens": 10},
        {"structured_outputs": {"regex": r"\d{3}-[a-f]{2}"}},
        {"structured_outputs": {"choice": ["ripe", "rotten", "raw"]}},
        {"guided_grammar": 'root ::= ("yes" | "no") "!"'},
        {"guided_grammar": 'start: "day " /[1-7]/'},
        {"guided_json": FRUIT, "temperature": 1, "seed": 5},
        {"max_tokens": 10},
    ]
    alone = [say(client, **fields) for fields in requests]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda fields: say(client, **fields), requests)) == alone


def test_a_stream_introduces_choices_in_order_and_ends_with_usage(server):
    body = chat_body(n=3, temperature=1, seed=1, stream=True, stream_options={"include_usage": True})
    answer = server.request(CHAT, body | {"guided_json": FRUIT, "max_tokens": 100})
    assert answer.headers["content-type"] == "text/event-stream"
    assert answer.text.endswith("data: [DONE]\n\n")
    *chunks, last = answer.events()
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    assert [choice["index"] for choice in choices if "role" in choice["delta"]] == [0, 1, 2]
    assert all("role" in choice["delta"] for choice in choices[:3])
    for index in range(3):
        *pieces, end = (choice for choice in choices if choice["index"] == index)
        assert json.loads("".join(piece["delta"]["content"] for piece in pieces)).keys() == {"fruit", "ripe"}
        assert [piece["finish_reason"] for piece in (*pieces, end)] == [None] * len(pieces) + ["stop"]
    assert {chunk["id"] for chunk in chunks} == {last["id"]}
    assert all(chunk["usage"] is None and "structured_output" not in chunk for chunk in chunks)
    assert (last["choices"], last["structured_output"]["backend"]) == ([], "guidance")
    assert last["usage"]["prompt_tokens"] == server.request("/tokenize", body).json()["count"]


def test_without_usage_the_report_is_in_the_chunk_that_finishes(server):
    last = server.request(CHAT, chat_body(stream=True, guided_choice=["a", "b"])).events()[-1]
    assert last["choices"][0]["finish_reason"] == "stop"
    assert last["structured_output"]["backend"] == "guidance"
    assert "usage" not in last


def test_a_streamed_request_that_is_refused_gets_a_real_status(server):
    assert refusal(server.request(CHAT, chat_body(stream=True, guided_regex="(a")))["param"] == "guided_regex"


def test_characters_that_span_tokens_are_streamed_whole(client):
    chunks = ask(client, stream=True, guided_regex="[🐙🦑]\u2028[森林]{2}")
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert len(text) == 4
    assert set(text) <= set("🐙🦑\u2028森林")


def test_usage_counts_the_prompt_once_and_reports_the_cache(client):
    text = "Count these words: " + "pip " * 40
    first = ask(client, text, max_tokens=3, ignore_eos=True, cache_salt="usage").usage
    again = ask(client, text, max_tokens=3, ignore_eos=True, cache_salt="usage", n=2).usage
    assert (first.completion_tokens, again.completion_tokens) == (3, 6)
    assert again.total_tokens == first.prompt_tokens + 6
    assert first.prompt_tokens_details.cached_tokens == 0
    assert again.prompt_tokens_details.cached_tokens >= 48
    assert 1 <= first.forward_passes <= 4


def test_the_cache_salt_separates_prefix_caches(client):
    def cached(salt):
        reply = ask(client, "A secret " * 16, max_tokens=1, cache_salt=salt)
        return reply.usage.prompt_tokens_details.cached_tokens

    assert [cached("one") > 0, cached("two") > 0, cached("one") > 0] == [False, False, True]


def test_nulls_and_harmless_fields_change_nothing(client):
    nulls = dict.fromkeys(
        ["stop", "n", "tools", "response_format", "guided_json", "structured_outputs", "seed"]
    )
    harmless = {"user": "u", "store": False, "metadata": {"a": "b"}, "service_tier": "auto", "trace": 1}
    neutral = {"use_beam_search": False, "best_of": 1, "modalities": ["text"], "max_tokens": 4.0}
    assert say(client, **nulls, **harmless, **neutral) == say(client, max_tokens=4)


def test_continuing_the_final_message(client):
    messages = [*user("Count to five."), {"role": "assistant", "content": "1, 2, 3,"}]
    assert say(client, messages=messages, continue_final_message=True, max_tokens=2) == " 4"


def test_a_named_tool_streams_its_id_and_name_once(server):
    tool = {"type": "function", "function": {"name": "note", "parameters": FRUIT}}
    choice = {"type": "function", "function": {"name": "note"}}
    chunks = server.request(CHAT, chat_body(tools=[tool], tool_choice=choice, stream=True)).events()
    first, *rest = (call for chunk in chunks for call in chunk["choices"][0]["delta"].get("tool_calls", ()))
    assert (first["index"], first["type"], first["function"]["name"]) == (0, "function", "note")
    assert all(call.keys() == {"index", "function"} and "name" not in call["function"] for call in rest)
    assert json.loads("".join(call["function"]["arguments"] for call in rest)).keys() == {"fruit", "ripe"}
    assert chunks[-1]["choices"][0]["finish_reason"] == "tool_calls"
