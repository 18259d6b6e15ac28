"""--hf-overrides and --generation-config."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from socore import ConfigError, EngineArgs
from socore._models.checkpoint import fetch_checkpoint
from socore._models.tokenizer import load_tokenizer
from socore.platform import DecoderSpec
from socore_cpu.adapted import _load
from socore_cpu.testing.tiny_models import TinyModel
from tests.support import MODEL

SCALING = {"rope_type": "linear", "factor": 4.0}


def overridden(folder, **overrides):
    return fetch_checkpoint(EngineArgs(model=str(folder), tokenizer=MODEL, hf_overrides=overrides))


@pytest.mark.parametrize("older", [False, True])
def test_both_ways_to_run_a_model_see_an_override(tmp_path, older):
    config = dict(TinyModel(tmp_path, "llama", rope_parameters={"rope_theta": 500.0}).checkpoint.config)
    if older:
        config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]
        (tmp_path / "config.json").write_text(json.dumps(config))
    plain, scaled = overridden(tmp_path), overridden(tmp_path, rope_scaling=SCALING)
    for frequencies in (
        lambda checkpoint: DecoderSpec.from_checkpoint(checkpoint).rotations[0].frequencies,
        lambda checkpoint: _load(checkpoint).model.rotary_emb.inv_freq.numpy(),
    ):
        np.testing.assert_allclose(frequencies(scaled), frequencies(plain) / 4, rtol=1e-6)


def test_an_inner_config_keeps_its_other_values(tmp_path):
    config = {"text_config": {"a": 1, "b": 2}, "id2label": {"0": "x"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file({}, tmp_path / "model.safetensors")
    found = overridden(tmp_path, text_config={"b": 3}, id2label={"1": "y"}).config
    assert found == {"text_config": {"a": 1, "b": 3}, "id2label": {"1": "y"}}


def test_sampling_defaults_come_from_the_source_that_is_named(tmp_path):
    def defaults(source):
        args = EngineArgs(model=str(tmp_path), tokenizer=MODEL, generation_config=source)
        tokenizer = load_tokenizer(args, fetch_checkpoint(args, weights=False))
        assert 7 in tokenizer.vocabulary.end_ids
        return tokenizer.generation_defaults

    (other := tmp_path / "other").mkdir()
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "generation_config.json").write_text('{"temperature": 0.6, "eos_token_id": 7}')
    assert (defaults("auto"), defaults("vllm")) == ({"temperature": 0.6}, {})
    with pytest.raises(ConfigError, match="must be auto, vllm or a folder"):
        defaults(other)
    (other / "generation_config.json").write_text('{"top_k": 5}')
    assert defaults(other) == {"top_k": 5}
    for key, value in ("max_new_tokens", 5), ("top_p", "high"):
        (other / "generation_config.json").write_text(json.dumps({key: value}))
        with pytest.raises(ConfigError, match=key):
            defaults(other)
