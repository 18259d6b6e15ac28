"""The cuda runner on CPU tensors, with its kernels interpreted."""

import logging
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pytest
import torch
from attrs import evolve

from socore.platform import ConfigError, Draw, EngineArgs
from socore.testing import Chunk, PlatformConformance, make_batch
from socore_cpu.testing.tiny_models import TinyModel
from socore_cuda import runner as runner_module
from socore_cuda.check import __main__ as check
from socore_cuda.device import Rehearsal
from socore_cuda.layout import Layout, graph_buckets
from socore_cuda.runner import CudaRunner
from tests.rehearsed import Rehearsed

pytestmark = pytest.mark.slow

ARGS = EngineArgs(dtype="float16", max_num_seqs=4, max_num_batched_tokens=32, kv_cache_memory_bytes=2**20)


class TestCuda(PlatformConformance):
    settings: ClassVar = {"dtype": "float16"}
    options: ClassVar = {"max_graph_tokens": 20}  # the kit's steps fall on both sides of it

    @pytest.fixture
    def plugin(self):
        return Rehearsed()


class Recording(Rehearsal):
    """Notes which graphs are replayed."""

    def __init__(self):
        super().__init__()
        self.replayed = []

    def capture(self, step):
        def replay():
            self.replayed.append(len(step.args[0].tokens))
            step()

        return replay


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return TinyModel(tmp_path_factory.mktemp("llama"), "llama", num_hidden_layers=1).checkpoint


@pytest.mark.parametrize(("eager", "replayed"), [(False, [1, 8, 16]), (True, [])])
def test_a_step_replays_the_smallest_graph_that_holds_it(checkpoint, eager, replayed):
    device = Recording()
    runner = CudaRunner(checkpoint, evolve(ARGS, enforce_eager=eager), device, max_graph_tokens=16)
    for counts in ([1], [1, 4, 2], [16], [16, 1]):
        runner.forward(make_batch([Chunk([5] * count, [block]) for block, count in enumerate(counts)], 16))
    assert device.replayed == replayed


def test_padding_writes_no_slot(checkpoint):
    runner = CudaRunner(checkpoint, ARGS, Rehearsal(), max_graph_tokens=16)
    runner.forward(make_batch([Chunk([5] * 9, [3])], 16))
    assert runner._caches[0].flatten(1).any(1).nonzero().flatten().tolist() == list(range(48, 57))


def test_a_step_reads_the_device_once(checkpoint):
    runner = CudaRunner(checkpoint, ARGS, Rehearsal(), max_graph_tokens=16)
    reads = []

    class Reads(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in {
                "item",
                "tolist",
                "numpy",
                "nonzero",
                "__bool__",
                "__int__",
                "__index__",
            }:
                reads.append(function.__name__)
            return function(*args, **kwargs or {})

    draw = Draw(
        temperature=1, top_p=0.5, top_k=9, repetition_penalty=2, repeated=[1], bias={3: 1}, logprobs=2
    )
    with Reads():
        handle = runner.forward(make_batch([Chunk([5] * 3, [0], rows=2)], 16))
        assert reads == []
        runner.sample(handle, np.full((2, 7), 5, np.int32), [draw, Draw()])
    assert reads == ["numpy"]


@pytest.mark.parametrize("most", [1, 5, 16, 100, 512])
def test_buckets_reach_the_limit_with_little_padding(most):
    buckets = graph_buckets(most)
    assert (buckets[0], buckets[-1]) == (1, most)
    assert all(low < high <= (2 if low < 16 else 1.5) * low for low, high in pairwise(buckets))


def test_tiles_cover_any_batch_that_fits_a_bucket():
    random = np.random.default_rng(0)
    for _ in range(200):
        counts = random.integers(1, random.choice([2, 6, 40]), random.integers(1, 7))
        batch = make_batch([Chunk([1] * count, [9, 8, 7]) for count in counts], 16)
        bucket = next(size for size in graph_buckets(256) if size >= counts.sum())
        layout = Layout.bucket(bucket, len(counts), tile_tokens=int(random.choice([1, 9, 16])))
        inputs = layout.unpack(torch.from_numpy(layout.pack(batch)))
        tables = [table for _, count, table in inputs.tiles.tolist() for _ in range(count)]
        covered = [first + at for first, count, _ in inputs.tiles.tolist() for at in range(count)]
        assert covered == list(range(bucket))
        assert (
            tables[: counts.sum()]
            == (np.arange(len(counts)) * batch.block_tables.shape[1]).repeat(counts).tolist()
        )
        assert inputs.slots.tolist() == batch.slots.tolist() + [-1] * (bucket - counts.sum())


def test_the_cache_takes_the_share_of_memory_that_is_allowed(checkpoint, caplog):
    args = evolve(
        ARGS, kv_cache_memory_bytes=None, gpu_memory_utilization=0.5, enforce_eager=True, dtype="half"
    )
    with caplog.at_level(logging.INFO):
        runner = CudaRunner(checkpoint, args, Rehearsal(2**22), max_graph_tokens=1)
    assert sum(cache.nbytes for cache in runner._caches) == 2**21
    assert "KV for 8192 tokens" in caplog.text


@pytest.mark.parametrize(
    ("memory", "settings", "message"),
    [
        (2**10, {}, "for the weights.*--gpu-memory-utilization"),
        (2**22, {"kv_cache_memory_bytes": None}, "Raise --gpu-memory-utilization or lower --max-model-len"),
        (2**30, {"dtype": "float32"}, "--dtype bfloat16 or float16"),
        (2**30, {"quantization": "int8"}, "no --quantization int8"),
    ],
)
def test_a_start_that_cannot_work_names_the_setting(checkpoint, memory, settings, message):
    with pytest.raises(ConfigError, match=message):
        CudaRunner(checkpoint, evolve(ARGS, **settings), Rehearsal(memory), max_graph_tokens=1)


@pytest.mark.parametrize(
    ("method", "setting"), [("upload_alongside", "--max-num-batched-tokens"), ("capture", "--enforce-eager")]
)
def test_running_out_of_memory_names_the_setting(checkpoint, method, setting):
    def exhausted(_):
        raise torch.OutOfMemoryError

    device = Rehearsal()
    setattr(device, method, exhausted)
    with pytest.raises(ConfigError, match=f"Out of GPU memory.*{setting}"):
        CudaRunner(checkpoint, ARGS, device, max_graph_tokens=1)


def test_the_gpu_checks_rehearse_without_printing_a_timing(capsys):
    assert check.main(["--rehearse"]) == 0
    printed = capsys.readouterr().out
    assert [line.split()[0] for line in printed.splitlines()[1:]] == ["ok", "ok", "ran", "ran", "ran", "ok"]
    assert " ms" not in printed


def test_the_gpu_checks_catch_broken_kernels(capsys, monkeypatch):
    monkeypatch.setattr(runner_module, "apply_bitmask", lambda logits, masks: None)
    monkeypatch.setattr(runner_module, "paged_attention", lambda qkv, *_, **__: qkv[:, :2].flatten(1))
    assert check.main(["--rehearse"]) == 1
    printed = capsys.readouterr().out
    assert "FAILED  masks" in printed
    assert "FAILED  parity with the cpu platform" in printed
