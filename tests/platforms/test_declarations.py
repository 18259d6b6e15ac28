"""A platform is given no model that it has not declared, however the core has grown since."""

import json

import pytest
from attrs import evolve

from socore import ConfigError, Description, EngineArgs, hookimpl
from socore._api.runtime import _load_runner
from socore._models import families
from socore._models.checkpoint import fetch_checkpoint
from socore._plugins import abilities, loader
from socore._plugins.registry import Registry
from socore.platform import DecoderSpec
from socore.testing._tiny_models import TinyModel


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


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return TinyModel(tmp_path_factory.mktemp("llama"), "llama").checkpoint


@pytest.fixture
def choose(monkeypatch):
    monkeypatch.setattr(loader, "entry_points", lambda group: [])

    def choose(checkpoint, declared, **settings):
        registry = Registry.discover({"old": Platform(9), "new": Platform(1, declared)})
        return _load_runner(registry, checkpoint, EngineArgs(**settings))[0].name

    return choose


def test_a_family_that_is_added_later_goes_only_to_a_platform_that_declares_it(llama, choose, monkeypatch):
    monkeypatch.setitem(families.DEFAULTS, "later", families.DEFAULTS["mistral"])
    later = evolve(llama, config={**llama.config, "model_type": "later"})
    assert DecoderSpec.from_checkpoint(later) is None
    assert choose(llama, "family:later") == "old"
    assert choose(later, "family:later") == "new"
    with pytest.raises(ConfigError, match="tried: old"):
        choose(later, "family:later", platform="old")


def test_so_does_a_quantization(llama, choose, monkeypatch):
    assert choose(llama, "quantization:int8", quantization="int8") == "old"
    monkeypatch.setattr(abilities, "BASELINE", abilities.BASELINE - {"quantization:int8"})
    assert choose(llama, "quantization:int8", quantization="int8") == "new"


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
