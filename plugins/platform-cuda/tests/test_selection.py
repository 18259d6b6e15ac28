"""What the cuda plugin says when it cannot run, and what is chosen instead."""

import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch

from socore._plugins.registry import Registry
from socore.platform import ConfigError, EngineArgs
from socore_cuda import plugin as cuda
from socore_cuda.check.__main__ import main as check


@pytest.fixture
def with_a_driver(monkeypatch, tmp_path):
    monkeypatch.setattr(cuda, "metadata", Mock(version=lambda _: "2.9.0"))
    monkeypatch.setattr(cuda, "ctypes", Mock())
    monkeypatch.setattr(cuda, "shutil", Mock())
    monkeypatch.setattr(cuda, "sysconfig", Mock(get_path=lambda *_: tmp_path))
    (tmp_path / "Python.h").touch()
    monkeypatch.delenv("TRITON_INTERPRET")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def platforms(**settings):
    return [plugin.name for plugin in Registry.discover().choose_platforms(EngineArgs(**settings))]


@pytest.mark.usefixtures("with_a_driver")
def test_without_a_gpu_auto_goes_on_and_says_why(caplog):
    assert cuda.unavailable(probe=False) is None
    chosen = platforms()
    assert "cpu" in chosen
    assert "cuda" not in chosen
    assert "cuda: torch sees no CUDA device" in caplog.text
    with pytest.raises(ConfigError, match=r"cuda.*no CUDA device"):
        platforms(platform="cuda")


@pytest.mark.usefixtures("with_a_driver")
def test_a_gpu_is_preferred_unless_it_is_too_old(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla T4")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    chosen = platforms()
    assert chosen.index("cuda") < chosen.index("cpu")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    assert "Tesla T4 has compute capability 7.5" in cuda.unavailable(probe=True)


@pytest.mark.usefixtures("with_a_driver")
def test_missing_software_is_told_without_a_probe(monkeypatch, tmp_path):
    (tmp_path / "Python.h").unlink()
    assert "Python.h" in cuda.unavailable(probe=False)
    monkeypatch.delenv("CC", raising=False)
    cuda.shutil.which.return_value = None
    assert "C compiler" in cuda.unavailable(probe=False)
    cuda.ctypes.CDLL.side_effect = OSError
    assert "no NVIDIA driver" in cuda.unavailable(probe=False)
    monkeypatch.setattr(cuda, "metadata", Mock(version=lambda _: "2.9.0+cpu"))
    assert cuda.unavailable(probe=False) == "torch 2.9.0+cpu is built without CUDA"


@pytest.mark.usefixtures("with_a_driver")
def test_the_gpu_checks_say_that_they_need_one(capsys):
    assert check([]) == 2
    assert "no CUDA device" in capsys.readouterr().err


def test_asking_without_a_probe_imports_nothing_heavy():
    script = "import sys, socore_cuda.plugin as p; p.unavailable(False); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not {"torch", "triton", "numpy"}.intersection(modules.split())


def test_a_gpu_too_full_to_open_is_one_line(monkeypatch):
    full = Mock(side_effect=RuntimeError("CUDA error: out of memory"))
    monkeypatch.setattr(torch.cuda, "get_device_properties", Mock())
    monkeypatch.setattr(torch.cuda, "Stream", full)
    with pytest.raises(ConfigError, match=r"Out of GPU memory.*CUDA_VISIBLE_DEVICES"):
        cuda.make_runner(Mock(), EngineArgs(), {"max_graph_tokens": 1})
