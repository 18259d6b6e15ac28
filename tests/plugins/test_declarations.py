"""A platform is given no model that it has not declared."""

import json

import pytest
from attrs import evolve

from socore import ConfigError, Description, EngineArgs, hookimpl
from socore._models.checkpoint import fetch_checkpoint
from socore._plugins import loader
from socore._plugins.abilities import load_runner
from socore._plugins.registry import Registry
from socore.platform import DECODER_FAMILIES, DecoderSpec
from socore_cpu.testing.tiny_models import EXTENDED_FAMILIES, TinyModel


class Platform:
    """Takes whatever `DecoderSpec` describes, as a platform with kernels of its own does."""

    def __init__(self, priority, *declared):
        self._description = Description(priority=priority, abilities=declared)

    @hookimpl
    def describe(self):
        return self._description

    @hookimpl
    def make_runner(self, checkpoint):
        return DecoderSpec.from_checkpoint(checkpoint)


@pytest.fixture
def choose(monkeypatch):
    monkeypatch.setattr(loader, "entry_points", lambda group: [])

    def choose(checkpoint, declared, **settings):
        registry = Registry.discover({"old": Platform(9), "new": Platform(1, declared)})
        return load_runner(registry, checkpoint, EngineArgs(**settings))[0].name

    return choose


@pytest.mark.parametrize(
    ("family", "taker"),
    [
        *((family, "old") for family in ("llama", "mistral", "qwen2", "qwen3")),
        *((family, "new") for family in ("gemma3_text", "granitemoehybrid", "phi3", "smollm3")),
    ],
)
def test_a_decoder_that_is_not_plain_goes_only_to_a_platform_that_declares_it(
    tmp_path, choose, family, taker
):
    assert choose(TinyModel(tmp_path, family).checkpoint, f"family:{family}") == taker


@pytest.mark.parametrize("family", EXTENDED_FAMILIES)
def test_decoder_families_brings_no_family_that_needs_more(tmp_path, choose, family):
    checkpoint = TinyModel(tmp_path, family).checkpoint
    assert DecoderSpec.from_checkpoint(evolve(checkpoint, abilities=DECODER_FAMILIES)) is None
    assert choose(checkpoint, f"family:{family}") == "new"


def test_a_model_that_no_platform_takes_says_what_to_install(tmp_path, choose):
    checkpoint = TinyModel(tmp_path, "gemma2").checkpoint
    with pytest.raises(ConfigError, match=r"tried: old; new.*Install platform-cpu"):
        choose(checkpoint, "lora")
    with pytest.raises(ConfigError, match=r"No platform named 'cpu'.*Install platform-cpu"):
        choose(checkpoint, "lora", platform="cpu")


def test_weights_that_are_stored_quantized_need_a_platform_that_reads_them(tmp_path, choose):
    config = TinyModel(tmp_path, "llama").checkpoint.config
    (tmp_path / "config.json").write_text(
        json.dumps({**config, "quantization_config": {"quant_method": "awq"}})
    )
    args = EngineArgs(model=str(tmp_path))
    with pytest.raises(ConfigError, match="no platform declares `stored:awq`"):
        fetch_checkpoint(args, abilities={"stored:gptq"})
    checkpoint = fetch_checkpoint(args, abilities={"stored:awq"})
    assert choose(checkpoint, "stored:awq") == "new"
    with pytest.raises(ConfigError, match="old, which does not declare stored:awq"):
        choose(checkpoint, "stored:awq", platform="old")
