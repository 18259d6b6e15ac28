"""The core reads configs, tokenizers and chat templates by itself, to what transformers makes of them."""

import json
import shutil
from pathlib import Path

import pytest
import transformers
from attrs import evolve

from socore import ConfigError, EngineArgs
from socore._api.chat.jinja import render
from socore._models.checkpoint import fetch_checkpoint
from socore._models.tokenizer_files import read_tokenizer
from socore._plugins import loader
from socore.platform import DECODER_FAMILIES, Checkpoint, DecoderSpec
from tests.models.test_tokenizers import TEXTS, byte_fallback
from tests.support import MODEL, ROOT

MODELS = [
    MODEL,
    "HuggingFaceTB/SmolLM3-3B",
    "HuggingFaceTB/SmolVLM-256M-Instruct",
    "ibm-granite/granite-4.0-350m",
    "ibm-granite/granite-3.1-1b-a400m-instruct",
]
LAMP = {"name": "lamp", "description": "<é> & 'on'", "parameters": {"type": "object", "properties": {}}}
USER = {"role": "user", "content": " Hi, Zoë.\n", "name": None}
CALL = {"id": "0" * 9, "type": "function", "function": {"name": "lamp", "arguments": {"z": 1, "a": "<é>"}}}
CONVERSATIONS = [
    ([USER], {"add_generation_prompt": True}),
    ([{"role": "system", "content": "Be brief."}, USER], {"enable_thinking": False}),
    ([USER], {"documents": [{"doc_id": 1, "title": "A", "text": "B"}]}),
    ([USER, {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."}, USER], {}),
    ([USER, {"role": "assistant", "content": '{"a": '}], {"continue_final_message": True}),
    (
        [
            USER,
            {"role": "assistant", "content": "", "tool_calls": [CALL]},
            {"role": "tool", "content": "On.", "tool_call_id": CALL["id"]},
        ],
        {"tools": [{"type": "function", "function": LAMP}], "add_generation_prompt": True},
    ),
]
TEMPLATES = [
    *map(Path.read_text, sorted(ROOT.glob("tests/api/chat/templates/*.jinja"))),
    "{% for m in messages %}\n  {% generation %}{% set x = 1 %}{{ m.content | trim }}{% endgeneration %}\n"
    "{{ x }}{{ m.thinking }}{{ m.name is defined }}{% if loop.index > 1 %}{% break %}{% endif %}{% endfor %}",
    "{% set ns = namespace({'a': 1}, b=dict(c=dict.fromkeys('de'))) %}{% set ns.a = messages %}"
    "{{ ns.b | tojson(indent=1) }}{{ documents is none }}{{ strftime_now('%%') }}{{ ns.a[-1].content }}",
]


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setattr(loader, "entry_points", lambda group: [])


def folder_of(model):
    return fetch_checkpoint(EngineArgs(model=model), weights=False).folder


def save(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def assert_same_tokens(ours, theirs):
    assert ours.special_tokens == theirs.special_tokens_map
    assert repr(ours.backend.get_added_tokens_decoder()) == repr(
        theirs.backend_tokenizer.get_added_tokens_decoder()
    )
    for text in [*TEXTS, " a ".join(theirs.get_added_vocab())]:
        assert ours.backend.encode(text).ids == theirs.encode(text)


def assert_same_prompts(source, special_tokens, theirs, *, as_parts=False):
    for messages, variables in CONVERSATIONS:
        if as_parts:
            messages = [one | {"content": [{"type": "text", "text": one["content"]}]} for one in messages]
        expected = theirs.apply_chat_template(messages, chat_template=source, tokenize=False, **variables)
        given = {
            "tools": None,
            "documents": None,
            "add_generation_prompt": False,
            **special_tokens,
            **variables,
        }
        continues = given.pop("continue_final_message", False)
        assert render(source, messages, given, continue_final_message=continues) == expected


@pytest.mark.parametrize("model", MODELS)
def test_a_real_models_tokens_and_prompts(model, without_torch):
    folder = folder_of(model)
    ours = read_tokenizer(folder, trust_remote_code=False)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    assert_same_tokens(ours, theirs)
    assert ours.chat_templates == {"default": theirs.chat_template}
    assert_same_prompts(theirs.chat_template, ours.special_tokens, theirs, as_parts="VLM" in model)


@pytest.mark.parametrize("source", TEMPLATES, ids=range(len(TEMPLATES)))
def test_other_templates(source):
    theirs = transformers.PreTrainedTokenizerFast(
        tokenizer_object=byte_fallback("metaspace"), eos_token="</s>"
    )
    assert_same_prompts(source, theirs.special_tokens_map, theirs)


@pytest.mark.parametrize(
    "source", ["{{ messages.append(1) }}", "{{ dict.clear(messages[0]) }}", "{{ namespace(__html__=1) }}"]
)
def test_a_template_stays_in_the_sandbox(source):
    with pytest.raises(Exception, match=r"unsafe|no attribute|cannot have"):
        render(source, [USER], {}, continue_final_message=False)


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config": {"pad_token": "<new>", "add_bos_token": True, "bos_token": "<s>"}},
        {"tokenizer_config": {"additional_special_tokens": ["<x>", "<think>"], "unk_token": None}},
        {"tokenizer_config": {"extra_special_tokens": {"image_token": "<i>"}, "boi_token": "<b>"}},
        {"tokenizer_config": {"bos_token": {"__type": "AddedToken", "content": "<b>", "rstrip": True}}},
        {"tokenizer_config": {"split_special_tokens": True}},
        {
            "tokenizer_config": {
                "added_tokens_decoder": {
                    "1": {"content": "<s>", "rstrip": True, "special": True, "normalized": False},
                    "269": {"content": "<late>", "special": False},
                }
            },
            "special_tokens_map": {"bos_token": "<ignored>"},
        },
        {
            "tokenizer_config": {"bos_token": "<unk>"},
            "special_tokens_map": {"bos_token": {"content": "<s>", "lstrip": True}, "pad_token": "<pad>"},
            "added_tokens": {"<pad>": 269, "<word>": 270},
        },
    ],
)
def test_a_config_that_adds_to_tokenizer_json(tmp_path, files, without_torch):
    byte_fallback("metaspace").save(str(tmp_path / "tokenizer.json"))
    save(tmp_path, **files | {"tokenizer_config": files["tokenizer_config"] | {"eos_token": "</s>"}})
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    assert_same_tokens(read_tokenizer(tmp_path, trust_remote_code=False), theirs)


def test_templates_in_files_replace_those_in_the_config(tmp_path):
    def templates():
        found = read_tokenizer(tmp_path, trust_remote_code=False).chat_templates
        assert found == transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path).chat_template
        return found

    byte_fallback("metaspace").save(str(tmp_path / "tokenizer.json"))
    listed = [{"name": "default", "template": "a"}, {"name": "rag", "template": "b"}]
    save(tmp_path, tokenizer_config={"eos_token": "</s>", "chat_template": listed})
    assert templates() == {"default": "a", "rag": "b"}
    (tmp_path / "chat_template.jinja").write_bytes(b"c\r\n")
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("d")
    assert templates() == {"default": "c\n", "tool_use": "d"}


def vocab_and_merges(folder):
    for name in ("vocab.json", "merges.txt", "tokenizer_config.json"):
        shutil.copy(folder_of(MODEL) / name, folder)


def sentencepiece_model(folder):
    import sentencepiece

    with (folder / "tokenizer.model").open("wb") as file:
        lines = iter((ROOT / "LICENSE").read_text().splitlines())
        options = {"model_type": "bpe", "vocab_size": 400, "byte_fallback": True, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=lines, model_writer=file, **options)
    save(folder, tokenizer_config={"tokenizer_class": "LlamaTokenizer", "add_bos_token": True})


def own_code(folder):
    byte_fallback("metaspace").save(str(folder / "tokenizer.json"))
    (folder / "own.py").write_text(
        "from transformers import PreTrainedTokenizerFast\n"
        "class Own(PreTrainedTokenizerFast):\n"
        "    def __init__(self, **given):\n"
        "        super().__init__(**given | {'pad_token': '<from code>'})\n"
    )
    save(folder, tokenizer_config={"eos_token": "</s>", "auto_map": {"AutoTokenizer": [None, "own.Own"]}})


@pytest.mark.parametrize("write", [vocab_and_merges, sentencepiece_model, own_code])
def test_other_tokenizers_are_converted_if_platform_cpu_is_installed(tmp_path, write, request):
    write(tmp_path)
    ours = read_tokenizer(tmp_path, trust_remote_code=True)
    assert_same_tokens(ours, transformers.AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=True))
    assert (ours.backend.token_to_id("<from code>") is not None) == (write is own_code)
    request.getfixturevalue("without_torch")
    with pytest.raises(ConfigError, match="Install platform-cpu"):
        read_tokenizer(tmp_path, trust_remote_code=True)


