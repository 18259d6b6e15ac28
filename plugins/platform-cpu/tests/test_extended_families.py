"""Gemma 4, LFM2 and Qwen3.5 against transformers, beyond what the conformance kit does."""

from functools import cache

import numpy as np
import pytest
import torch
from attrs import evolve
from safetensors.torch import load_file, save_file

import socore_cpu
from socore.platform import ConfigError, DecoderSpec, EngineArgs, load_model
from socore.testing import Chunk, make_batch
from socore_cpu import runner as runner_module
from socore_cpu.runner import CpuRunner
from socore_cpu.testing.tiny_models import EXTENDED_FAMILIES, VOCAB_SIZE, TinyModel
from socore_cpu.toolkit import memory
from socore_cpu.toolkit.states import MAX_REPLAY, StateSizes
from socore_cpu.toolkit.weights import WeightFiles
from tests.logits import TOKENS, YARN, assert_matches
from tests.steps import BLOCK, check_random_steps, check_step

pytestmark = pytest.mark.slow

CONTEXT = 400


def declared(checkpoint, **changes):
    return evolve(checkpoint, abilities=socore_cpu.describe().abilities, **changes)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return cache(
        lambda family: TinyModel(tmp_path_factory.mktemp(family), family, max_position_embeddings=CONTEXT)
    )


def make_runner(model, **settings):
    args = EngineArgs(max_num_seqs=3, max_num_batched_tokens=256, kv_cache_memory_bytes=2**24, **settings)
    return CpuRunner(declared(model.checkpoint), args)


@pytest.mark.parametrize(
    ("family", "states"), [*((family, None) for family in EXTENDED_FAMILIES), ("lfm2", 4), ("qwen3_5", 4)]
)
def test_any_order_of_prompts_drafts_rewinds_and_forks(tiny, monkeypatch, family, states):
    if states:  # so few that histories are often lost
        few = StateSizes(sequences=3, states=states, rows=3 * MAX_REPLAY)
        monkeypatch.setattr(runner_module, "size_host_states", lambda **_: few)
    check_random_steps(make_runner(tiny(family)), tiny(family))


def test_prompt_tokens_skip_the_layers_that_share_their_kv(tiny):
    rows = []

    def counting(weight, bias):
        def linear(inputs):
            if weight.shape == (64, 2 * 96):  # `down` of a shared layer, whose MLP is twice as wide
                rows.append(len(inputs))
            return torch.nn.functional.linear(inputs, weight, bias)

        return linear

    model = tiny("gemma4")
    runner = make_runner(model)
    runner._model = load_model(declared(model.checkpoint), linear=counting)
    check_step(runner, model, [Chunk(TOKENS[:20], [0, 1, 2], rows=0)])
    assert rows == []
    check_step(runner, model, [Chunk(TOKENS, [0, 1, 2], 20, rows=3), Chunk(TOKENS[:9], [3], rows=0)])
    assert rows == [3, 3]


def test_the_table_of_layer_inputs_counts_as_16_bits_under_int8_on_cpu_alone(tiny, monkeypatch):
    checkpoint = declared(tiny("gemma4").checkpoint)
    narrow = WeightFiles.of(checkpoint).parameters
    monkeypatch.setattr(memory, "_free_memory", lambda: narrow + VOCAB_SIZE * 6 * 32 - 1)
    memory.require_host_memory(checkpoint, bytes_per_parameter=1)
    with pytest.raises(ConfigError, match="Too little memory: the weights"):
        CpuRunner(checkpoint, EngineArgs(quantization="int8"))


def test_shared_layers_take_no_room_in_the_cache(tiny):
    floats = 2 * 2 * (32 + 64)  # two layers of each head size
    assert make_runner(tiny("gemma4")).limits.blocks == 2**24 // (4 * floats * BLOCK)


@pytest.mark.parametrize("family", ["gemma4", "lfm2", "qwen3_5"])
def test_int8_stays_near(tiny, family):
    model = tiny(family)
    runner = make_runner(model, quantization="int8")
    logits = runner._model.logits(runner.forward(make_batch([Chunk(TOKENS, [0, 1, 2], rows=40)], BLOCK)))
    expected = model.logits(TOKENS)
    assert np.linalg.norm(logits.numpy() - expected) < 0.2 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("gemma4_text", {"attention_k_eq_v": False, "attention_bias": True, "final_logit_softcapping": None}),
        ("gemma4_text", {"hidden_size_per_layer_input": 8, "tie_word_embeddings": False}),
        ("gemma4", {"use_double_wide_mlp": False, "num_kv_shared_layers": 3}),
        ("gemma4_unified_text", EXTENDED_FAMILIES["gemma4_text"]),
        ("lfm2", {"block_auto_adjust_ff_dim": False, "conv_L_cache": 5, "tie_word_embeddings": False}),
        ("lfm2", {"block_ffn_dim_multiplier": 1.5}),
        ("qwen3_5_text", {"attention_bias": True, "linear_key_head_dim": 8, "linear_conv_kernel_dim": 2}),
        ("qwen3_5", {"rope_parameters": EXTENDED_FAMILIES["qwen3_5"]["rope_parameters"] | YARN}),
    ],
)
def test_the_decoder_follows_the_config(tmp_path, family, overrides):
    model = TinyModel(tmp_path, family, **overrides)
    assert DecoderSpec.from_checkpoint(declared(model.checkpoint))
    assert_matches(declared(model.checkpoint), model.logits(TOKENS))


