"""A server with a key, a short context and a template that thinks."""

import json

import anthropic
import pytest

from tests.live import running_server
from tests.support import MODEL

from .asking import ROOMS, ask, assistant, connect, formatted, prompt_tokens, user

CONTEXT = 128
TEMPLATE = """
{%- for message in messages %}
{{- '<|im_start|>' ~ message.role ~ '\n' }}
{%- if message.reasoning_content %}{{ '<think>\n' ~ message.reasoning_content ~ '</think>' }}{% endif %}
{{- message.content ~ '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
{{ '<|im_start|>assistant\n' ~ ('<think>\n' if enable_thinking else '') }}
{%- endif %}
"""
ATTIC = user("Which room is under the roof?")
BUDGET = {"type": "enabled", "budget_tokens": 6}


@pytest.fixture(scope="module")
def thinker():
    flags = ["--api-key", "secret", "--max-model-len", CONTEXT, "--chat-template", TEMPLATE]
    with running_server(*flags) as server:
        yield server


@pytest.fixture(scope="module")
def sdk(thinker):
    with connect(thinker, "secret") as client:
        yield client


def count(sdk, *messages):
    return sdk.messages.count_tokens(model=MODEL, messages=messages).input_tokens


@pytest.mark.parametrize("stream", [False, True])
def test_thinking_comes_before_a_valid_answer_and_survives_being_omitted(sdk, stream):
    fields = {"output_config": formatted(ROOMS), "max_tokens": 40, "stream": stream}
    shown = ask(sdk, ATTIC, thinking=BUDGET, **fields)
    thought, answer = shown.content
    assert thought.thinking.strip()
    assert shown.usage.output_tokens_details.thinking_tokens > 0
    assert json.loads(answer.text)["room"] in ("hall", "attic")

    omitted = ask(sdk, ATTIC, thinking=BUDGET | {"display": "omitted"}, **fields)
    assert omitted.content[0].thinking == ""
    counts = [
        count(sdk, ATTIC, assistant(content), ATTIC)
        for content in (shown.content, omitted.content, answer.text)
    ]
    assert counts[0] == counts[1] > counts[2]


@pytest.mark.parametrize(
    ("thinking", "kind"), [(None, "text"), ({"type": "disabled"}, "text"), ({"type": "adaptive"}, "thinking")]
)
def test_the_model_thinks_only_when_asked(sdk, thinking, kind):
    reply = ask(sdk, ATTIC, thinking=thinking, output_config={"effort": "low"}, max_tokens=3)
    assert [block.type for block in reply.content] == [kind]


def test_a_reply_may_run_to_the_end_of_the_context(sdk):
    reply = ask(sdk, user("word " * 110), max_tokens=1000, structured_outputs={"regex": "(ab ){500}"})
    assert reply.stop_reason == "model_context_window_exceeded"
    assert prompt_tokens(reply) + reply.usage.output_tokens == CONTEXT


def test_a_long_prompt_is_counted_and_refused_in_the_words_that_agents_know(sdk):
    long = user("word " * 200)
    with pytest.raises(
        anthropic.BadRequestError, match=f"prompt is too long: {count(sdk, long)} tokens > 127 "
    ):
        ask(sdk, long)


def test_a_wrong_key_is_refused(thinker):
    with connect(thinker, "wrong") as sdk, pytest.raises(anthropic.AuthenticationError) as raised:
        ask(sdk, ATTIC)
    assert raised.value.body["error"]["type"] == "authentication_error"
