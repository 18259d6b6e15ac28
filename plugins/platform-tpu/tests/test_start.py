"""Finding the device, checking its masks, and the warnings that the serving tests rely on."""

import numpy as np
import pytest
import torch

import socore_tpu
from socore.platform import ConfigError, EngineArgs
from socore_tpu import masks, presence, runner
from socore_tpu.cpu.testing.tiny_models import TinyModel
from socore_tpu.device import check_tree, launch, upload

OPTIONS = {f"{name}_buckets": [] for name in ("token", "sequence", "context", "logit")} | {
    "structured_output": True
}
SETTINGS = {
    "max_model_len": 48,
    "max_num_seqs": 4,
    "max_num_batched_tokens": 32,
    "kv_cache_memory_bytes": 2**20,
}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return TinyModel(tmp_path_factory.mktemp("llama"), "llama").checkpoint


def test_the_cpu_device_passes_the_probe():
    assert socore_tpu.unavailable(probe=True) is None


@pytest.mark.parametrize(
    ("chip", "reason"), [("0x0042", "no TPU is attached"), ("0x0063", "libtpu is missing")]
)
def test_chips_are_found_from_local_files(monkeypatch, tmp_path, chip, reason):
    (tmp_path / "0000:00:04.0").mkdir()
    (tmp_path / "0000:00:04.0/vendor").write_text("0x1ae0\n")
    (tmp_path / "0000:00:04.0/device").write_text(f"{chip}\n")
    monkeypatch.setattr(presence, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(presence, "find_spec", lambda name: name == "torch_xla")
    monkeypatch.delenv("PJRT_DEVICE")
    assert reason in socore_tpu.unavailable(probe=False)


def test_a_device_that_masks_wrongly_loses_structured_output(checkpoint, monkeypatch, caplog):
    monkeypatch.setattr(masks, "_BITS", np.append(masks._BITS[:31], np.int32(0)))  # the sign bit is lost
    loaded = socore_tpu.make_runner(checkpoint, EngineArgs(**SETTINGS), OPTIONS)
    assert not socore_tpu.supports_structured_output(loaded)
    assert "failed its check of masking" in caplog.text
    with pytest.raises(ValueError, match="masks"):
        loaded.sample(None, np.ones((1, 7), np.int32), [])


@pytest.mark.parametrize("setting", [{"dtype": "float16"}, {"quantization": "int8"}])
def test_settings_that_it_lacks_are_refused(checkpoint, setting):
    with pytest.raises(ConfigError, match=next(iter(setting.values()))):
        socore_tpu.make_runner(checkpoint, EngineArgs(**setting), OPTIONS)


def test_running_out_of_memory_names_the_settings(checkpoint, monkeypatch):
    def exhaust(*_, **__):
        raise RuntimeError("Bad StatusOr access: RESOURCE_EXHAUSTED: Error allocating device buffer")

    monkeypatch.setattr(runner, "load_model", exhaust)
    with pytest.raises(ConfigError, match="--gpu-memory-utilization"):
        socore_tpu.make_runner(checkpoint, EngineArgs(), OPTIONS)


def test_a_new_shape_is_reported(caplog):
    with check_tree(warm=True):
        doubled = upload(np.ones(1237, np.float32)) * 2
        launch()
    assert doubled.cpu()[0] == 2
    assert "after warm-up" in caplog.text


def test_an_operator_on_the_host_is_reported(caplog):
    with check_tree(warm=False):
        torch.median(upload(np.ones(3, np.float32)))
    assert "fell back to the host for aten::median" in caplog.text
