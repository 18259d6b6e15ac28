"""GGUF files, with no libllama. platform-llamacpp's tests compare each family with the converter's source."""

import json
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
from gguf import GGUFReader, dequantize

import socore_native
from socore import ConfigError, EngineArgs
from socore._models.checkpoint import open_checkpoint
from socore._plugins.abilities import load_runner
from socore._plugins.registry import Registry
from socore_native.toolkit import memory
from socore_native.toolkit.gguf.header import read_header
from socore_native.toolkit.quantized import Quantized
from socore_native.toolkit.spec import DecoderSpec
from tests.gguf_writing import DENSE, WIDTH, decoder, llama
from tests.live import running_server

pytestmark = pytest.mark.skipif(bool(socore_native.unavailable()), reason="the kernels cannot run here")

MIXED = {"attn_v": "F16", "attn_k": "Q5_0", "token_embd": "Q8_0", "": "Q4_0"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def settings(path, **others):
    return EngineArgs(model=str(path), download_dir=str(path.parent), max_model_len=64, **others)


def start(path, **others):
    args, registry = settings(path, **others), Registry.discover({"llamacpp": None})
    platform, runner = load_runner(registry, open_checkpoint(args, registry), args)
    runner.close()
    return platform.name


def weights(path):
    return dict(DecoderSpec.from_checkpoint(socore_native.open_checkpoint(settings(path))).weights())


def overwrite(path, tensor, data):
    with path.open("r+b") as file:
        file.seek(read_header(path).tensors[tensor].offset)
        file.write(data)


@pytest.mark.slow
def test_a_quantized_file_is_served(path):
    llama(path, kinds=MIXED)
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    body = {"messages": [{"role": "user", "content": "abc"}], "temperature": 0, "guided_json": schema}
    with running_server("--download-dir", path.parent, model=path) as server:
        reply = server.request("/v1/chat/completions", body).json()
        assert "kernels on" in server.log()
    assert type(json.loads(reply["choices"][0]["message"]["content"])["ok"]) is bool
    assert reply["usage"]["prompt_tokens"] == 2


@pytest.mark.slow
def test_it_needs_neither_torch_nor_libllama(path):
    script = f"""
import sys
sys.modules.update(torch=None, transformers=None, llama_cpp=None)
import socore_native
from socore.platform import EngineArgs
args = EngineArgs(model={str(llama(path, kinds=MIXED))!r}, download_dir={str(path.parent)!r})
options = {{"threads": 1, "instructions": "auto", "keep_packed": False}}
assert socore_native.make_runner(socore_native.open_checkpoint(args), args, options)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_fused_matrices_have_the_files_own_values_with_rotary_partners_half_a_head_apart(path):
    qkv = weights(llama(path, kinds=MIXED))["1.qkv"]
    stored = {each.name: dequantize(each.data, each.tensor_type) for each in GGUFReader(path).tensors}
    queries, keys, values = (stored[f"blk.1.attn_{name}.weight"] for name in "qkv")
    order = [*range(0, 32, 2), *range(1, 32, 2), *range(32, 64, 2), *range(33, 64, 2)]
    assert isinstance(qkv, Quantized)
    assert [part.kind for part in qkv.parts] == ["Q4_0", "Q5_0", "F16"]
    np.testing.assert_array_equal(qkv.floats(), np.vstack([queries[order], keys[order], values]))


def test_a_split_file_is_the_same_model(path):
    whole = weights(llama(path))
    llama(path.with_name("split.gguf"), split_max_tensors=8)
    split = weights(path.with_name("split-00002-of-00003.gguf"))
    assert whole.keys() == split.keys()
    assert all(np.array_equal(whole[name], split[name]) for name in whole)
    with pytest.raises(ConfigError, match="has 3 parts"):
        start(path.with_name("split-00001-of-00003.gguf").rename(path))
    with pytest.raises(ConfigError, match=r"no file .*00001-of-00003"):
        start(path.with_name("split-00002-of-00003.gguf"))


def test_a_file_is_unpacked_once_and_again_when_it_changes(path):
    first = socore_native.open_checkpoint(settings(llama(path)))
    with patch("socore_native.toolkit.gguf.names.named_tokenization", side_effect=AssertionError):
        assert socore_native.open_checkpoint(settings(path)) == first
    llama(path, {".context_length": 512, "general.name": "newer"})
    assert socore_native.open_checkpoint(settings(path)).config["max_position_embeddings"] == 512


def test_quantized_weights_need_only_their_own_size(path, monkeypatch):
    checkpoint = socore_native.open_checkpoint(settings(llama(path, kinds={"": "Q4_0"})))
    checkpoint = DecoderSpec.from_checkpoint(checkpoint).checkpoint
    monkeypatch.setattr(memory, "_free_memory", lambda: path.stat().st_size)
    memory.require_host_memory(checkpoint, bytes_per_parameter=2)
    monkeypatch.setattr(memory, "_free_memory", lambda: path.stat().st_size // 2)
    with pytest.raises(ConfigError, match="Use a smaller --model"):
        memory.require_host_memory(checkpoint, bytes_per_parameter=2)


@pytest.mark.parametrize(
    ("write", "others", "reason"),
    [
        (lambda path: decoder(path, "gptneox", {}, [DENSE]), {}, "architecture is gptneox"),
        (lambda path: llama(path, {".expert_count": 8}), {}, "has experts"),
        (lambda path: llama(path, {".attention.clamp_kqv": 8.0}), {}, "sets llama.attention.clamp_kqv"),
        (lambda path: llama(path, {".rope.dimension_count": 16}), {}, "only a part of each head"),
        (lambda path: llama(path, {"tokenizer.ggml.pre": "falcon"}), {}, "tokenizer gpt2/falcon"),
        (lambda path: llama(path, kinds={"ffn_up": "MXFP4"}), {}, "compute on MXFP4"),
        (lambda path: llama(path, others={"cls.weight": WIDTH}), {}, r"tensor cls\.weight"),
        (lambda path: llama(path, {".block_count": 3}), {}, r"no tensor blk\.2\."),
        (lambda path: llama(path, {".feed_forward_length": 32}), {}, r"ffn_gate\.weight .* \(64, 64\)"),
        (lambda path: llama(path, {".attention.head_count": 0}), {}, "does not fit"),
        (lambda path: llama(path, {".block_count": 2**31}), {}, "does not fit"),
        (lambda path: llama(path, {"tokenizer.ggml.tokens": ["a"] * 300}), {}, r"token_embd.* \(300, 64\)"),
        (llama, {"enable_lora": True, "lora_modules": ["legal=legal.gguf"]}, "no adapters"),
        (llama, {"block_size": 8}, "multiple of 16"),
    ],
)
def test_a_refusal_says_why_and_what_to_install(path, write, others, reason):
    with pytest.raises(ConfigError, match=f"{reason}.*pip install ./plugins/platform-llamacpp"):
        start(write(path), **others)


@pytest.mark.parametrize("setting", [{"quantization": "int8"}, {"dtype": "float16"}])
def test_a_type_can_be_chosen_only_for_a_file_of_floats(path, setting):
    assert start(llama(path, kinds={"": "BF16"}), **setting) == "native"
    with pytest.raises(ConfigError, match="does not apply to a quantized GGUF file"):
        start(llama(path, kinds=MIXED), **setting)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (slice(-40), "corrupted or incomplete: it does not hold all of blk.1"),
        (slice(900), "header .* is corrupted or incomplete"),
        (slice(9, None), "not a GGUF file"),
        (slice(0), "not a GGUF file"),
    ],
)
def test_a_cut_file_is_refused(path, content, words):
    path.write_bytes(llama(path, kinds=MIXED).read_bytes()[content])
    with pytest.raises(ConfigError, match=words):
        start(path)


def test_no_damage_to_the_header_gives_a_traceback(path):
    data, random = llama(path, kinds=MIXED).read_bytes(), np.random.default_rng(0)
    length, refused = read_header(path).tensors["token_embd.weight"].offset, 0
    for at in random.integers(length, size=100):
        damaged = path.with_name(f"{at}.gguf")
        damaged.write_bytes(data[:at] + bytes([data[at] ^ 1 << random.integers(8)]) + data[at + 1 :])
        try:
            weights(damaged)
        except ConfigError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("kind", ["F16", "Q4_0", "Q8_0"])
def test_a_weight_that_is_not_finite_is_refused(path, kind):
    overwrite(llama(path, kinds={"": kind}), "blk.1.ffn_up.weight", np.float16("nan").tobytes())
    with pytest.raises(ConfigError, match=r"blk\.1\.ffn_up\.weight in .* holds NaN"):
        start(path)


def test_a_platform_that_does_not_declare_the_format_is_not_offered_it(path):
    checkpoint = socore_native.open_checkpoint(settings(llama(path)))
    with pytest.raises(ConfigError, match="cpu, which does not declare stored:gguf"):
        load_runner(Registry.discover(), checkpoint, settings(path, platform="cpu"))


@pytest.mark.parametrize("name", ["model.gguf", "owner/repo:Q4_K_M"])
def test_without_either_platform_the_error_names_both(name):
    with pytest.raises(ConfigError, match="platform-native or platform-llamacpp"):
        open_checkpoint(EngineArgs(model=name), Registry.discover({"native": None, "llamacpp": None}))