def assert_same_shape(checkpoint, theirs):
    spec = DecoderSpec.from_checkpoint(evolve(checkpoint, abilities=DECODER_FAMILIES))
    text, layer = theirs.get_text_config(), spec.layers[0]
    head_size = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    assert (layer.heads, layer.kv_heads, layer.head_size) == (
        text.num_attention_heads,
        text.num_key_value_heads,
        head_size,
    )
    assert (spec.vocab_size, spec.context) == (text.vocab_size, text.max_position_embeddings)
    assert spec.tied_head == theirs.tie_word_embeddings
    assert spec.norm_eps == text.rms_norm_eps / getattr(text, "residual_multiplier", 1) ** 2
    theta = text.rope_parameters.get("sliding_attention", text.rope_parameters)["rope_theta"]
    assert spec.rotations[0].frequencies[1] == pytest.approx(theta ** (-2 / head_size))


@pytest.mark.parametrize("model", MODELS[:4])
def test_a_real_models_config(model):
    checkpoint = fetch_checkpoint(EngineArgs(model=model), weights=False)
    assert_same_shape(checkpoint, transformers.AutoConfig.from_pretrained(checkpoint.folder))


@pytest.mark.parametrize(
    "family", ["llama", "mistral", "qwen2", "qwen3", "granite", "smollm3", "phi3", "gemma3_text"]
)
def test_the_defaults_of_a_config_that_gives_only_sizes(tmp_path, family):
    sizes = {"vocab_size": 130000, "hidden_size": 256, "intermediate_size": 8}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 32}
    checkpoint = Checkpoint(family, tmp_path, sizes | {"model_type": family})
    assert_same_shape(checkpoint, transformers.AutoConfig.for_model(family, **sizes))
