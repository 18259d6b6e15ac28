"""The runner: every step is padded to shapes that were compiled at start-up."""

import logging
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
import torch_xla
import torch_xla.backends
from numpy.typing import NDArray
from torch import Tensor
from torch_xla import runtime
from torch_xla.core import xla_model

from socore.platform import (
    Batch,
    Checkpoint,
    ConfigError,
    Draw,
    EngineArgs,
    Limits,
    Pick,
    Runner,
    TensorSampler,
    size_cache,
    size_host_cache,
)
from socore_tpu.attention import PagedCache, StepAttention
from socore_tpu.cpu.decoder import Decoder, Tail
from socore_tpu.cpu.forward import from_first_logit_rows
from socore_tpu.cpu.loader import load_model
from socore_tpu.cpu.recurrent import RecurrentCache
from socore_tpu.cpu.toolkit.memory import size_host_states
from socore_tpu.cpu.toolkit.states import REWIND, Pass, RecurrentStates, StateSizes
from socore_tpu.device import check_tree, compilations, launch, upload
from socore_tpu.masks import apply_masks, masking_fault
from socore_tpu.recurrent import PaddedStates
from socore_tpu.shapes import Shapes, Sweep, make_sweeps, padded

logger = logging.getLogger("socore.tpu")

_STEP_TOKENS = 512
_LOGIT_ROWS = 64


