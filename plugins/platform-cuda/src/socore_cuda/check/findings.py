"""The checks on one shape. One model at a time is on the device."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from attrs import evolve, frozen
from numpy.typing import NDArray

from socore.platform import Checkpoint, EngineArgs, Runner
from socore_cuda import cpu
from socore_cuda.check.shapes import Shape
from socore_cuda.check.workloads import Workload
from socore_cuda.device import Device
from socore_cuda.runner import CudaRunner

_BLOCK_SIZE = 16
_SPEED_UP = 3.0
_MASK_COST = 0.03


@frozen
class Finding:
    name: str
    met: bool
    detail: str
    timed: bool = False
    """Speed targets are set for an H100, so missing one is reported but is no failure."""


def examine(shape: Shape, device: Device, folder: Path) -> Iterator[Finding]:
    workload = Workload(shape, _BLOCK_SIZE)
    baseline = _write_and_time(shape, device, folder, workload)
    device.release()
    checkpoint = Checkpoint(shape.name, folder, json.loads((folder / "config.json").read_bytes()))
    tokens = 4 * shape.prompt
    args = EngineArgs(
        dtype=shape.dtype,
        block_size=_BLOCK_SIZE,
        max_model_len=workload.context,
        max_num_seqs=workload.sequences,
        max_num_batched_tokens=tokens,
    )

    with closing(
        CudaRunner(checkpoint, evolve(args, enforce_eager=True), device, max_graph_tokens=1)
    ) as runner:
        eager = workload.scores(runner)
    with closing(CudaRunner(checkpoint, args, device, max_graph_tokens=tokens)) as runner:
        yield _parity("graphs against eager", workload.scores(runner), eager, shape)
        escapes = workload.escapes(runner)
        yield Finding("masks", not escapes, f"{escapes} picks fell outside their masks")
        yield from _timings(shape, runner, workload, baseline)

    # Last, since it needs the most time and main memory.
    room = evolve(args, kv_cache_memory_bytes=workload.blocks * _BLOCK_SIZE * _float32_kv(checkpoint))
    with closing(cpu.make_runner(checkpoint=checkpoint, args=room)) as reference:
        yield _parity("parity with the cpu platform", eager, workload.scores(reference), shape)


def _float32_kv(checkpoint: Checkpoint) -> int:
    config = checkpoint.config
    return int(2 * config["num_hidden_layers"] * config["num_key_value_heads"] * config["head_dim"] * 4)


def _parity(name: str, found: NDArray[np.float64], expected: NDArray[np.float64], shape: Shape) -> Finding:
    error = float(np.abs(found - expected).max())
    detail = f"{len(found)} log-probabilities differ by at most {error:.4f} (allowed: {shape.tolerance})"
    return Finding(name, error <= shape.tolerance, detail)


def _timings(
    shape: Shape, runner: Runner, workload: Workload, baseline: dict[int, float]
) -> Iterator[Finding]:
    for count, theirs in baseline.items():
        ours, _ = workload.step_seconds(runner, count)
        detail = (
            f"{ours * 1e3:.2f} ms a step against {theirs * 1e3:.2f} ms in transformers' generate, "
            f"{theirs / ours:.1f}x (target on an H100: {_SPEED_UP:.0f}x)"
        )
        yield Finding(f"decoding at batch {count}", theirs / ours >= _SPEED_UP, detail, timed=True)
    plain, masked = workload.step_seconds(runner, shape.masked_batch)
    cost = masked / plain - 1
    detail = f"{cost:+.1%} on a step of {plain * 1e3:.2f} ms (target on an H100: under {_MASK_COST:.0%})"
    yield Finding(f"masking at batch {shape.masked_batch}", cost < _MASK_COST, detail, timed=True)


def _write_and_time(shape: Shape, device: Device, folder: Path, workload: Workload) -> dict[int, float]:
    """Save a random model in `folder`, and return the seconds of a step of its `generate` by batch size."""
    torch.manual_seed(0)
    build: Any = transformers.AutoModelForCausalLM.from_config
    with device.target:
        model = build(transformers.LlamaConfig(**shape.config), dtype=getattr(torch, shape.dtype)).eval()
    model.save_pretrained(folder, max_shard_size="4GB")

    def generate(count: int, tokens: int) -> float:
        prompts = device.upload(workload.texts[:count, : shape.prompt].astype(np.int64))
        started = time.perf_counter()
        model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            do_sample=False,
            min_new_tokens=tokens,
            max_new_tokens=tokens,
            pad_token_id=0,
        ).cpu()
        return time.perf_counter() - started

    def step(count: int) -> float:
        """The better of two runs, the first of which warms up, less the time of the prompt."""
        long, short = (min(generate(count, tokens) for _ in range(2)) for tokens in (shape.steps + 1, 1))
        return (long - short) / shape.steps

    return {count: step(count) for count in shape.decode_batches}
