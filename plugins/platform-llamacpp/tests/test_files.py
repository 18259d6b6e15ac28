"""A GGUF file is all that it takes: its tokenizer and template are its own, and a bad one is one line."""

import hashlib
import json
import shutil
import tomllib
from importlib.metadata import version

import llama_cpp
import pytest
from huggingface_hub import cached_assets_path

import socore_llamacpp
from socore import ConfigError, EngineArgs
from socore._models.tokenizer import load_tokenizer
from socore._plugins.registry import Registry
from tests import gguf_writing
from tests.live import running_server
from tests.support import MODEL, ROOT


def opened(model, **settings):
    return socore_llamacpp.open_checkpoint(EngineArgs(model=str(model), **settings))


@pytest.mark.parametrize("platform", ["llamacpp", "native"])
def test_a_split_file_serves_as_the_original_does(real_gguf, server, platform):
    schema = {
        "type": "object",
        "properties": {"city": {"type": "string", "x-quote": True}},
        "required": ["city"],
    }
    messages = [{"role": "user", "content": "As JSON: the city is Lisbon, in 2024."}]
    body = {"messages": messages, "temperature": 0, "guided_json": schema, "logprobs": True}
    with running_server("--platform", platform, model=real_gguf) as ours:
        prompts = [
            each.request("/tokenize", {"messages": messages}).json()["tokens"] for each in (ours, server)
        ]
        first, second = (ours.request("/v1/chat/completions", body).json() for _ in range(2))
    assert prompts[0] == prompts[1]
    assert json.loads(first["choices"][0]["message"]["content"]) == {"city": "Lisbon"}
    assert second["choices"][0]["message"] == first["choices"][0]["message"]
    assert second["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    assert first["usage"]["forward_passes"] < first["usage"]["completion_tokens"]


def test_a_model_in_another_format_is_left_to_other_platforms():
    assert opened(MODEL) is None


def test_the_files_sampling_defaults_are_the_servers(tmp_path):
    stored = {"temp": 0.7, "top_p": 0.95, "top_k": 20, "min_p": 0.05, "penalty_repeat": 1.1}
    metadata = {f"general.sampling.{key}": value for key, value in stored.items()}
    tokenizer = load_tokenizer(EngineArgs(), opened(gguf_writing.llama(tmp_path / "model.gguf", metadata)))
    assert tokenizer.generation_defaults == pytest.approx(
        {"temperature": 0.7, "top_p": 0.95, "top_k": 20, "min_p": 0.05, "repetition_penalty": 1.1}
    )


def test_what_an_earlier_release_unpacked_is_not_used(tmp_path):
    path = gguf_writing.llama(tmp_path / "model.gguf")
    identity = (path.resolve(), path.stat().st_size, path.stat().st_mtime_ns, "0.1.0")
    old = cached_assets_path("socore", "gguf") / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    old.mkdir()
    for name in ("config.json", "tokenizer.json"):
        (old / name).write_text("{}")
    assert opened(path).config["model_type"] == "llama"


def test_only_the_tested_libllama_is_allowed():
    """Each release of llama-cpp-python has another libllama, whose structures and rules may differ."""
    project = tomllib.loads((ROOT / "plugins/platform-llamacpp/pyproject.toml").read_text())["project"]
    assert f"llama-cpp-python=={version('llama-cpp-python')}" in project["dependencies"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (slice(5_000_000), "corrupted or incomplete"),
        (slice(900), "corrupted or incomplete"),
        (slice(9, 9999), "magic"),
    ],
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


def test_a_build_for_a_gpu_comes_before_native(tmp_path, monkeypatch):
    def first():
        return next(each.name for each in Registry.discover().platforms() if each.name != "cuda")

    assert first() == "native"
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libggml-metal.dylib").touch()
    monkeypatch.setattr(llama_cpp.__spec__, "submodule_search_locations", [tmp_path])
    assert first() == "llamacpp"
