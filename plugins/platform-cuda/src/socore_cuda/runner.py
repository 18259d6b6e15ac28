"""The runner: `forward` queues a whole step without waiting, and `sample` waits once."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from attrs import evolve, frozen
from numpy.typing import NDArray
from torch import Tensor

from socore.platform import (
    Batch,
    Checkpoint,
    ConfigError,
    Draw,
    EngineArgs,
    Limits,
    Pick,
    TensorSampler,
    load_vision,
    parameter_count,
    size_cache,
)
from socore_cuda.cpu.forward import final_states
from socore_cuda.cpu.loader import load_model
from socore_cuda.cpu.model import Attend, kv_size, kv_tensors
from socore_cuda.cpu.recurrent import RecurrentCache, StepRecurrence
from socore_cuda.cpu.toolkit.image_inputs import ImageInputs
from socore_cuda.cpu.toolkit.splitting import SwitchingRunner
from socore_cuda.cpu.toolkit.states import REWIND, Pass, RecurrentStates, StateSizes
from socore_cuda.device import Device
from socore_cuda.launches import apply_bitmask, paged_attention, tile_tokens
from socore_cuda.layout import Layout, StepInputs, graph_buckets

logger = logging.getLogger("socore.cuda")

_STEP_TOKENS = 4096
_LOGIT_ROWS = 256
_FREE_ROWS = 128  # 16-bit products are bound by memory up to about here
_GRAPH_RESERVE = 512 * 2**20
_VISION_RESERVE = 2 * 2**30
_COSTLIEST_DRAW = Draw(
    temperature=1, top_p=0.9, repetition_penalty=1.1, repeated=[0], bias={0: 1}, logprobs=20
)


@frozen
class _Graph:
    layout: Layout
    replay: Callable[[], None]


class CudaRunner(SwitchingRunner):
    @torch.no_grad()
    def __init__(
        self, checkpoint: Checkpoint, args: EngineArgs, device: Device, *, max_graph_tokens: int
    ) -> None:
        self._device, self._dtype, self._block_size = device, _dtype(checkpoint, args), args.block_size
        self._sampler = TensorSampler(device.upload)
        self._graphs: list[_Graph] = []
        self._load(checkpoint, args)
        tokens = args.max_num_batched_tokens or max(_STEP_TOKENS, args.max_num_seqs)
        rows = min(max(_LOGIT_ROWS, args.max_num_seqs), tokens)
        sequences = min(args.max_num_seqs, tokens)
        with fitting("the recurrent state", "Lower --gpu-memory-utilization or --max-num-seqs."):
            sizes = self._allocate_states(args, sequences)
        with fitting("the largest step", "Lower --max-num-batched-tokens or --max-num-seqs."):
            self._warm_up(tokens, rows)

        graphed = self._model.static and not args.enforce_eager
        reserve = _GRAPH_RESERVE * graphed + _VISION_RESERVE * bool(self.vision)
        if sizes and self._recurrent:
            sequences = sizes.sequences
            reserve += self._recurrent.working_bytes(sequences)
        blocks, context = self._size_cache(args, reserve=reserve)
        with fitting("the KV cache", "Lower --gpu-memory-utilization or --kv-cache-memory-bytes."):
            self._caches = self._allocate(blocks)
        self.limits = Limits(
            blocks=blocks,
            block_size=args.block_size,
            context=context,
            sequences=sequences,
            tokens=tokens,
            logit_rows=rows,
            free_rows=_FREE_ROWS,
            rewind=REWIND if sizes else None,
        )
        self._states = RecurrentStates(self.limits, sizes) if sizes else None
        if graphed:
            with fitting("CUDA graphs", "Lower --gpu-memory-utilization, or use --enforce-eager."):
                self._capture(graph_buckets(min(max_graph_tokens, tokens)))
        logger.info(
            "Running on %s in %s, with KV for %d tokens and %d CUDA graphs",
            *(device.name, self._dtype, blocks * args.block_size, len(self._graphs)),
        )

    def use_adapter(self, name: str | None) -> None:
        self._model.adapters.active = name

    @torch.no_grad()
    def forward(self, batch: Batch) -> Tensor:
        bucket = bisect_left(self._graphs, len(batch.tokens), key=lambda graph: graph.layout.tokens)
        if bucket < len(self._graphs) and not ImageInputs.of(batch) and self._model.adapters.active is None:
            graph = self._graphs[bucket]
            packed = self._device.stage(graph.layout.pack(batch))
            self._graph_input[: len(packed)].copy_(packed, non_blocking=True)
            graph.replay()
            hidden = self._graph_output.index_select(0, self._device.upload(batch.logit_rows))
        elif self._states:
            for work in self._states.passes(batch):
                hidden = self._run_eagerly(work.batch, work)
        else:
            hidden = self._run_eagerly(batch, None)
        return self._model.logits(hidden) if len(hidden) else hidden

    @torch.no_grad()
    def sample(self, handle: Tensor, masks: NDArray[np.int32] | None, draws: Sequence[Draw]) -> list[Pick]:
        if masks is not None:
            handle = handle.clone()  # The kernel writes in place, and the caller may sample again.
            apply_bitmask(handle, self._device.upload_alongside(np.ascontiguousarray(masks)))
        return self._sampler(handle, draws)

    def close(self) -> None:
        for name in ("_graphs", "_graph_input", "_graph_output", "_caches", "_recurrent", "_model", "vision"):
            vars(self).pop(name, None)
        self._device.release()

    def _run_eagerly(self, batch: Batch, work: Pass | None) -> Tensor:
        upload, cache = self._device.upload, self._recurrent
        recurrence = StepRecurrence(cache, cache.plan(work), upload) if cache and work else None
        return final_states(self._model, batch, self._prepare, upload, recurrence)

    def _prepare(self, batch: Batch, images: ImageInputs | None) -> tuple[Tensor, Tensor, Attend]:
        layout = Layout.exact(batch, self._tile_tokens)
        inputs = layout.unpack(self._device.upload(layout.pack(batch)))
        if images:
            inputs = evolve(inputs, horizons=self._device.upload(images.horizons))
        return inputs.tokens, inputs.positions, self._attention(inputs)

    def _attention(self, inputs: StepInputs) -> Attend:
        model, block_size, processors = self._model, self._block_size, self._device.processors

        def attend(index: int, qkv: Tensor) -> Tensor:
            cache, layer = self._caches[index], model.layers[index]
            return paged_attention(qkv, cache, inputs, layer, block_size=block_size, processors=processors)

        return attend

    def _load(self, checkpoint: Checkpoint, args: EngineArgs) -> None:
        remedy = "Raise --gpu-memory-utilization, free the GPU, or use a smaller --model."
        needed = parameter_count(checkpoint) * self._dtype.itemsize
        if needed > (spare := self._device.spare_memory(args.gpu_memory_utilization)):
            raise ConfigError(
                f"Out of GPU memory for the weights: they need {needed / 2**30:.1f} GiB, "
                f"and {spare / 2**30:.1f} GiB can be used. {remedy}"
            )
        with fitting("the weights", remedy):
            self._model = load_model(
                checkpoint, device=self._device.target, dtype=self._dtype, adapters=args.adapters
            )
            self.vision = load_vision(checkpoint, args, device=self._device.target, dtype=self._dtype)
        self.features = frozenset({"resample", "images"} if self.vision else {"resample"})
        self._tile_tokens = min(map(tile_tokens, self._model.layers))
        self._device.release()

    def _warm_up(self, tokens: int, rows: int) -> None:
        """Compile the kernels, and leave torch holding the memory that the largest step needs."""
        self._caches = self._allocate(1)
        for batch in (_blank_batch(1, 1), _blank_batch(tokens, rows)):
            logits = self._model.logits(self._run_eagerly(batch, Pass.stateless(batch)))
            masks = np.full((len(batch.logit_rows), -(-self._model.vocab_size // 32)), -1, np.int32)
            self.sample(logits, masks, [_COSTLIEST_DRAW] * len(masks))

    def _allocate_states(self, args: EngineArgs, sequences: int) -> StateSizes | None:
        """Recurrent state takes up to a quarter of the memory that the weights leave."""
        self._recurrent: RecurrentCache | None = None
        if not (layers := self._model.recurrent_layers):
            return None
        budget = self._device.spare_memory(args.gpu_memory_utilization) // 4
        sizes = StateSizes.within(budget, sequences=sequences, **RecurrentCache.entry_bytes(layers))
        self._recurrent = RecurrentCache(layers, sizes, self._device.target)
        return sizes

    def _size_cache(self, args: EngineArgs, *, reserve: int) -> tuple[int, int]:
        model, budget, setting = self._model, args.kv_cache_memory_bytes, "--kv-cache-memory-bytes"
        if budget is None:
            budget = self._device.spare_memory(args.gpu_memory_utilization) - reserve
            setting = "--gpu-memory-utilization"
        token_bytes = kv_size(model.layers) * self._dtype.itemsize
        return size_cache(
            args, context=model.context, token_bytes=token_bytes, budget=budget, setting=setting
        )

    def _allocate(self, blocks: int) -> list[Tensor]:
        zeros = partial(torch.zeros, dtype=self._dtype, device=self._device.target)
        return kv_tensors(self._model.layers, lambda shape: zeros(blocks * self._block_size, *shape))

    def _capture(self, buckets: list[int]) -> None:
        limits, target = self.limits, self._device.target
        layouts = [Layout.bucket(tokens, limits.sequences, self._tile_tokens) for tokens in buckets]
        tables = limits.sequences * -(-limits.context // limits.block_size)
        self._graph_input = torch.zeros(layouts[-1].tables_start + tables, dtype=torch.int32, device=target)
        self._graph_output = torch.zeros(
            buckets[-1], self._model.hidden_size, dtype=self._dtype, device=target
        )
        for layout in reversed(layouts):  # the smaller graphs then reuse the largest one's memory
            blank = self._device.upload(layout.pack(_blank_batch(1, 0)))
            self._graph_input[: len(blank)].copy_(blank)
            step = partial(self._graph_step, layout.unpack(self._graph_input))
            self._graphs.insert(0, _Graph(layout, self._device.capture(step)))

    def _graph_step(self, inputs: StepInputs) -> None:
        hidden = self._model.hidden(inputs.tokens, inputs.positions, self._attention(inputs))
        self._graph_output[: len(inputs.tokens)].copy_(hidden)


def _dtype(checkpoint: Checkpoint, args: EngineArgs) -> torch.dtype:
    if args.quantization:
        raise ConfigError(f"The cuda platform has no --quantization {args.quantization}. Leave it out.")
    if args.dtype == "float32":
        raise ConfigError("The cuda platform takes --dtype bfloat16 or float16, not float32.")
    stored = checkpoint.config.get("dtype") or checkpoint.config.get("torch_dtype")
    return torch.float16 if (stored if args.dtype == "auto" else args.dtype) == "float16" else torch.bfloat16


def _blank_batch(tokens: int, rows: int) -> Batch:
    """One sequence whose tokens all stand at position 0 of block 0, and store nothing."""
    zeros = np.zeros(tokens, np.int32)
    return Batch(
        tokens=zeros,
        positions=zeros,
        slots=zeros - 1,
        query_offsets=np.array([0, tokens], np.int32),
        context_lengths=np.ones(1, np.int32),
        block_tables=np.zeros((1, 1), np.int32),
        logit_rows=np.arange(rows, dtype=np.int32),
    )


@contextmanager
def fitting(what: str, remedy: str) -> Iterator[None]:
    """Turn running out of GPU memory into an error that says what to change."""
    try:
        yield
    except RuntimeError as error:
        # Only torch's allocator raises OutOfMemoryError: the driver and cuBLAS say so in words.
        said = any(words in str(error) for words in ("out of memory", "ALLOC_FAILED"))
        if not (said or isinstance(error, torch.OutOfMemoryError)):
            raise
        raise ConfigError(f"Out of GPU memory for {what}. {remedy}") from error
