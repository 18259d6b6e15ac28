"""When the native platform offers itself, and what it says when it does not."""

import os
import platform
import shutil
import subprocess
import sys

import pytest
from attrs import evolve

import socore_native
from socore.platform import ConfigError, EngineArgs
from socore.testing import PlatformConformance
from socore_native import library, threads

OPTIONS = {"threads": 1, "instructions": "auto", "keep_packed": False}

needs_kernels = pytest.mark.skipif(bool(socore_native.unavailable()), reason="the kernels do not run here")


@needs_kernels
class TestNative(PlatformConformance):
    @pytest.fixture
    def plugin(self):
        return socore_native


@pytest.mark.parametrize(
    ("settings", "config", "reason"),
    [
        ({"dtype": "float32"}, {}, "float32"),
        ({"block_size": 8}, {}, "multiple of 16"),
        ({}, {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}, "GPT2LMHeadModel"),
    ],
)
def test_what_it_cannot_honour_is_passed_on_or_refused(tiny, settings, config, reason):
    checkpoint = tiny("llama").checkpoint
    checkpoint = evolve(checkpoint, config=checkpoint.config | config)
    assert socore_native.make_runner(checkpoint, EngineArgs(**settings), OPTIONS) is None
    with pytest.raises(ConfigError, match=reason):
        socore_native.make_runner(checkpoint, EngineArgs(platform="native", **settings), OPTIONS)


@needs_kernels
def test_a_family_that_runs_for_text_alone_does_not_ask_for_torch(tiny, monkeypatch, caplog):
    checkpoint = evolve(tiny("qwen3_5").checkpoint, abilities=socore_native.describe().abilities)
    assert "vision_config" in checkpoint.config
    monkeypatch.setattr("socore._models.vision.has_cpu_platform", lambda: False)
    socore_native.make_runner(checkpoint, EngineArgs(), OPTIONS).close()
    assert "platform-cpu" not in caplog.text


@pytest.mark.skipif(
    not shutil.which("cc") or platform.machine() != "x86_64", reason="nothing can be built here"
)
def test_every_instruction_set_was_built():
    """Installing hides a failed build, and the other tests would skip."""
    assert [note.read_text() for note in library.FOLDER.glob("*.failed")] == []
    assert {path.stem for path in library.FOLDER.glob("*.so")} == {"detect", *library.INSTRUCTION_SETS}


@pytest.mark.parametrize(("compiler", "reason"), [("no-such-cc", "did not start"), ("false", "false failed")])
@needs_kernels
def test_a_failed_build_becomes_the_reason(build, monkeypatch, tmp_path, compiler, reason):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setattr(library, "FOLDER", tmp_path)
    build["compile_all"](tmp_path)
    assert reason in socore_native.unavailable()
    with pytest.raises(ConfigError, match=reason):
        library.choose("avx512")


@needs_kernels
def test_it_runs_without_torch(tiny):
    script = f"""
import json, pathlib, sys
import socore_native
from socore.platform import Checkpoint, EngineArgs
folder = pathlib.Path({str(tiny("llama").checkpoint.folder)!r})
checkpoint = Checkpoint("tiny", folder, json.loads((folder / "config.json").read_text()))
assert socore_native.make_runner(checkpoint, EngineArgs(), {OPTIONS})
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("variable", "quota", "cpus", "expected"),
    [("", "max 100000", 4, 4), ("3,1", "", 8, 3), ("0", "150000 100000", 8, 2), ("many", "", 96, 16)],
)
def test_default_threads(monkeypatch, tmp_path, variable, quota, cpus, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cpus))
    monkeypatch.setattr(threads, "_QUOTA", tmp_path / "cpu.max")
    (tmp_path / "cpu.max").write_text(quota)
    assert threads.default_threads() == expected
