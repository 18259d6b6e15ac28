"""Finding a model's files, and what is said when they are missing or broken."""

import json
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from attrs import evolve
from huggingface_hub import errors
from safetensors.torch import load_file

from socore._models import checkpoint as checkpoint_module
from socore._models.checkpoint import fetch_checkpoint
from socore.platform import ConfigError, DecoderSpec, EngineArgs, load_model
from socore_cpu.testing.tiny_models import TinyModel
from tests.support import MODEL


@pytest.fixture
def tiny(tmp_path):
    return TinyModel(tmp_path, "llama").checkpoint


def test_a_cached_model_asks_the_hub_nothing(monkeypatch):
    first = fetch_checkpoint(EngineArgs(model=MODEL))
    spy = Mock(wraps=checkpoint_module.snapshot_download)
    monkeypatch.setattr(checkpoint_module, "snapshot_download", spy)
    assert fetch_checkpoint(EngineArgs(model=MODEL)) == first
    assert all(call.kwargs["local_files_only"] for call in spy.call_args_list)


def test_weights_are_left_behind_when_they_are_not_needed(tmp_path):
    checkpoint = fetch_checkpoint(EngineArgs(model=MODEL, download_dir=str(tmp_path)), weights=False)
    assert checkpoint.folder.is_relative_to(tmp_path)
    assert (checkpoint.folder / "tokenizer.json").exists()
    assert not list(checkpoint.folder.glob("*.safetensors"))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError("403", response=Mock(headers={})), "is gated.*HF_TOKEN"),
        (errors.RepositoryNotFoundError("404", response=Mock(headers={})), "neither a folder nor a model"),
        (errors.RevisionNotFoundError("404", response=Mock(headers={})), "no revision 'v9'"),
        (OSError("No space left on device\nand more"), "could not be downloaded: No space left on device$"),
    ],
)
def test_the_hubs_refusals_become_one_line(monkeypatch, error, message):
    monkeypatch.setattr(checkpoint_module, "snapshot_download", Mock(side_effect=error))
    with pytest.raises(ConfigError, match=f"^some/model .*{message}"):
        fetch_checkpoint(EngineArgs(model="some/model", revision="v9"))


def test_a_folder_that_is_missing_or_empty(tmp_path):
    for name in (str(tmp_path / "absent"), "~no-such-user/model", "a" * 300):
        with pytest.raises(ConfigError, match="neither a folder nor"):
            fetch_checkpoint(EngineArgs(model=name))
    with pytest.raises(ConfigError, match=r"has no config\.json"):
        fetch_checkpoint(EngineArgs(model=str(tmp_path)))


def test_a_config_saved_on_windows(tiny):
    path = tiny.folder / "config.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert fetch_checkpoint(EngineArgs(model=str(tiny.folder))).config == tiny.config


def test_a_missing_shard_is_named(tiny):
    shard = max(tiny.folder.glob("*.safetensors"))
    shard.unlink()
    with pytest.raises(ConfigError, match=f"has no {shard.name}"):
        fetch_checkpoint(EngineArgs(model=str(tiny.folder)))


def test_a_truncated_shard_is_named(tiny):
    shard = max(tiny.folder.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-10])
    with pytest.raises(ConfigError, match=f"Cannot read.*{shard.name}"):
        load_model(tiny)


def test_stored_quantization_is_refused(tiny):
    (tiny.folder / "config.json").write_text(json.dumps({**tiny.config, "quantization_config": {"bits": 4}}))
    with pytest.raises(ConfigError, match="stored quantized"):
        fetch_checkpoint(EngineArgs(model=str(tiny.folder)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intermediate_size": 7}, r"gate_proj.weight in .* \(96, 64\), but .* \(7, 64\)"),
        ({"tie_word_embeddings": False}, "have no lm_head.weight"),
    ],
)
def test_weights_that_disagree_with_the_config(tiny, change, message):
    with pytest.raises(ConfigError, match=message):
        load_model(evolve(tiny, config={**tiny.config, **change}))


def test_bfloat16_weights_are_read_exactly():
    checkpoint = fetch_checkpoint(EngineArgs(model=MODEL))
    stored = load_file(checkpoint.folder / "model.safetensors")
    fused = next(
        array for name, array in DecoderSpec.from_checkpoint(checkpoint).weights() if name == "0.qkv"
    )
    parts = [stored[f"model.layers.0.self_attn.{part}_proj.weight"] for part in "qkv"]
    assert np.array_equal(fused, torch.cat(parts).float().numpy())


def test_weights_and_tokenizers_load_without_torch():
    script = f"""
import sys
from socore.platform import DecoderSpec, EngineArgs, pick, size_host_cache
from socore._models.checkpoint import fetch_checkpoint
from socore._models.tokenizer import load_tokenizer, load_vocabulary
args = EngineArgs(model={MODEL!r})
next(DecoderSpec.from_checkpoint(fetch_checkpoint(args)).weights())
load_vocabulary(args)
load_tokenizer(args, fetch_checkpoint(args))
assert not {{"torch", "transformers"}} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
