"""The native platform reads the converter's files as libllama does, and leaves the rest to this platform."""

import json
from contextlib import closing
from unittest.mock import patch

import llama_cpp
import numpy as np
import pytest
from safetensors.numpy import save_file

from socore import EngineArgs
from socore._models.checkpoint import open_checkpoint
from socore._plugins.abilities import load_runner
from socore._plugins.registry import Registry
from socore.platform import Draw
from socore.testing import Chunk, make_batch
from socore_cpu.testing.tiny_models import TinyModel
from socore_llamacpp.toolkit.gguf.header import read_header
from tests import gguf_writing

from . import writing
from .converting import convert
from .reference import Reference

_YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 32}
_NO_WINDOW = {"use_sliding_window": False, "sliding_window": None}
# Each family, without the settings that the converter drops.
MODELS = {
    "llama": ("llama", {}),
    "llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False}),
    "mistral": ("mistral", {"sliding_window": None}),
    "granite": (
        "granite",
        {"head_dim": 16, "attention_multiplier": 0.1, "residual_multiplier": 0.3, "logits_scaling": 2.0},
    ),
    "granite 4": ("granitemoehybrid", {"shared_intermediate_size": 96, "num_experts_per_tok": 0}),
    "qwen2": ("qwen2", _NO_WINDOW | {"head_dim": 16}),
    "qwen3": ("qwen3", {"rope_parameters": _YARN}),
    "smollm3": ("smollm3", _NO_WINDOW | {"num_hidden_layers": 4, "no_rope_layer_interval": 4}),
    "phi3": (
        "phi3",
        {"sliding_window": None, "original_max_position_embeddings": 256, "max_position_embeddings": 512},
    ),
    "gemma3": (
        "gemma3_text",
        {"num_hidden_layers": 6, "layer_types": None, "query_pre_attn_scalar": 32},
    ),
    "gemma4": ("gemma4", {}),
    "gemma4, large": (
        "gemma4_text",
        {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2},
    ),
    "qwen3.5": ("qwen3_5", {}),
    "qwen3.5, equal heads": ("qwen3_5_text", {}),
    "lfm2": ("lfm2", {}),
}
TOKENS = np.random.default_rng(0).integers(3, 200, 40).tolist()


def converted(model, kind, *, drafts=False):
    """Without a vocabulary, which the converter cannot make up."""
    from conversion import get_model_class

    folder, config = model.checkpoint.folder, dict(model.checkpoint.config)
    if config["model_type"] == "granitemoehybrid":
        config["layer_types"] = [
            "attention"
        ] * 2  # transformers saves a newer name, which the converter lacks.
    text = config.get("text_config", config)
    (folder / "config.json").write_text(json.dumps(config))
    vocabulary = {"model": {"vocab": list(range(text["vocab_size"]))}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))

    def set_vocab(self):
        self._set_vocab_none()
        self.gguf_writer.add_vocab_size(text["vocab_size"])

    flags = ["--no-mtp"] if config["model_type"].startswith("qwen3_5") and not drafts else []
    # The converter keeps that flag on the class, where a later conversion would find it.
    with patch.multiple(get_model_class(config["architectures"][0]), set_vocab=set_vocab, no_mtp=False):
        return convert(folder, folder / f"{kind}.gguf", "--outtype", kind, *flags)


def loaded(path, **settings):
    args, registry = EngineArgs(model=str(path), kv_cache_memory_bytes=2**24, **settings), Registry.discover()
    platform, runner = load_runner(registry, open_checkpoint(args, registry), args)
    return platform.name, closing(runner)


def native_logprobs(path, width):
    name, runner = loaded(path, tokenizer="none", max_model_len=64)
    assert name == "native"
    with runner as runner:
        handle = runner.forward(make_batch([Chunk(TOKENS, range(4))], runner.limits.block_size))
        (pick,) = runner.sample(handle, None, [Draw(logprobs=width)])
    return np.array([logprob for _, logprob in sorted(pick.top)])


