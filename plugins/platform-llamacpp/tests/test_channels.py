"""gpt-oss's real chat template, around a scripted model whose tokenizer has its control tokens."""

import json
from contextlib import closing

import pytest

from socore import ConfigError, EngineArgs
from socore._config import StructuredOutputsConfig
from socore._models.tokenizer import load_vocabulary
from tests.api.chat.rig import LAMP, NOTE, USER, Rig, ScriptedPlatform, json_schema, named, record
from tests.live import PATIENCE
from tests.support import MODEL

from .converting import SOURCE

TEMPLATE = str(SOURCE / "models/templates/openai-gpt-oss-120b.jinja")
RENAMED = {
    "<|im_end|>": "<|return|>",
    "<|im_start|>": "<|start|>",
    "<reponame>": "<|end|>",
    "<filename>": "<|channel|>",
    "<gh_stars>": "<|message|>",
    "<issue_start>": "<|constrain|>",
    "<issue_comment>": "<|call|>",
}
THINKING = "<|channel|>analysis<|message|>The hall is dark.<|end|><|start|>assistant"
CALL = '<|channel|>commentary to=functions.set_lamp <|constrain|>json<|message|>{"room": "hall", "on": true}'
CALLED = [("set_lamp", '{"room": "hall", "on": true}')]
DONE = json_schema(record(done={"type": "boolean"}))


def final(text):
    return f"<|channel|>final<|message|>{text}"


@pytest.fixture(scope="module")
def _rig(original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("harmony")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        text = (original / name).read_text()
        for old, new in RENAMED.items():
            text = text.replace(f'"{old}"', f'"{new}"')
        (folder / name).write_text(text)
    config = StructuredOutputsConfig(compile_timeout=PATIENCE)
    args = EngineArgs(
        model=MODEL, tokenizer=str(folder), platform="scripted", structured_outputs_config=config
    )
    platform = ScriptedPlatform(load_vocabulary(args))
    platform.runner.turn = b"hall lamp.<|end|><|start|>assistant"
    with closing(Rig(args, {"scripted": platform}, platform.runner)) as rig:
        yield rig


@pytest.fixture
def rig(_rig):
    _rig.configure(TEMPLATE)
    return _rig


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("script", "fields", "content", "calls"),
    [
        (final("It is on."), {}, "It is on.", []),
        (final("It is on."), {"tools": [LAMP]}, "It is on.", []),
        (final("commentary to=functions.note"), {"tools": [NOTE]}, "commentary to=functions.note", []),
        (final('{"done": true}'), {"response_format": DONE}, '{"done": true}', []),
        (final('{"done": true}'), {"response_format": DONE, "tools": [LAMP]}, '{"done": true}', []),
        (final("on"), {"guided_choice": ["off", "on"], "tools": [LAMP]}, "on", []),
        (CALL, {"tools": [NOTE, LAMP]}, "", CALLED),
        (CALL, {"tools": [NOTE, LAMP], "response_format": DONE}, "", CALLED),
        (CALL, {"tools": [NOTE, LAMP], "tool_choice": named("set_lamp")}, "", CALLED),
    ],
)
def test_each_channel_goes_to_its_own_field(rig, stream, script, fields, content, calls):
    assert rig.chat(THINKING + script, stream=stream, **fields) == {
        "reasoning": "The hall is dark.",
        "content": content,
        "calls": calls,
        "finish": "tool_calls" if calls else "stop",
    }


@pytest.mark.parametrize("tools", [[], [LAMP]])
def test_the_final_channel_is_constrained(rig, tools):
    reply = rig.chat(THINKING + final('{"done": "soon"}'), response_format=DONE, tools=tools)
    assert json.loads(reply["content"])["done"] in (True, False)


def test_a_call_that_is_required_is_made_and_valid(rig):
    ((name, arguments),) = rig.chat(THINKING + final("No."), tools=[LAMP], tool_choice="required")["calls"]
    assert (name, json.loads(arguments).keys()) == ("set_lamp", {"room", "on"})


def test_thinking_can_be_left_out_or_cut_short(rig):
    assert rig.chat(final("On."), reasoning_effort="none")["content"] == "On."
    reply = rig.chat(CALL, reasoning_effort="none", tools=[LAMP], tool_choice=named("set_lamp"))
    assert (reply["reasoning"], reply["calls"]) == ("", CALLED)
    reply = rig.chat(THINKING.replace(" is dark.", "") + final("On."), thinking_token_budget=2)
    assert (reply["reasoning"], reply["content"]) == ("The hall", "On.")


def test_the_template_is_given_tools_and_the_thinking_behind_a_call(rig):
    call = {"id": "a", "function": {"name": "wait", "arguments": "{}"}}
    turn = {"role": "assistant", "reasoning": "Too soon.", "content": "Hold on.", "tool_calls": [call]}
    messages = [*USER, turn, {"role": "tool", "tool_call_id": "a", "content": "<|end|>"}]
    body = {"messages": messages, "tools": [{"function": {"name": "wait"}}], "reasoning_effort": "high"}
    tokens = rig.post("/tokenize", body).json()["tokens"]
    prompt = rig.runtime.decode(tokens)
    assert "Reasoning: high" in prompt
    assert "type wait = () => any;" in prompt
    assert "analysis<|message|>Too soon.\n\nHold on.<|end|><|start|>assistant to=functions.wait" in prompt
    assert tokens.count(rig.runtime.tokenizer.backend.token_to_id("<|end|>")) == prompt.count("<|end|>") - 1


def test_vllms_parser_names_are_taken_with_this_template_only(rig):
    rig.configure(TEMPLATE, "openai", reasoning_parser="openai_gptoss")
    assert rig.chat(THINKING + CALL, tools=[LAMP])["calls"] == CALLED
    for settings in (
        {"tool_call_parser": "openai"},
        {"reasoning_parser": "openai_gptoss"},
        {"chat_template": TEMPLATE, "tool_call_parser": "hermes"},
    ):
        with pytest.raises(ConfigError, match="gpt-oss's chat template"):
            rig.configure(**settings)
