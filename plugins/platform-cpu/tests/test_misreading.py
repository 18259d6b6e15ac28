"""A checkpoint is read as transformers reads it, or refused. It never gives other logits in silence."""

import json

import numpy as np
import pytest
import torch
import transformers
from attrs import evolve
from safetensors.torch import load_file, save_file

from socore.platform import ConfigError, DecoderSpec, Draw, TensorSampler, load_model
from socore_cpu.testing.tiny_models import CONTEXT, TinyModel
from socore_cpu.toolkit.sampling import pick
from tests.engine.simulated import SimulatedRunner, job, run, running
from tests.logits import TOKENS, YARN, assert_matches

both_paths = pytest.mark.parametrize("family", ["llama", "gemma"])  # the core's decoder, and transformers'


def rewritten(folder, family, change=dict, config=None, **overrides):
    checkpoint = TinyModel(folder, family, **overrides).checkpoint
    tensors = {}
    for path in list(folder.glob("model*")):
        tensors |= load_file(path) if path.suffix == ".safetensors" else {}
        path.unlink()
    save_file(change(tensors), folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(written := {**checkpoint.config, **(config or {})}))
    return evolve(checkpoint, config=written)


@both_paths
def test_the_scales_of_quantized_weights_are_not_passed_over(tmp_path, family):
    scale = {"model.layers.0.mlp.up_proj.weight_scale": torch.ones(1)}
    with pytest.raises(ConfigError, match=r"no use for the tensor .*weight_scale"):
        load_model(rewritten(tmp_path, family, lambda tensors: tensors | scale))


@both_paths
def test_a_config_with_too_few_layers_is_refused(tmp_path, family):
    with pytest.raises(ConfigError, match=r"no use for the tensor model\.layers\.1\."):
        load_model(rewritten(tmp_path, family, config={"num_hidden_layers": 1}))


@both_paths
@pytest.mark.parametrize(("dtype", "flaw"), [(torch.bfloat16, torch.nan), (torch.float16, -torch.inf)])
def test_a_weight_that_is_not_finite_is_refused(tmp_path, family, dtype, flaw):
    def damage(tensors):
        tensors["model.norm.weight"][3] = flaw
        return {name: tensor.to(dtype) for name, tensor in tensors.items()}

    with pytest.raises(ConfigError, match=r"model\.norm\.weight .*holds NaN or infinity"):
        load_model(rewritten(tmp_path, family, damage))


@both_paths
@pytest.mark.parametrize("factor", [1, -0.5])
def test_a_stored_head_counts_even_where_the_config_ties_it(tmp_path, family, factor):
    def with_head(tensors):
        buffer = {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(16)}
        return tensors | buffer | {"lm_head.weight": tensors["model.embed_tokens.weight"] * factor}

    checkpoint = rewritten(tmp_path, family, with_head, tie_word_embeddings=True)
    with torch.no_grad():
        expected = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)(torch.tensor([TOKENS])).logits[
            0
        ]
    assert_matches(checkpoint, expected)
    assert family != "llama" or DecoderSpec.from_checkpoint(checkpoint).tied_head == (factor == 1)


@both_paths
def test_yarn_extends_the_context(tmp_path, family):
    rope = YARN | {"original_max_position_embeddings": CONTEXT}
    assert load_model(TinyModel(tmp_path, family, rope_parameters=rope).checkpoint).context == 4 * CONTEXT


def test_a_window_that_the_adapter_would_miss_is_found(tmp_path, monkeypatch):
    checkpoint = TinyModel(tmp_path, "gemma2", sliding_window=100).checkpoint
    assert [layer.window for layer in load_model(checkpoint).layers] == [100, None]
    gemma2 = transformers.models.gemma2.modeling_gemma2
    monkeypatch.setattr(gemma2, "create_causal_mask", gemma2.create_sliding_window_causal_mask)
    with pytest.raises(ConfigError, match="does not give the logits"):
        load_model(checkpoint)


@pytest.mark.parametrize("family", ["granitemoe", "mixtral"])
def test_experts_stored_in_bfloat16_pass_the_probe_and_get_the_platforms_products(tmp_path, family):
    def narrow(tensors):
        return {name: tensor.bfloat16() for name, tensor in tensors.items()}

    def linear(weight, bias):
        packed.append(weight.numel())
        return lambda rows: rows @ weight.float().T

    packed, shape = [], {"num_local_experts": 3, "head_dim": 16}
    load_model(rewritten(tmp_path, family, narrow, {"dtype": "bfloat16"}, **shape), linear=linear)
    assert packed.count(2 * 96 * 64) == 2 * 3


@pytest.mark.parametrize("flaw", [np.nan, np.inf])
@pytest.mark.parametrize("draw", [Draw(), Draw(temperature=1), Draw(logprobs=2)])
def test_both_samplers_mark_logits_that_are_not_finite(flaw, draw):
    logits = np.array([[0, flaw, 1], [0, -np.inf, 1]], np.float32)
    for picks in (
        TensorSampler(torch.from_numpy)(torch.tensor(logits), [draw] * 2),
        [pick(r, draw) for r in logits],
    ):
        assert [bool(np.isnan(each.logprob or 0)) for each in picks] == [True, False]


def test_logits_that_are_not_finite_fail_their_request_alone(vocabulary):
    class Overflowing(SimulatedRunner):
        def _logits(self, history):
            return super()._logits(history) * (np.nan if len(history) > 9 else 1)

    with running(Overflowing(vocabulary, ["Fine."]), vocabulary) as engine:
        bad, good = run(engine, job(vocabulary, "A prompt that goes on for far too long."), job(vocabulary))
    assert (bad.error.code, good.text) == ("model_failed", "Fine.")
