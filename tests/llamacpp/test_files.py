"""A GGUF file is all that it takes: its tokenizer and template are its own, and a bad one is one line."""

import json
import shutil

import pytest
import tokenizers

import socore_llamacpp
from socore import ConfigError, EngineArgs
from socore._models.checkpoint import open_checkpoint
from socore._plugins.registry import Registry
from socore_llamacpp.library import Model
from tests.live import running_server
from tests.llamacpp.converting import SOURCE
from tests.support import MODEL, ROOT

VOCABULARIES = ["llama-spm", "llama-bpe", "gpt-2", "qwen2", "qwen35", "starcoder", "command-r"]


def opened(model, **settings):
    return socore_llamacpp.open_checkpoint(EngineArgs(model=str(model), **settings))


@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_real_vocabulary_tokenises_as_libllama_does(name):
    path = SOURCE / "models" / f"ggml-vocab-{name}.gguf"
    ours = tokenizers.Tokenizer.from_file(str(opened(path).folder / "tokenizer.json"))
    theirs = Model(path, vocabulary_only=True)
    cases = path.with_suffix(".gguf.inp").read_text().split("\n__ggml_vocab_test__\n")
    for text in (*filter(None, cases), (ROOT / "docs/requests.md").read_text()):
        assert ours.encode(text).ids == theirs.tokenize(text, with_start=True)


def test_a_split_file_serves_as_the_original_does(real_gguf, server):
    schema = {
        "type": "object",
        "properties": {"city": {"type": "string", "x-quote": True}},
        "required": ["city"],
    }
    messages = [{"role": "user", "content": "As JSON: the city is Lisbon, in 2024."}]
    body = {"messages": messages, "temperature": 0, "guided_json": schema, "logprobs": True}
    with running_server(model=real_gguf) as ours:
        prompts = [
            each.request("/tokenize", {"messages": messages}).json()["tokens"] for each in (ours, server)
        ]
        first, second = (ours.request("/v1/chat/completions", body).json() for _ in range(2))
    assert prompts[0] == prompts[1]
    assert json.loads(first["choices"][0]["message"]["content"]) == {"city": "Lisbon"}
    assert second["choices"][0]["message"] == first["choices"][0]["message"]
    assert second["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    assert first["usage"]["forward_passes"] < first["usage"]["completion_tokens"]


def test_a_repository_and_a_quantisation_name_a_cached_file(real_gguf, tmp_path):
    repository, commit = tmp_path / "models--owner--repo", "a" * 40
    shutil.copytree(real_gguf.parent, repository / "snapshots" / commit / "Q8_0")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    assert opened("owner/repo:q8_0", download_dir=str(tmp_path)).config["gguf_file"].endswith(real_gguf.name)
    assert opened(MODEL) is None


@pytest.mark.parametrize(
    ("content", "words"),
    [(slice(5_000_000), "corrupted or incomplete"), (slice(900), "cannot load"), (slice(9, 9999), "magic")],
    ids=["cut in its weights", "cut in its header", "foreign"],
)
def test_a_bad_file_is_one_line(real_gguf, tmp_path, content, words):
    shutil.copytree(real_gguf.parent, tmp_path, dirs_exist_ok=True)
    (path := tmp_path / real_gguf.name).write_bytes(real_gguf.read_bytes()[content])
    with pytest.raises(ConfigError, match=words) as caught:
        opened(path)
    assert "\n" not in caught.value.message


def test_a_missing_part_is_named(real_gguf, tmp_path):
    with pytest.raises(ConfigError, match=r"no file .*00002-of-00003"):
        opened(shutil.copy(real_gguf, tmp_path))


@pytest.mark.parametrize("name", ["model.gguf", "owner/repo:Q4_K_M"])
def test_without_the_plugin_the_error_says_to_install_it(name):
    with pytest.raises(ConfigError, match="Install platform-llamacpp"):
        open_checkpoint(EngineArgs(model=name), Registry.discover({"llamacpp": None}))
