"""The real chat templates that llama.cpp collects: each one's calls are written, and read back as JSON."""

import json
from contextlib import closing

import pytest

from socore import CoreError, EngineArgs
from socore._api.chat import CallArguments, CallStart, Chat
from socore._api.chat.derivation import rendered_calls
from socore._api.chat.dialect import GENERIC
from socore._config import StructuredOutputsConfig
from socore._constraints.compiling.compiler import Compiler
from socore._constraints.decoding.guide import Guide
from socore._formats import COMMENTARY
from socore._models.checkpoint import fetch_checkpoint
from socore._models.tokenizer import load_tokenizer
from socore._plugins.registry import Registry
from tests.support import MODEL

from .converting import SOURCE

TEMPLATES = sorted((SOURCE / "models/templates").glob("*.jinja"))
PROPERTIES = {
    "city": {"type": "string", "description": "Where."},
    "days": {"type": "integer", "maximum": 9, "description": "How long."},
    "unit": {"type": "string", "enum": ["C", "F"], "description": "Which."},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "Tells the weather.",
            "parameters": {"type": "object", "properties": PROPERTIES, "required": ["city"]},
        },
    }
    for name in ("weather", "weather_later")
]
ARGUMENTS = {"city": "Malmö", "days": 3, "unit": "C"}
CALL = {"id": "callid001", "type": "function", "function": {"name": "weather_later", "arguments": ARGUMENTS}}
QUESTION = {"role": "user", "content": "Is it raining?"}


@pytest.fixture(scope="module")
def chats():
    """By name, for each template that can render a conversation."""
    args, registry, chats = EngineArgs(model=MODEL), Registry.discover(), {}
    tokenizer = load_tokenizer(args, fetch_checkpoint(args, weights=False))
    for path in TEMPLATES:
        try:
            chat = Chat(tokenizer, EngineArgs(chat_template=str(path)), registry)
            if QUESTION["content"] in tokenizer.backend.decode(
                list(chat.prepare([QUESTION]).prompt), skip_special_tokens=False
            ):
                chats[path.stem] = chat
        except CoreError:
            continue
    return tokenizer, chats


def test_only_those_that_need_more_than_a_conversation_fail_to_render(chats):
    failed = {path.stem for path in TEMPLATES if not path.stem.endswith("-tts")} - chats[1].keys()
    assert failed == {"fireworks-ai-llama-3-firefunction-v2", "google-translategemma-4b-it"}


def test_nothing_of_a_conversation_is_lost(chats):
    tokenizer, chats = chats
    result = {"role": "tool", "tool_call_id": CALL["id"], "content": "Drizzle."}
    history = [QUESTION, {"role": "assistant", "tool_calls": [CALL]}, result]
    lost = {}
    for name, chat in chats.items():
        for role in ("system", "developer"):
            prompt = chat.prepare([{"role": role, "content": "Be brief."}, *history], tools=TOOLS).prompt
            text, words = (
                tokenizer.backend.decode(list(prompt), skip_special_tokens=False),
                ("Be brief.", "raining", "Malm", "Drizzle.", "Tells the"),
            )
            lost[name] = lost.get(name) or [word for word in words if word not in text]
    assert {name: words for name, words in lost.items() if words} == {}


def test_own_calls_are_allowed_and_read_back(chats, monkeypatch):
    tokenizer, chats = chats
    # With channels, a template retells a call in another order than the model's: see test_channels.py.
    own = {name: chat for name, chat in chats.items() if chat.dialect.format not in (GENERIC, COMMENTARY)}
    monkeypatch.setattr(
        "socore._api.chat.derivation.calling",
        lambda _: {"role": "assistant", "content": "", "tool_calls": [CALL]},
    )
    monkeypatch.setattr("socore._api.chat.derivation.TOOLS", TOOLS)
    vocabulary, failed = tokenizer.vocabulary, {}
    with closing(Compiler(Registry.discover(), StructuredOutputsConfig(), vocabulary)) as compiler:
        for name, chat in own.items():
            text = rendered_calls(chat._template, 1, ["<|im_end|>"]).replace("'", '"')
            prepared = chat.prepare([QUESTION], tools=TOOLS)
            guide, reader = (
                Guide(compiler.prepare(prepared.constraint).result()),
                prepared.reader(),
            )
            for token in vocabulary.encode(text):
                if guide.exhausted() or not guide.advance(token):
                    # What follows the arguments need not be written, and may share their last token.
                    for character in vocabulary.tokens[token].decode():
                        if not guide.exhausted():
                            guide.advance(*vocabulary.encode(character))
                    break
            pieces = [piece for character in guide.text.decode() for piece in reader.feed(character)]
            names = [piece.name for piece in pieces if isinstance(piece, CallStart)]
            arguments = "".join(piece.text for piece in pieces if isinstance(piece, CallArguments))
            if chat.dialect.writes_calls and not (
                names == ["weather_later"] and _parsed(arguments) == ARGUMENTS
            ):
                failed[name] = (text, arguments)
    assert failed == {}
    assert sum(chat.dialect.writes_calls for chat in own.values()) >= 55, sorted(chats.keys() - own.keys())


def _parsed(text):
    return json.loads(text) if text.endswith("}") else None


def test_no_format_is_taken_for_anothers(chats):
    formats = {name: chat.dialect.format for name, chat in chats[1].items()}
    assert formats["CohereForAI-c4ai-command-r7b-12-2024-tool_use"].marker == "<|START_ACTION|>"
    assert formats["Mistral-Small-3.2-24B-Instruct-2506"].before_arguments == "[CALL_ID]{id}[ARGS]"
    assert formats["Qwen3.5-4B"].name == "qwen3_coder"
    with_channels = {name for name, form in formats.items() if form == COMMENTARY}
    assert with_channels == {"openai-gpt-oss-120b", "llm-jp-llm-jp-4.1-8b-thinking"}
