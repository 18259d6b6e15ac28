"""Texts and whole chat prompts are cut into the tokens that llama-server would give the model."""

import re
from functools import cache
from random import Random

import pytest
import tokenizers
from transformers.utils.chat_template_utils import render_jinja_template

import socore_llamacpp
from socore import ConfigError, EngineArgs
from socore._api.chat import Chat
from socore._models.tokenizer import load_tokenizer
from socore._plugins.registry import Registry
from socore_llamacpp.library import Model
from socore_llamacpp.tokenizer import probe_tokenization
from socore_llamacpp.toolkit.gguf.header import read_header
from socore_llamacpp.toolkit.gguf.names import BYTE_LEVEL, named_tokenization
from tests import gguf_writing
from tests.support import ROOT

from .converting import SOURCE
from .reference import Reference

TEMPLATES = SOURCE / "models/templates"
# Each vocabulary, with templates that write its control tokens. None is the file's own.
VOCABULARIES = {
    "command-r": [None],
    "gemma-4": [None, "google-gemma-4-31B-it"],
    "llama-bpe": ["meta-llama-Llama-3.1-8B-Instruct", "meetkai-functionary-medium-v3.2"],
    "llama-spm": ["mistralai-Mistral-Nemo-Instruct-2407"],
    "phi-3": [None, "microsoft-Phi-3.5-mini-instruct"],
    "qwen2": [None, "Qwen-Qwen2.5-7B-Instruct"],
    "qwen35": ["Qwen3.5-4B"],
    **{name: [] for name in ("baichuan", "gpt-2", "mpt", "refact", "starcoder")},
}
MESSAGES = [
    {"role": "user", "content": " Zoë's bill:\n\n\t$1,204.94   (東京)\n"},
    {"role": "assistant", "content": '{"total": 1204.94}'},
    {"role": "user", "content": "And in words? 🦊"},
]
FRAGMENTS = [*"aB7 \n/.'é東", "'s", "'LL", "12345", "  ", "\r\n", "e\u0301", "Word", "नमस्ते"]


def opened(path):
    return socore_llamacpp.open_checkpoint(EngineArgs(model=str(path)))


def backend(path):
    return tokenizers.Tokenizer.from_file(str(opened(path).folder / "tokenizer.json"))


def real(name):
    return SOURCE / "models" / f"ggml-vocab-{name}.gguf"


@cache
def reference(name):
    return Reference(real(name))


def prompts(name, tokenizer, source, *, setting):
    """Our prompt, and llama-server's."""
    theirs, variables = reference(name), {"add_generation_prompt": True}
    variables |= {f"{end}_token": theirs.token_text(end) for end in ("bos", "eos")}
    (text,), _ = render_jinja_template([MESSAGES], chat_template=source, **variables)
    chat = Chat(tokenizer, EngineArgs(chat_template=setting), Registry.discover())
    return list(chat.prepare(MESSAGES).prompt), theirs.tokenize_chat(text)


@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_real_vocabulary_tokenises_as_libllama_does(name):
    ours = backend(real(name))
    cases = real("qwen35").with_suffix(".gguf.inp").read_text().split("\n__ggml_vocab_test__\n")
    for text in (*filter(None, cases), (ROOT / "README.md").read_text()):
        assert ours.encode(text).ids == reference(name).tokenize(text)


@pytest.mark.parametrize("name", ["deepseek-coder", "falcon", "gpt-neox"])
def test_a_vocabulary_that_would_be_cut_differently_is_refused(name):
    with pytest.raises(ConfigError, match="Name one with --tokenizer"):
        opened(real(name))


@pytest.mark.parametrize("name", [name for name, templates in VOCABULARIES.items() if templates])
def test_a_chat_prompt_has_libllamas_tokens(name):
    tokenizer = load_tokenizer(EngineArgs(), opened(real(name)))
    for template in VOCABULARIES[name]:
        setting = template and (TEMPLATES / f"{template}.jinja").read_text()
        source = setting or reference(name).chat_template
        ours, theirs = prompts(name, tokenizer, source, setting=setting)
        assert ours == theirs, template
    # Some exports take the BOS token out of the template, since libllama adds it.
    stripped = re.sub(r"\bbos_token\b", "''", source)
    ours, theirs = prompts(name, tokenizer, stripped, setting=stripped)
    assert ours == theirs


def test_every_template_gives_libllamas_tokens():
    tokenizer, different = load_tokenizer(EngineArgs(), opened(real("phi-3"))), set()
    for path in TEMPLATES.glob("*.jinja"):
        if not re.search(
            r"-tts|firefunction|translategemma|tool_use|K2-Horizon", path.name
        ):  # These need more.
            ours, theirs = prompts("phi-3", tokenizer, path.read_text(), setting=str(path))
            if "<|channel|>" in path.read_text():  # The server opens the reply's first channel.
                del ours[len(theirs) :]
            different |= {path.stem} if ours != theirs else set()
    assert different == set()


