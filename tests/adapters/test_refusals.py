"""An adapter that cannot be honoured is refused, with the cause."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import socore_native
from socore.platform import ConfigError, EngineArgs, load_model, parameter_count
from socore_cpu.testing.tiny_models import TinyModel
from socore_native.toolkit import memory
from tests.adapters.making import make_adapter

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

QUERY = "base_model.model.model.layers.0.self_attn.q_proj"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return TinyModel(tmp_path_factory.mktemp("llama"), "llama").checkpoint


@pytest.fixture
def refuses(checkpoint, tmp_path):
    def refuses(cause, path=tmp_path):
        with pytest.raises(ConfigError, match=cause):
            load_model(checkpoint, adapters={"legal": str(path)})

    return refuses


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"use_dora": True}, "sets use_dora"),
        ({"modules_to_save": ["norm"]}, "sets modules_to_save"),
        ({"lora_bias": True}, "sets lora_bias"),
        ({"trainable_token_indices": [3]}, "sets trainable_token_indices"),
        ({"alora_invocation_tokens": [3], "task_type": "CAUSAL_LM"}, "sets alora_invocation_tokens"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights=pissa.*changed base weights"),
        ({"target_modules": ["embed_tokens"]}, "embed_tokens.* is not a LoRA factor of a linear layer"),
    ],
)
def test_what_is_not_plain_lora(checkpoint, tmp_path, refuses, config, cause):
    make_adapter(checkpoint.folder, tmp_path, **config)
    refuses(f"The adapter legal .* cannot be served.*{cause}")


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"hidden_size": 32}, r"has the shape \(32, 8\), where the model and the rank call for \(64, 8\)"),
        (
            {"num_hidden_layers": 3},
            r"model\.layers\.2\..* is not a linear layer in the decoder of tiny-llama",
        ),
    ],
)
def test_an_adapter_for_another_model(tmp_path, refuses, other, cause):
    make_adapter(TinyModel(tmp_path / "other", "llama", **other).checkpoint.folder, tmp_path)
    refuses(f"{cause}. It was made for .*other")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"peft_type": "IA3"}, "peft_type is IA3"),
        ({"r": 4}, "the model and the rank call for"),
        ({"r": 0}, "no valid r"),
        ({"lora_alpha": "16"}, "no valid lora_alpha"),
        ({"alpha_pattern": {"(": 2}}, "alpha_pattern must map regular expressions"),
        ({"from_a_later_peft": True}, "sets from_a_later_peft"),
    ],
)
def test_a_config_that_does_not_fit(checkpoint, tmp_path, refuses, change, cause):
    make_adapter(checkpoint.folder, tmp_path)
    path = tmp_path / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    refuses(cause)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda tensors: tensors.pop(f"{QUERY}.lora_A.weight"), "has no .*q_proj.lora_A"),
        (lambda tensors: tensors[f"{QUERY}.lora_B.weight"][0].fill_(torch.nan), "holds NaN"),
        (
            lambda tensors: tensors["base_model.model.lm_head.base_layer.weight"][0].add_(1),
            "lm_head.base_layer",
        ),
        (lambda tensors: tensors.clear(), "has no LoRA factors"),
    ],
)
def test_tensors_that_do_not_fit(checkpoint, tmp_path, refuses, edit, cause):
    make_adapter(checkpoint.folder, tmp_path, target_modules=["q_proj", "lm_head"])
    path = tmp_path / "adapter_model.safetensors"
    edit(tensors := {name: tensor.clone() for name, tensor in load_file(path).items()})
    save_file(tensors, path)
    refuses(cause)


def test_files_that_are_missing_cut_or_pickled(checkpoint, tmp_path, refuses):
    refuses("not a folder that has adapter_config.json")
    refuses("a GGUF adapter needs a GGUF model", tmp_path / "legal.gguf")
    make_adapter(checkpoint.folder, tmp_path)
    weights = tmp_path / "adapter_model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-8])
    refuses("Cannot read the weights in .*adapter_model.safetensors")
    shutil.move(weights, tmp_path / "adapter_model.bin")
    refuses("adapter_model.bin is a pickle")


@pytest.mark.skipif(bool(socore_native.unavailable()), reason="the kernels do not run here")
def test_native_counts_the_merged_copies_before_it_makes_them(checkpoint, tmp_path, monkeypatch):
    make_adapter(checkpoint.folder, tmp_path, target_modules=["down_proj"])
    copy = 2 * 64 * 96 * 2  # layers, outputs, inputs, bytes
    monkeypatch.setattr(memory, "_free_memory", lambda: 2 * parameter_count(checkpoint) + copy)

    def load(*names):
        args = EngineArgs(enable_lora=True, lora_modules=[f"{name}={tmp_path}" for name in names])
        socore_native.make_runner(
            checkpoint, args, {"threads": 1, "instructions": "auto", "keep_packed": False}
        ).close()

    load("one")
    with pytest.raises(ConfigError, match=r"Too little memory.*and its adapters.*fewer --lora-modules"):
        load("one", "two")
