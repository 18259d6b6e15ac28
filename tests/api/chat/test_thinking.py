"""Where thinking ends and the constraint begins."""

import json

import pytest

from tests.api.chat.rig import LAMP, USER, json_schema, named, record, template

RIPE = json_schema(record(ripe={"type": "boolean"}))
THOUGHT = "<think>\nIt is soft.\n</think>\n\n"
ANSWER = '{"ripe": true}'


@pytest.fixture
def thinker(scripted):
    scripted.configure(template("thinking"), reasoning_parser="qwen3")
    return scripted


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("parser", "block"), [("qwen3", None), ("deepseek_r1", "open")])
def test_the_model_thinks_freely_and_then_answers_under_the_constraint(scripted, parser, block, stream):
    scripted.configure(template("thinking"), reasoning_parser=parser)
    fields = {"chat_template_kwargs": {"block": block}, "response_format": RIPE, "stream": stream}
    found = scripted.chat(THOUGHT + ANSWER, **fields)
    assert (found["reasoning"].strip(), found["content"], found["finish"]) == ("It is soft.", ANSWER, "stop")


@pytest.mark.parametrize(
    "fields",
    [
        {"chat_template_kwargs": {"block": "closed"}},
        {"chat_template_kwargs": {"enable_thinking": False}},
        {"enable_thinking": False},
        {"messages": [*USER, {"role": "assistant", "content": THOUGHT}], "continue_final_message": True},
        {"messages": [*USER, {"role": "assistant", "content": "Here: "}], "continue_final_message": True},
    ],
)
def test_the_constraint_starts_at_once_where_the_prompt_is_past_thinking(thinker, fields):
    found = thinker.chat(
        THOUGHT + "Yes", response_format=RIPE, structured_outputs={"disable_any_whitespace": True}, **fields
    )
    assert found["reasoning"] == ""
    assert list(json.loads(found["content"])) == ["ripe"]


@pytest.mark.parametrize("stream", [False, True])
def test_the_thinking_can_be_left_out_of_the_reply(thinker, stream):
    found = thinker.chat(THOUGHT + ANSWER, response_format=RIPE, include_reasoning=False, stream=stream)
    assert (found["reasoning"], found["content"]) == ("", ANSWER)


@pytest.mark.parametrize("fields", [{}, {"stream": True}, {"response_format": RIPE}])
def test_gemma_4_opens_its_thinking_with_a_special_token_and_a_word(scripted, tmp_path, fields):
    path = tmp_path / "chat.jinja"
    path.write_text(
        "{% for each in messages %}{{ each.content.split('<channel|>')[-1] }}{% endfor %}"
        "{% if enable_thinking %} Think.{% endif %}<|im_start|>assistant{{ '\\n' }}"
    )
    scripted.configure(str(path))
    script = f"<|channel>thought\nIt is soft.<channel|>\n\n{ANSWER}"
    found = scripted.chat(script, reasoning_effort="low", **fields)
    assert (found["reasoning"].strip(), found["content"]) == ("It is soft.", ANSWER)


def test_with_no_parser_a_constraint_keeps_to_any_budget(scripted):
    assert scripted.chat(ANSWER, response_format=RIPE, thinking_token_budget=0)["content"] == ANSWER


def test_continued_thinking_stays_thinking(thinker):
    messages = [*USER, {"role": "assistant", "content": "<think>\nIt is"}]
    found = thinker.chat(
        THOUGHT + ANSWER, messages=messages, continue_final_message=True, response_format=RIPE
    )
    assert (found["reasoning"].strip(), found["content"]) == ("soft.", ANSWER)


def test_markers_in_earlier_turns_do_not_count(thinker):
    found = thinker.chat(
        THOUGHT + ANSWER, messages=[{"role": "user", "content": "</think>"}], response_format=RIPE
    )
    assert (found["reasoning"].strip(), found["content"]) == ("It is soft.", ANSWER)


def test_completions_are_constrained_from_the_first_token(thinker):
    body = {"prompt": "<|im_start|>assistant\n", "guided_choice": ["yes", "no"], "temperature": 0}
    assert thinker.post("/v1/completions", body, THOUGHT).json()["choices"][0]["text"] in ("yes", "no")


def test_enable_in_reasoning_constrains_the_thinking_too(scripted):
    scripted.configure(template("thinking"), reasoning_parser="qwen3", enable_in_reasoning=True)
    constrained = scripted.chat(THOUGHT + "yes", guided_choice=["yes", "no"])
    assert (constrained["reasoning"], constrained["content"] in ("yes", "no")) == ("", True)
    assert scripted.chat(THOUGHT + "yes")["reasoning"].strip() == "It is soft."


def test_a_budget_closes_the_thinking_and_leaves_room_for_the_answer(thinker):
    found = thinker.chat(
        "<think>" + " so" * 500, thinking_token_budget=10, max_tokens=40, guided_choice=["yes"]
    )
    assert 0 < found["reasoning"].count("so") <= 10
    assert (found["content"], found["finish"]) == ("yes", "stop")


def test_a_reply_never_stops_inside_its_thinking(thinker):
    gives_up = thinker.chat("<think>Hm.", guided_choice=["yes"])
    runs_on = thinker.chat("<think>" + " so" * 500, guided_choice=["yes"], max_tokens=20)
    assert (gives_up["content"], gives_up["finish"]) == ("yes", "stop")
    assert (runs_on["content"], runs_on["finish"]) == ("", "length")


@pytest.mark.parametrize("choice", ["auto", "required", named("set_lamp")])
def test_calls_follow_the_thinking(thinker, choice):
    arguments = '{"room": "hall", "on": true}'
    call = f'<tool_call>{{"name": "set_lamp", "arguments": {arguments}}}</tool_call>'
    found = thinker.chat(f"<think>Use <tool_call>.</think>\n\n{call}", tools=[LAMP], tool_choice=choice)
    assert found == {
        "reasoning": "Use <tool_call>.",
        "content": "",
        "calls": [("set_lamp", arguments)],
        "finish": "tool_calls",
    }