@pytest.mark.parametrize("name", MODELS)
def test_a_converted_model_has_the_logits_of_transformers_and_of_libllama(tmp_path, name):
    family, settings = MODELS[name]
    model = TinyModel(tmp_path, family, **settings)
    logits = model.logits(TOKENS)[-1]
    path = converted(model, "bf16")
    found = native_logprobs(path, len(logits))
    assert found == pytest.approx(logits - np.logaddexp.reduce(logits), abs=0.01)

    # libllama rounds activations to the type of the weights, so it is exact only on float32.
    assert found == pytest.approx(Reference(converted(model, "f32"), context=64).logprobs(TOKENS), abs=0.03)
    path = converted(model, "q8_0")
    errors = native_logprobs(path, len(logits)) - Reference(path, context=64).logprobs(TOKENS)
    assert abs(errors).mean() < 0.1 * logits.std()


@pytest.mark.parametrize("name", ["granite", "phi3", "gemma4", "qwen3.5"])
def test_q4_k_m_is_nearer_to_libllama_than_to_the_original(tmp_path, name):
    """Its blocks of 256 weights span several heads, and one fused matrix has two types."""
    family, settings = MODELS[name]
    wide = {"hidden_size": 256, "intermediate_size": 256, "head_dim": 64}
    extras = {
        "qwen3.5": {"linear_key_head_dim": 64, "linear_value_head_dim": 64},
        "gemma4": {"global_head_dim": 128},
        "phi3": {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0}},
    }
    model = TinyModel(tmp_path, family, **settings | wide | extras.get(name, {}))
    options, path = llama_cpp.llama_model_quantize_default_params(), tmp_path / "Q4_K_M.gguf"
    options.ftype, options.nthread = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M, 1
    assert llama_cpp.llama_model_quantize(bytes(converted(model, "bf16")), bytes(path), options) == 0
    logits = model.logits(TOKENS)[-1]
    found, theirs = native_logprobs(path, len(logits)), Reference(path, context=64).logprobs(TOKENS)
    assert (found - theirs).std() < (found - logits).std() / 2


def test_qwen35_may_have_a_draft_layer_and_the_older_unstacked_matrices(tmp_path):
    from conversion.qwen import Qwen3_5TextModel

    model, index = TinyModel(tmp_path, "qwen3_5"), tmp_path / "model.safetensors.index.json"
    draft = {"mtp.layers.0.input_layernorm.weight": np.ones(64, np.float32)}
    save_file(draft, tmp_path / "model-draft.safetensors")
    names = json.loads(index.read_text())["weight_map"] | dict.fromkeys(draft, "model-draft.safetensors")
    index.write_text(json.dumps({"weight_map": names}))
    with patch.object(Qwen3_5TextModel, "_SHARED_INPUT_MERGES", ()):
        path = converted(model, "f32", drafts=True)
    assert {"blk.0.ssm_alpha.weight", "blk.4.attn_norm.weight"} <= read_header(path).tensors.keys()
    logits = model.logits(TOKENS)[-1]
    assert native_logprobs(path, len(logits)) == pytest.approx(logits - np.logaddexp.reduce(logits), abs=0.01)


@pytest.mark.parametrize(
    ("write", "settings"),
    [
        (writing.hunyuan_vl, {}),
        (lambda path: gguf_writing.llama(path, kinds={"attn_q": "Q4_1"}), {}),
        (lambda path: gguf_writing.llama(path, {"tokenizer.ggml.suppress_tokens": [5]}), {}),
        (lambda path: gguf_writing.decoder(path, "qwen2", {}, [gguf_writing.DENSE]), {}),
        (gguf_writing.llama, {"platform_options": {"llamacpp": {"threads": 1}}}),
        (gguf_writing.llama, {"block_size": 8}),
        (gguf_writing.llama, {"platform": "llamacpp"}),
    ],
    ids=["architecture", "type", "suppressed tokens", "other tensors", "options", "block size", "named"],
)
def test_what_native_does_not_serve_comes_here(tmp_path, write, settings):
    name, runner = loaded(write(tmp_path / "model.gguf"), **settings)
    with runner:
        assert name == "llamacpp"


def test_a_longer_context_than_longropes_original_comes_here(tmp_path):
    path = converted(TinyModel(tmp_path, "phi3"), "f32")
    name, runner = loaded(path, tokenizer="none", max_model_len=100)
    with runner as runner:
        assert (name, runner.limits.context) == ("llamacpp", 100)


def test_a_tokenizer_that_only_libllama_knows_is_probed(tmp_path):
    name, runner = loaded(gguf_writing.llama(tmp_path / "model.gguf", {"tokenizer.ggml.pre": "olmo"}))
    with runner:
        assert name == "native"