@pytest.mark.parametrize(
    ("family", "dropped", "added"),
    [
        ("gemma4_text", ["per_layer_config"], {"global_head_dim": 64, "num_global_key_value_heads": 1}),
        (
            "lfm2",
            ["layer_types", "intermediate_size", "rope_parameters", "tie_word_embeddings"],
            {"full_attn_idxs": [2], "block_ff_dim": 130, "rope_theta": 100.0, "tie_embedding": True},
        ),
        ("qwen3_5_text", ["layer_types"], {"full_attention_interval": 3}),
    ],
)
def test_the_keys_of_published_configs_mean_the_same(tiny, family, dropped, added):
    model = tiny(family)
    config = {key: value for key, value in model.checkpoint.config.items() if key not in dropped} | added
    assert_matches(declared(model.checkpoint, config=config), model.logits(TOKENS))


def rewritten(model, folder, change, **config):
    """A copy of the checkpoint, whose tensors `change` has edited."""
    tensors = {}
    for path in model.checkpoint.folder.glob("*.safetensors"):
        tensors |= load_file(path)
    change(tensors)
    save_file({name: each.contiguous() for name, each in tensors.items()}, folder / "model.safetensors")
    return declared(model.checkpoint, folder=folder, config=model.checkpoint.config | config)


@pytest.mark.parametrize(
    ("family", "name", "is_idle"),
    [
        ("qwen3_5", "mtp.layers.0.self_attn.q_proj.weight", True),
        ("qwen3_5", "model.language_model.layers.0.self_attn.q_proj.weight", False),
        ("gemma4", "model.audio_tower.output_proj.weight", True),
        ("gemma4", "model.language_model.layers.5.self_attn.k_proj.weight", True),
        ("gemma4", "model.language_model.layers.5.router.proj.weight", False),
    ],
)
def test_only_tensors_that_text_never_needs_are_passed_over(tiny, tmp_path, family, name, is_idle):
    model = tiny(family)
    checkpoint = rewritten(model, tmp_path, lambda tensors: tensors.update({name: torch.ones(2, 2)}))
    if is_idle:
        assert_matches(checkpoint, model.logits(TOKENS))
    else:
        with pytest.raises(ConfigError, match=f"no use for the tensor {name}"):
            load_model(checkpoint)


def test_tiled_value_heads_mean_the_same(tiny, tmp_path):
    def tile(tensors):
        for name, tensor in tensors.items():
            if "linear_attn" in name and "norm" not in name:
                values = tensor.T if "out_proj" in name else tensor[-4 * 32 :]
                heads = values.unflatten(0, (4, -1))
                heads[:] = heads[[0, 2, 1, 3]]

    model = tiny("qwen3_5")
    text = model.checkpoint.config["text_config"] | {"linear_value_heads_tiled": True}
    assert_matches(rewritten(model, tmp_path, tile, text_config=text), model.logits(TOKENS))


def test_a_delta_state_that_decays_at_once_stays_exact(tmp_path):
    model = TinyModel(tmp_path, "qwen3_5_text")
    for name, parameter in model._model.named_parameters():
        if name.endswith(("A_log", "dt_bias")):
            parameter.copy_(torch.tensor([-8.0, 0.0, 2.0, 4.0]))
    model._model.save_pretrained(tmp_path / "fast")
    assert_matches(declared(model.checkpoint, folder=tmp_path / "fast"), model.logits(TOKENS))


@pytest.mark.parametrize(
    ("family", "overrides", "message"),
    [
        (
            "qwen3_5_moe_text",
            EXTENDED_FAMILIES["qwen3_5"] | {"num_experts": 2, "num_experts_per_tok": 1},
            "Qwen3_5MoeForCausalLM",
        ),
        ("lfm2_moe", {"layer_types": ["conv", "full_attention"], "head_dim": 16}, "Lfm2MoeForCausalLM"),
    ],
)
def test_recurrent_models_with_experts_are_refused_by_name(tmp_path, family, overrides, message):
    with pytest.raises(ConfigError, match=message):
        load_model(declared(TinyModel(tmp_path, family, **overrides).checkpoint))


def test_gemma_4_with_experts_runs_through_transformers(tmp_path):
    experts = {"enable_moe_block": True, "num_experts": 3, "top_k_experts": 2, "moe_intermediate_size": 32}
    model = TinyModel(tmp_path, "gemma4_text", **experts)
    assert DecoderSpec.from_checkpoint(declared(model.checkpoint)) is None
    assert_matches(declared(model.checkpoint), model.logits(TOKENS))


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("lfm2", {"num_hidden_layers": 5}, "layer_types"),
        ("gemma4_text", {"num_kv_shared_layers": 1}, "layer_types"),
    ],
)
def test_a_config_that_contradicts_itself_is_refused(tiny, family, changes, message):
    checkpoint = tiny(family).checkpoint
    with pytest.raises(ConfigError, match=message):
        load_model(declared(checkpoint, config=checkpoint.config | changes))
