"""Each sampling field, by its effect on what the real model writes."""

import math

import pytest

from tests.server.asking import CHAT, FRUIT, ask, chat_body, say

pytestmark = pytest.mark.slow

STORY = "Tell me a story."


@pytest.fixture(scope="module")
def greedy(client):
    return say(client, STORY, max_tokens=8)


@pytest.fixture(scope="module")
def token(vocabulary):
    return lambda text: vocabulary.tokens.index(text.encode())


def test_a_seed_repeats_and_no_seed_does_not(client):
    def story(**fields):
        return say(client, STORY, max_tokens=6, temperature=2, **fields)

    assert story(seed=-7) == story(seed=-7) != story(seed=2**64)
    assert story() != story()


def test_choices_differ_and_the_first_is_what_one_choice_gives(client):
    fields = {"max_tokens": 6, "temperature": 2, "seed": 3}
    texts = [choice.message.content for choice in ask(client, STORY, n=3, **fields).choices]
    assert len(set(texts)) == 3
    assert texts[0] == say(client, STORY, **fields)


@pytest.mark.parametrize(
    "fields", [{"top_k": 1}, {"top_p": 1e-6}, {"top_p": 0}, {"min_p": 1}, {"temperature": 1e-40}]
)
def test_the_narrowest_filter_is_greedy(client, greedy, fields):
    assert say(client, STORY, **{"max_tokens": 8, "temperature": 2, "seed": 1, **fields}) == greedy


def test_max_completion_tokens_wins(client):
    reply = ask(client, STORY, max_tokens=9, max_completion_tokens=2)
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (2, "length")


def test_a_stop_string_ends_the_reply_and_is_left_out(client, greedy):
    stop = greedy[9:14]
    for given in (stop, ["never said", stop]):
        (choice,) = ask(client, STORY, stop=given).choices
        assert (choice.message.content, choice.finish_reason) == (greedy[: greedy.index(stop)], "stop")


def test_logit_bias_and_stop_token_ids(client, token):
    bias = {str(token(" cat")): 100}
    assert say(client, logit_bias=bias, max_tokens=3) == " cat cat cat"
    reply = ask(client, logit_bias=bias, stop_token_ids=[token(" cat")])
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (1, "stop")


def test_min_tokens_and_ignore_eos_put_off_the_end(client, token):
    ending = {"logit_bias": {str(token("<|im_end|>")): 100}, "max_tokens": 6}
    assert ask(client, **ending).usage.completion_tokens == 1
    assert ask(client, **ending, min_tokens=3).usage.completion_tokens == 4
    assert ask(client, **ending, ignore_eos=True).choices[0].finish_reason == "length"


def test_allowed_token_ids(client, token):
    assert set(say(client, allowed_token_ids=[token("7"), token("8")], max_tokens=4)) <= {"7", "8"}


@pytest.mark.parametrize(
    "penalty", [{"presence_penalty": 2}, {"frequency_penalty": 2}, {"repetition_penalty": 2}]
)
def test_a_penalty_lowers_the_odds_of_a_repeat(client, token, penalty):
    def odds(**fields):
        reply = ask(client, guided_regex="(?:Q|Z){2}", logit_bias={str(token("Q")): 9}, **fields)
        second = reply.choices[0].logprobs.content[1]
        return {other.token: other.logprob for other in second.top_logprobs}["Z"]

    reported = {"logprobs": True, "top_logprobs": 5}
    assert odds(**reported, **penalty) != pytest.approx(odds(**reported), abs=0.1)


def test_logprobs_under_a_constraint_are_taken_after_the_mask(server):
    body = chat_body(guided_regex="[AB]", logprobs=True, top_logprobs=20)
    answer = server.request(CHAT, body)
    (entry,) = answer.json()["choices"][0]["logprobs"]["content"]
    assert {other["token"] for other in entry["top_logprobs"]} == {"A", "B"}
    assert sum(math.exp(other["logprob"]) for other in entry["top_logprobs"]) == pytest.approx(1, abs=1e-3)
    assert bytes(entry["bytes"]).decode() == entry["token"] == entry["top_logprobs"][0]["token"]


@pytest.mark.parametrize(
    "fields",
    [
        {"min_tokens": 30},
        {"ignore_eos": True},
        {"stop": ['"', "ripe"]},
        {"stop_token_ids": [1], "logit_bias": {"1": 100}},
    ],
)
def test_nothing_stops_a_constraint_early_or_holds_it_open(client, fields):
    (choice,) = ask(client, guided_json=FRUIT, **fields).choices
    assert (choice.message.content, choice.finish_reason) == (say(client, guided_json=FRUIT), "stop")
