"""POST /v1/decisions through OpenAI's SDK."""

import openai
import pytest
from openai.types import Decision

from socore_decisions import probes, prompts
from socore_decisions.openai_api import read_inquiry
from tests.support import MODEL

pytestmark = pytest.mark.slow

WET = {"type": "predicate", "instructions": "Is it raining?"}
FRUIT = ["apple", "banana", "cherry", "lemon", "mango", "peach"]


def choice(*values, instructions="Which fruit is named?"):
    return {"type": "choice", "instructions": instructions, "choices": [{"value": each} for each in values]}


def decide(client, text, *questions, **fields):
    """The SDK does not check a reply, so this holds it to the SDK's types."""
    reply = client.decisions.with_raw_response.create(model=MODEL, input=text, questions=questions, **fields)
    return Decision.model_validate_json(reply.text, strict=True, extra="forbid")


def test_each_kind_of_question_is_answered_in_order(client):
    levels = [{"label": "bad", "description": "It was disliked."}, {"label": "fine"}, {"label": "great"}]
    rating = {"type": "score", "name": "taste", "instructions": "How good was it?", "levels": levels}
    reply = decide(client, "I ate a great mango.", WET | {"name": "wet"}, choice(*FRUIT), rating)
    wet, fruit, taste = reply.answers
    assert [each.name for each in reply.answers] == ["wet", None, "taste"]
    assert 0 < wet.probability < 1
    assert fruit.choice == "mango"
    assert [each.value for each in fruit.probabilities] == FRUIT
    assert sum(each.probability for each in fruit.probabilities) == pytest.approx(1)
    assert fruit.confidence == pytest.approx((6 * fruit.probabilities[4].probability - 1) / 5)
    assert [(each.value, each.label) for each in taste.probabilities] == [
        (0, "bad"),
        (1, "fine"),
        (2, "great"),
    ]
    assert taste.score == pytest.approx(sum(each.value * each.probability for each in taste.probabilities))


def test_a_string_and_a_boolean_of_one_text_are_two_choices(client):
    [answer] = decide(client, "Hello.", choice("true", True, False)).answers
    assert [each.value for each in answer.probabilities] == ["true", True, False]
    assert len({each.probability for each in answer.probabilities}) == 3


def test_the_input_is_read_once_and_questions_do_not_change_each_other(client, server):
    text = " ".join(f"On day {day} the sun shone." for day in range(20))
    others = [WET | {"instructions": f"Is day {day} named?"} for day in range(8)] + [choice("apple", "mango")]
    alone = decide(client, text, WET, prompt_cache_key="alone")
    together = decide(client, text, *others, WET, prompt_cache_key="together")
    assert together.answers[-1].probability == pytest.approx(alone.answers[0].probability, abs=1e-3)
    assert alone.usage.input_tokens > 160
    assert together.usage.input_tokens < alone.usage.input_tokens + 20 * len(others)
    assert together.usage.input_tokens_details.cached_tokens < 32


def test_the_liking_for_an_option_is_divided_out(client):
    """With nothing to go by, the corrected probabilities are nearer to even than the model's own."""
    [question] = read_inquiry({"input": "", "questions": [choice(*FRUIT)]}).questions
    chat = prompts.choice_prompt(
        question, ("None.",), prompts.choice_texts(question), options_first=False
    ).chat
    own = client.chat.completions.create(model=MODEL, messages=[], extra_body=chat).structured_output[
        "confidence"
    ]
    [answer] = decide(client, "None.", choice(*FRUIT)).answers
    corrected = [each.probability for each in answer.probabilities]
    assert max(corrected) / min(corrected) < max(own.values()) / min(own.values()) / 1.5


def test_a_liking_for_yes_is_divided_out_and_a_model_that_is_right_is_left_alone():
    assert probes.liking_for_yes([(0.9999, 0.0001), (0.01, 0.99)] * 4) == pytest.approx(1, abs=0.2)
    eager = probes.liking_for_yes([(0.98, 0.02), (0.7, 0.3)] * 4)
    assert 0.7 / 0.3 < eager < 0.98 / 0.02


def test_a_long_list_of_options_is_cached_from_one_input_to_the_next(client):
    question = choice(
        *(
            f"{kind}_{fruit}"
            for kind in ("fresh_and_ripe", "dried_or_salted", "frozen_for_a_month")
            for fruit in FRUIT
        ),
        instructions="Which of these foods does the text name?",
    )
    question["choices"][0]["description"] = "Picked from a tree in the last few days."
    first, second = (decide(client, f"A dried or salted {each}.", question) for each in ("lemon", "peach"))
    assert [each.answers[0].choice.rpartition("_")[2] for each in (first, second)] == ["lemon", "peach"]
    assert second.usage.input_tokens - second.usage.input_tokens_details.cached_tokens < 48


def test_a_conversation_becomes_a_transcript(client):
    items = [
        {"role": "developer", "content": "Be brief."},
        {
            "role": "user",
            "content": [{"type": "input_text", "text": "Hi."}, {"type": "input_json", "data": {"é": None}}],
        },
        {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "Rain."},
        {"type": "custom_tool_call", "call_id": "2", "name": "shell", "input": "ls"},
        {"type": "custom_tool_call_output", "call_id": "2", "output": [{"type": "input_text", "text": "a"}]},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}], "phase": "final_answer"},
    ]
    text = 'developer: Be brief.\n\nuser: Hi.\n{"é": null}\n\nassistant calls weather: {}\n\n'
    text += "result of weather: Rain.\n\nassistant calls shell: ls\n\nresult of shell: a\n\nassistant: No."
    assert decide(client, items, WET).answers[0].probability == pytest.approx(
        decide(client, text, WET).answers[0].probability
    )


PICTURE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}


@pytest.mark.parametrize(
    ("text", "questions", "param"),
    [
        ("Hi.", [], "questions"),
        ("Hi.", [WET] * 401, "questions"),
        ("Hi.", [WET, choice("a")], "questions[1].choices"),
        ("Hi.", [choice("a", "b", "a")], "questions[0].choices[2].value"),
        ("Hi.", [choice("a", 1)], "questions[0].choices[1].value"),
        ("Hi.", [{"type": "predicate"}], "questions[0].instructions"),
        ("Hi.", [WET | {"threshold": 1}], "questions[0].threshold"),
        ([{"role": "robot", "content": "Hi."}], [WET], "input[0].role"),
        ([{"type": "function_call_output", "call_id": "1", "output": ""}], [WET], "input[0].call_id"),
        ([{"role": "user", "content": [PICTURE]}], [WET], "input[0].content[0].image_url"),
        ("Hi.", [WET, WET | {"instructions": [PICTURE]}], "questions[1].instructions[0].image_url"),
        pytest.param("word " * 9000, [WET], "input", id="too long"),
    ],
)
def test_an_error_names_its_place_in_the_request(client, text, questions, param):
    with pytest.raises(openai.BadRequestError) as raised:
        decide(client, text, *questions)
    assert raised.value.param == param
    assert "`messages" not in raised.value.message


def test_an_unknown_model_is_not_found(client):
    with pytest.raises(openai.NotFoundError, match=MODEL):
        client.decisions.create(model="other", input="Hi.", questions=[WET])