class XlaRunner(Runner):
    features = frozenset({"resample"})

    @torch.no_grad()
    @check_tree(warm=False)
    def __init__(self, checkpoint: Checkpoint, args: EngineArgs, options: Mapping[str, Any]) -> None:
        self._on_tpu = runtime.device_type() == "TPU"
        self._dtype = self._choose_dtype(args)
        try:
            self._model = load_model(checkpoint, device=torch_xla.device(), dtype=self._dtype)
            launch()
            self._shares_kv = (
                isinstance(self._model, Decoder) and self._model.layers[-1].kv_source is not None
            )
            # Float32 operands are otherwise rounded to bfloat16, and recurrent states are always float32.
            if self._on_tpu and (self._dtype == torch.float32 or self._model.recurrent_layers):
                torch_xla.backends.set_mat_mul_precision("highest")
            tokens = args.max_num_batched_tokens or max(_STEP_TOKENS, args.max_num_seqs)
            sizes = self._size_states(args, min(args.max_num_seqs, tokens))
            self._recurrent = PaddedStates(self._model, sizes) if sizes else None
            self.limits = self._choose_limits(args, tokens, sizes)
            self._states = RecurrentStates(self.limits, sizes) if sizes else None
            self._cache = PagedCache(self._model.layers, self.limits.blocks, args.block_size, self._dtype)
            self._shapes = Shapes(self.limits, options)
            self._sampler = TensorSampler(upload, static=True)
            self.applies_masks = self._may_mask(options)
            self._warm_up()
        except (RuntimeError, ValueError) as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise ConfigError(
                "Too little device memory. Lower --gpu-memory-utilization, --max-num-batched-tokens or "
                "--max-model-len, or use a smaller --model."
            ) from error

    @torch.no_grad()
    @check_tree(warm=True)
    def forward(self, batch: Batch) -> Tensor | None:
        if self._states:
            for work in self._states.passes(batch):
                hidden, rows = self._hidden(work.batch, work)
        else:
            hidden, rows = self._hidden(batch, None)
        if not len(rows):
            return None
        return self._logits(hidden, padded(rows, self._shapes.logit_rows.fit(len(rows))))

    @torch.no_grad()
    @check_tree(warm=True)
    def sample(self, handle: Tensor, masks: NDArray[np.int32] | None, draws: Sequence[Draw]) -> list[Pick]:
        if masks is not None and not self.applies_masks:
            raise ValueError("This runner does not support structured output, but it was given masks.")
        return self._draw(handle, masks, draws)

    def close(self) -> None:
        xla_model.wait_device_ops()
        self._cache.stores.clear()
        self._recurrent = None

    def _hidden(self, batch: Batch, work: Pass | None) -> tuple[Tensor, NDArray[np.int32]]:
        """Run the layers. Returns padded hidden states, and where the batch's logit rows are among them."""
        size, attention = self._attention(batch)
        rows, extras = batch.logit_rows, dict[str, Any]()
        if self._recurrent and work:
            sequences = self._shapes.sequences.fit(len(work.runs))
            extras["recurrence"] = self._recurrent.step(work, size, sequences)
        if self._shares_kv:
            kept, shortened = from_first_logit_rows(batch)
            tail_size, tail_attention = self._attention(shortened) if len(kept) else (0, attention)
            rows, extras["tail"] = shortened.logit_rows, Tail(upload(padded(kept, tail_size)), tail_attention)
        tokens, positions = (upload(padded(each, size)) for each in (batch.tokens, batch.positions))
        hidden = self._model.hidden(tokens, positions, attention, **extras)
        launch()
        return hidden, rows

    def _attention(self, batch: Batch) -> tuple[int, StepAttention]:
        """The batch's bucket of tokens, and its attention."""
        shape = self._shapes.fit(batch)
        slots = padded(batch.slots, shape.tokens, self._cache.spare_slot)
        return shape.tokens, StepAttention(self._cache, slots, make_sweeps(batch, shape))

    def _logits(self, hidden: Tensor, rows: NDArray[np.int32]) -> Tensor:
        logits = self._model.logits(hidden.index_select(0, upload(rows)))
        launch()
        return logits

    def _draw(self, logits: Tensor, masks: NDArray[np.int32] | None, draws: Sequence[Draw]) -> list[Pick]:
        results = self._sampler.launch(apply_masks(logits, masks) if self.applies_masks else logits, draws)
        launch()
        return self._sampler.read(results.cpu().numpy(), draws)

    def _choose_dtype(self, args: EngineArgs) -> torch.dtype:
        if args.quantization:
            raise ConfigError(f"The tpu platform has no --quantization {args.quantization}.")
        if args.dtype == "float16":
            raise ConfigError("TPUs have no float16. Use --dtype bfloat16 or float32.")
        if args.dtype == "bfloat16" or (args.dtype == "auto" and self._on_tpu):
            return torch.bfloat16
        return torch.float32

    def _size_states(self, args: EngineArgs, sequences: int) -> StateSizes | None:
        """Recurrent state takes up to a quarter of the memory that the weights leave."""
        if not (layers := self._model.recurrent_layers):
            return None
        entries = RecurrentCache.entry_bytes(layers)
        if self._on_tpu:
            return StateSizes.within(_spare_memory(args) // 4, sequences=sequences, **entries)
        return size_host_states(sequences=sequences, **entries)

    def _choose_limits(self, args: EngineArgs, tokens: int, states: StateSizes | None) -> Limits:
        sequences = states.sequences if states else min(args.max_num_seqs, tokens)
        sizes = {
            "context": self._model.context,
            "token_bytes": PagedCache.token_bytes(self._model.layers, self._dtype),
        }
        if not self._on_tpu:
            blocks, context = size_host_cache(args, **sizes)
        elif args.kv_cache_memory_bytes:
            blocks, context = size_cache(
                args, budget=args.kv_cache_memory_bytes, setting="--kv-cache-memory-bytes", **sizes
            )
        else:
            reserve = self._recurrent.cache.working_bytes(sequences) if self._recurrent else 0
            budget = _spare_memory(args) - reserve
            blocks, context = size_cache(args, budget=budget, setting="--gpu-memory-utilization", **sizes)
        return Limits(
            blocks=blocks,
            block_size=args.block_size,
            context=context,
            sequences=sequences,
            tokens=tokens,
            logit_rows=min(max(_LOGIT_ROWS, args.max_num_seqs), tokens),
            rewind=REWIND if states else None,
        )

    def _may_mask(self, options: Mapping[str, Any]) -> bool:
        if not options["structured_output"]:
            logger.warning("Structured output is off on the tpu platform, by its structured_output option.")
            return False
        for rows in self._shapes.logit_rows.sizes:
            if fault := masking_fault(rows, self._model.vocab_size):
                logger.warning(
                    "Structured output is off: the device failed its check of masking (%s).", fault
                )
                return False
        return True

    def _warm_up(self) -> None:
        """Compile every program that a step can need."""
        logger.info("Compiling for XLA's %s device. This can take minutes.", runtime.device_type())
        before = compilations()
        for tokens in self._shapes.tokens.sizes:
            self._warm_up_layers(tokens)
        for rows in self._shapes.logit_rows.sizes:
            for draw in (Draw(), Draw(temperature=1)):
                self._draw(upload(np.zeros((rows, self._model.vocab_size), np.float32)), None, [draw])
        logger.info("Compiled %d programs.", compilations() - before)

    def _warm_up_layers(self, tokens: int) -> None:
        counts = self._shapes.sequences.up_to(tokens) if self._recurrent else [1]
        tails = [0, *self._shapes.tokens.up_to(tokens)] if self._shares_kv else [tokens]
        for sequences, tail in product(counts, tails):
            batch = self._blank_batch(tokens, min(sequences, tokens), tail)
            hidden, _ = self._hidden(batch, Pass.stateless(batch))
        for rows in self._shapes.logit_rows.up_to(tokens):
            self._logits(hidden, np.zeros(rows, np.int32))
        slots = np.full(tokens, self._cache.spare_slot, np.int32)
        kinds = {layer: index for index, layer in enumerate(self._model.layers)}
        for shape in self._shapes.with_tokens(tokens):
            attention = StepAttention(self._cache, slots, [Sweep.blank(shape)])
            for layer, index in kinds.items():
                queries = torch.zeros(tokens, layer.heads * layer.head_size, dtype=self._dtype)
                attention.sweep(index, queries.to(torch_xla.device()))

    def _blank_batch(self, tokens: int, sequences: int, rows: int) -> Batch:
        """Its tokens all stand at position 0 of block 0, and write to the spare slot."""
        zeros = np.zeros(tokens, np.int32)
        return Batch(
            tokens=zeros,
            positions=zeros,
            slots=zeros + self._cache.spare_slot,
            query_offsets=np.array([*range(sequences), tokens], np.int32),
            context_lengths=np.ones(sequences, np.int32),
            block_tables=np.zeros((sequences, 1), np.int32),
            logit_rows=np.arange(tokens - rows, tokens, dtype=np.int32),
        )


def _spare_memory(args: EngineArgs) -> int:
    xla_model.wait_device_ops()
    memory = xla_model.get_memory_info(torch_xla.device())
    return int(memory["bytes_limit"] * args.gpu_memory_utilization - memory["bytes_used"])
