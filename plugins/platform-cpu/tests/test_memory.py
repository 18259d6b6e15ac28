"""Fitting the context and the KV cache into memory."""

import resource

import psutil
import pytest

from socore.platform import ConfigError, EngineArgs, require_host_memory, size_host_cache
from socore_cpu.testing.tiny_models import TinyModel
from socore_cpu.toolkit import memory

MIB = 2**20


def sized(monkeypatch, free, context, **settings):
    """With 1 MiB for each block of 16 tokens."""
    monkeypatch.setattr(memory, "_free_memory", lambda: free * MIB)
    return size_host_cache(EngineArgs(**settings), context=context, token_bytes=MIB // 16)


def test_the_default_cache_holds_a_whole_context(monkeypatch):
    assert sized(monkeypatch, 8000, 1024) == (memory._HOST_CACHE // MIB, 1024)
    assert sized(monkeypatch, 8000, 32000) == (2000, 32000)
    assert sized(monkeypatch, 8000, 32000, max_model_len=16001) == (1001, 16001)


def test_a_context_that_was_not_asked_for_is_cut_with_a_warning(monkeypatch, caplog):
    assert sized(monkeypatch, 200, 32000) == (100, 1600)
    assert "cut to that from 32000" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"max_model_len": 2000},
            "holds 1600 tokens.*needs 2000.*--kv-cache-memory-bytes or lower --max-model-len",
        ),
        (
            {"kv_cache_memory_bytes": 300 * MIB},
            "--kv-cache-memory-bytes asks for 300 MiB, and 200 MiB is free",
        ),
        ({"kv_cache_memory_bytes": 10}, "holds 0 tokens"),
        ({"max_model_len": 5000}, "--max-model-len 5000 is above the model's context of 4096"),
    ],
)
def test_what_does_not_fit_names_the_setting(monkeypatch, settings, message):
    with pytest.raises(ConfigError, match=message):
        sized(monkeypatch, 200, 4096, **settings)


@pytest.mark.parametrize(
    ("file", "usage", "unlimited"),
    [("memory.max", "anon", "max"), ("memory/memory.limit_in_bytes", "total_rss", 2**63 - 4096)],
)
def test_weights_beyond_a_containers_limit_are_refused_unread(monkeypatch, tmp_path, file, usage, unlimited):
    checkpoint = TinyModel(tmp_path, "llama").checkpoint
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    limit = tmp_path / file
    limit.parent.mkdir(exist_ok=True)
    limit.with_name("memory.stat").write_text(f"{usage} 900000\nfile 5\n")
    limit.write_text(f"{unlimited}\n")
    require_host_memory(checkpoint, bytes_per_parameter=2)
    limit.write_text("1000000\n")
    with pytest.raises(ConfigError, match=r"Too little memory.*--quantization int8"):
        require_host_memory(checkpoint, bytes_per_parameter=2)


def test_the_cache_keeps_within_a_limit_on_the_address_space(monkeypatch):
    limit = psutil.Process().memory_info().vms + 200 * MIB
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))
    blocks, _ = size_host_cache(EngineArgs(), context=16, token_bytes=MIB // 16)
    assert 50 < blocks < 150