def test_whole_words_are_looked_up_wherever_libllama_does_so(tmp_path):
    names = set(re.findall(r'tokenizer_pre == "(.+?)"', (SOURCE / "src/llama-vocab.cpp").read_text()))
    whole = set()
    for name in names:
        path = gguf_writing.write(
            tmp_path / f"{name}.gguf",
            "llama",
            gguf_writing.SHAPE
            | gguf_writing.VOCABULARY
            | {"tokenizer.ggml.pre": name, "tokenizer.ggml.add_bos_token": False},
            {},
        )
        if (expected := Reference(path).tokenize("xyz"))[-1] == 257:
            whole.add(name)
            assert backend(path).encode("xyz").ids == expected, name
    assert whole >= {"llama3", "glm4", "pixtral", "falcon-h1"}
    assert len(backend(tmp_path / "qwen2.gguf").encode("xyz").ids) == 3


def test_an_end_token_that_libllama_appends_is_not_taken_for_a_start(tmp_path):
    path = gguf_writing.llama(tmp_path / "model.gguf", {"tokenizer.ggml.add_eos_token": True})
    assert backend(path).encode("ab").ids == [256]


def check_by_name(path):
    """The tokenizer that native makes from the file's names is the one that agrees with libllama."""
    header = read_header(path, vocabulary=True)
    named, probed = named_tokenization(header), probe_tokenization(header)
    assert (named.start_id, named.end_ids) == (probed.start_id, probed.end_ids)
    assert repr(named.tokenizer.get_added_tokens_decoder()) == repr(
        probed.tokenizer.get_added_tokens_decoder()
    )
    theirs, random = Reference(path), Random(0)
    for text in ("xyz", (ROOT / "README.md").read_text(), "".join(random.choices(FRAGMENTS, k=3000))):
        assert [named.start_id] * theirs.adds_bos + named.tokenizer.encode(text).ids == theirs.tokenize(text)


@pytest.mark.parametrize("name", sorted(VOCABULARIES.keys() - {"command-r", "mpt"}))
def test_names_give_libllamas_tokenizer_for_a_real_vocabulary(name):
    check_by_name(real(name))


def test_names_give_libllamas_tokenizer_for_a_converted_model(real_gguf):
    check_by_name(real_gguf)


@cache
def every_pair():
    """Any two bytes merge, so that each place where a text is split shows in its tokens."""
    letters = gguf_writing.VOCABULARY["tokenizer.ggml.tokens"][:256]
    pairs = [(left, right) for left in letters for right in letters]
    tokens = [*letters, *map("".join, pairs), "xyz", "<end>"]
    return {
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [1] * (len(tokens) - 1) + [3],
        "tokenizer.ggml.merges": list(map(" ".join, pairs)),
        **{f"tokenizer.ggml.{name}_token_id": len(tokens) - 1 for name in ("bos", "eos")},
    }


@pytest.mark.parametrize("name", BYTE_LEVEL)
def test_each_known_name_splits_text_as_libllama_does(tmp_path, name):
    metadata = gguf_writing.SHAPE | gguf_writing.VOCABULARY | every_pair() | {"tokenizer.ggml.pre": name}
    check_by_name(gguf_writing.write(tmp_path / "model.gguf", "llama", metadata, {}))


def test_names_give_the_end_tokens_that_libllama_knows_by_their_text(tmp_path):
    texts = set(re.findall(r't\.first == "(.+?)"', (SOURCE / "src/llama-vocab.cpp").read_text()))
    groups = [
        *([text] for text in texts),
        ["</s>", "<|tool_response>"],
        ["<|end|>", "<|return|>", "<|call|>"],
    ]
    assert len(groups) > 50
    for index, group in enumerate(groups):
        metadata = gguf_writing.SHAPE | gguf_writing.VOCABULARY
        for key, more in (("tokens", group), ("token_type", [1] * len(group))):
            metadata[f"tokenizer.ggml.{key}"] = metadata[f"tokenizer.ggml.{key}"] + more
        path = gguf_writing.write(tmp_path / f"{index}.gguf", "llama", metadata, {})
        named = named_tokenization(read_header(path, vocabulary=True))
        assert named.end_ids == Model(path, vocabulary_only=True).end_ids(), group


def test_names_give_libllamas_tokenizer_for_sentencepiece_as_gemma_3_stores_it(tmp_path):
    """No space goes before a text, and runs of spaces are added tokens."""
    metadata = read_header(real("llama-spm"), vocabulary=True).under("tokenizer.ggml")
    for id_, piece in enumerate(metadata["tokens"]):
        if len(piece) > 1 and not piece.strip("\u2581"):
            metadata["tokens"][id_], metadata["token_type"][id_] = " " * len(piece), 4
    metadata = {f"tokenizer.ggml.{key}": value for key, value in metadata.items()}
    metadata["tokenizer.ggml.add_space_prefix"] = False
    check_by_name(gguf_writing.write(tmp_path / "model.gguf", "llama", gguf_writing.SHAPE | metadata, {}))
