"""Each architecture's logits against transformers', beyond the families in the conformance kit."""

import json

import pytest
import torch
import transformers
from attrs import evolve

from socore._models.checkpoint import fetch_checkpoint
from socore.platform import (
    DECODER_FAMILIES,
    Checkpoint,
    ConfigError,
    DecoderSpec,
    EngineArgs,
    load_model,
)
from socore_cpu.testing.tiny_models import TinyModel
from tests.logits import TOKENS, YARN, assert_matches
from tests.support import MODEL

pytestmark = pytest.mark.slow


def declared(checkpoint):
    return evolve(checkpoint, abilities=DECODER_FAMILIES)


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False}),
        ("llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 3.0}}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 3.0}}),
        ("llama", {"rope_parameters": YARN | {"beta_fast": 2, "truncate": False, "attention_factor": 1.3}}),
        ("qwen2", {"rope_parameters": YARN, "use_sliding_window": False}),
        ("qwen3", {"attention_bias": True, "tie_word_embeddings": True}),
        ("mistral", {"sliding_window": None}),
        ("granite", {"logits_scaling": 2.0, "residual_multiplier": 0.5, "head_dim": 16, "mlp_bias": True}),
        ("granitemoehybrid", {"position_embedding_type": "nope"}),
        ("smollm3", {"rope_parameters": YARN}),
        ("phi3", {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0}}),
    ],
)
def test_the_native_decoder_follows_the_config(tmp_path, family, overrides):
    model = TinyModel(tmp_path, family, **overrides)
    assert DecoderSpec.from_checkpoint(declared(model.checkpoint))
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_matches(declared(model.checkpoint), model.logits(TOKENS))


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_configs_from_older_transformers_mean_the_same(tmp_path, family):
    model = TinyModel(tmp_path, family)
    config = json.loads(json.dumps(model.checkpoint.config))
    rope = config.pop("rope_parameters")
    config.pop("layer_types", None)
    config |= {"rope_theta": rope.pop("rope_theta"), "rope_scaling": {"type": rope.pop("rope_type"), **rope}}
    assert_matches(evolve(model.checkpoint, config=config), model.logits(TOKENS))


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("gemma", {}),
        ("gemma3_text", {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}),
        ("phi3", {}),
        ("granitemoe", {"num_local_experts": 3, "head_dim": 16}),
        ("granite", {"logits_scaling": 2.0, "embedding_multiplier": 3.0}),
        ("mixtral", {"num_local_experts": 3}),
        ("llama", {"hidden_act": "gelu"}),
    ],
)
def test_other_architectures_run_through_transformers(tmp_path, family, overrides):
    model = TinyModel(tmp_path, family, **overrides)
    assert DecoderSpec.from_checkpoint(model.checkpoint) is None
    assert_matches(model.checkpoint, model.logits(TOKENS))


def test_gemma_3_in_an_older_config_means_the_same(tmp_path):
    model = TinyModel(tmp_path, "gemma3_text")
    config = {
        key: value for key, value in model.checkpoint.config.items() if not key.startswith(("rope", "layer_"))
    }
    config |= {"rope_theta": 1000.0, "rope_local_base_freq": 50.0, "sliding_window_pattern": 2}
    config["rope_scaling"] = {"rope_type": "linear", "factor": 8.0}
    assert_matches(declared(evolve(model.checkpoint, config=config)), model.logits(TOKENS))


def test_the_text_model_of_mistral_3_runs(tmp_path):
    text = TinyModel(tmp_path / "text", "mistral").checkpoint.config
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Mistral3Config(text_config=text, vision_config=vision | {"model_type": "pixtral"})
    model = transformers.Mistral3ForConditionalGeneration(config).eval().requires_grad_(False)
    model.save_pretrained(tmp_path)
    checkpoint = Checkpoint("mistral3", tmp_path, json.loads((tmp_path / "config.json").read_text()))
    assert_matches(checkpoint, model(torch.tensor([TOKENS])).logits[0], dtype="float32")


@pytest.mark.parametrize("name", [MODEL, "distilbert/distilgpt2", "ibm-granite/granite-4.0-350m"])
def test_real_models(name):
    checkpoint = declared(fetch_checkpoint(EngineArgs(model=name)))
    theirs = transformers.AutoModelForCausalLM.from_pretrained(checkpoint.folder, dtype=torch.float32)
    with torch.no_grad():
        expected = theirs(torch.tensor([TOKENS])).logits[0]
    assert_matches(checkpoint, expected, tolerance=0.05 if "gpt2" in name else 0.002)  # distilgpt2 is rounded


@pytest.mark.parametrize(
    ("family", "overrides", "message"),
    [
        ("mamba", {}, "MambaForCausalLM"),
        ("bloom", {}, "BloomForCausalLM.*AttentionInterface"),
        ("bert", {}, "BertLMHeadModel.*not causal"),
        ("lfm2", {"conv_bias": True}, "Lfm2ForCausalLM.*conv layers"),
        ("gpt_oss", {"num_local_experts": 4}, "GptOssForCausalLM.*sinks"),
    ],
)
def test_the_rest_is_refused_by_name(tmp_path, family, overrides, message):
    with pytest.raises(ConfigError, match=message):
        load_model(TinyModel(tmp_path, family, **overrides).checkpoint)


def test_a_model_whose_logits_would_differ_is_refused(tmp_path, monkeypatch):
    checkpoint = TinyModel(tmp_path, "phi").checkpoint
    forward = transformers.PhiForCausalLM.forward

    def with_a_step_after_the_head(self, **inputs):
        output = forward(self, **inputs)
        output.logits *= 1.1
        return output

    monkeypatch.setattr(transformers.PhiForCausalLM, "forward", with_a_step_after_the_head)
    with pytest.raises(ConfigError, match=r"PhiForCausalLM.*does not give the logits"):
        load_model(checkpoint)


def test_a_models_own_code_needs_trust(tmp_path):
    checkpoint = TinyModel(tmp_path, "llama").checkpoint
    config = {"model_type": "novel", "architectures": ["Novel"], "auto_map": {"AutoConfig": "novel.Config"}}
    with pytest.raises(ConfigError, match=r"Novel.*--trust-remote-code"):
        load_model(evolve(checkpoint, config=config))
