"""The runner: one call into C for the forward pass, and one for the head."""

import weakref
from collections.abc import Sequence
from ctypes import CDLL, memmove

import numpy as np
from numpy.typing import NDArray

from socore.platform import Batch, ConfigError, Draw, EngineArgs, Limits, Pick, load_vision
from socore_native.library import PAGE, Step
from socore_native.memory import Arena
from socore_native.packing import Packer, merged_bytes, padded
from socore_native.sampler import Sampler
from socore_native.toolkit.fusing import fused_updates
from socore_native.toolkit.image_inputs import ImageInputs
from socore_native.toolkit.lora import open_adapters
from socore_native.toolkit.memory import require_host_memory, size_host_cache
from socore_native.toolkit.spec import DecoderSpec
from socore_native.toolkit.splitting import SwitchingRunner
from socore_native.weights import assemble

_TOKENS = 512


class NativeRunner(SwitchingRunner):
    """`forward` hands the step to the pool's workers and returns. The caller joins them in `sample`."""

    def __init__(self, spec: DecoderSpec, args: EngineArgs, kernels: CDLL, threads: int) -> None:
        weight_bytes = 1 if args.quantization == "int8" else 2
        updates = {name: fused_updates(spec, each) for name, each in open_adapters(args.adapters).items()}
        require_host_memory(
            spec.checkpoint,
            bytes_per_parameter=weight_bytes,
            adapter_bytes=merged_bytes(updates, weight_bytes),
        )
        self._kernels, self._vocab_size, self._hidden_size = kernels, spec.vocab_size, spec.hidden_size
        self.vision = load_vision(spec.checkpoint, args)
        self.features = frozenset({"resample", "copies", *["images"] * bool(self.vision)})
        self._pool: int = kernels.pool_new(threads)
        if not self._pool:
            raise ConfigError(f"The native platform could not start {threads} threads.")
        arena = Arena()
        # All that a running step points into. It is let go only once the threads have ended.
        self._held: dict[str, object] = {"arena": arena}
        self._release = weakref.finalize(self, _release, kernels, self._pool, self._held)
        self._release.atexit = False  # a daemon thread may still be in a step

        weights = Packer(kernels, self._pool, arena, weight_bytes).pack(spec, updates)
        self._packed = self._held["models"] = assemble(spec, weights, updates, arena)
        model, head = self._packed[None]
        # The cache's scales are not counted, so that a size holds as many tokens as on other platforms.
        token_bytes = 2 * model.layer_count * model.kv_heads * padded(model.head_size) * np.int16().nbytes
        blocks, model.context = size_host_cache(args, context=spec.context, token_bytes=token_bytes)
        self._block_bytes: int = kernels.cache_bytes(model, args.block_size // PAGE)
        self._cache = model.cache = arena.take(blocks * self._block_bytes)
        model.max_tokens = args.max_num_batched_tokens or max(_TOKENS, args.max_num_seqs)
        for other, _ in self._packed.values():
            other.context, other.cache, other.max_tokens = model.context, model.cache, model.max_tokens
        self._decoder = arena.take(kernels.decoder_bytes(self._pool, model))

        self._width = model.embedding.inputs
        self._sampler = Sampler(kernels, self._pool, arena, head)
        self.use_adapter(None)
        self.limits = Limits(
            blocks=blocks,
            block_size=args.block_size,
            context=model.context,
            sequences=min(args.max_num_seqs, model.max_tokens),
            tokens=model.max_tokens,
            logit_rows=model.max_tokens,
            free_rows=None,
        )

    def use_adapter(self, name: str | None) -> None:
        """The models differ in their weights alone, so they share one decoder's working memory."""
        self._finish()
        model, self._sampler.head = self._packed[name]
        self._kernels.decoder_init(self._decoder, self._pool, model)

    def forward(self, batch: Batch) -> NDArray[np.float32]:
        self._finish()
        self._check(batch)
        for source, target in batch.copies:
            size = self._block_bytes
            memmove(self._cache + target * size, self._cache + source * size, size)
        hidden = np.empty((len(batch.logit_rows), self._width), np.float32)
        pages = self._page_tables(batch.block_tables)
        # Copies, because the caller is free to reuse its arrays while the step runs.
        given = (batch.tokens, batch.positions, batch.slots, batch.query_offsets, pages, batch.logit_rows)
        arrays = [np.array(array, np.int32, order="C") for array in given]
        self._held["step"] = (arrays, hidden)
        addresses = [array.ctypes.data for array in arrays]
        step = Step(
            *addresses,
            len(batch.tokens),
            pages.shape[1],
            len(hidden),
            self._embeddings(batch),
            hidden.ctypes.data,
        )
        self._kernels.decoder_start(self._decoder, step)
        if not len(hidden):
            self._finish()
        return hidden

    def sample(
        self, handle: NDArray[np.float32], masks: NDArray[np.int32] | None, draws: Sequence[Draw]
    ) -> list[Pick]:
        self._finish()
        return self._sampler.sample(handle, masks, draws)

    def close(self) -> None:
        self._release()

    def _finish(self) -> None:
        if not self._release.alive:
            raise RuntimeError("The runner is closed.")
        self._kernels.pool_finish(self._pool)

    def _embeddings(self, batch: Batch) -> int | None:
        """The address of a table that points to the embedding of each patch."""
        if not (images := ImageInputs.of(batch)):
            return None
        vectors = np.ascontiguousarray(images.embeddings, np.float32).reshape(
            len(images.rows), self._hidden_size
        )
        table = np.zeros(len(batch.tokens), np.uintp)
        table[images.rows] = vectors.ctypes.data + np.arange(len(vectors)) * vectors[0].nbytes
        self._held["images"] = (table, vectors)
        return table.ctypes.data

    def _page_tables(self, block_tables: NDArray[np.int32]) -> NDArray[np.int32]:
        pages = self.limits.block_size // PAGE
        tables: NDArray[np.int32] = np.add.outer(block_tables * pages, np.arange(pages, dtype=np.int32))
        return tables.reshape(len(block_tables), -1)

    def _check(self, batch: Batch) -> None:
        """The kernels do not check indices, and one out of range would corrupt memory."""
        limits, count = self.limits, len(batch.tokens)
        if not 0 < count <= limits.tokens or batch.query_offsets[-1] != count:
            raise ValueError(f"A batch has 1 to {limits.tokens} tokens, all in its sequences, not {count}.")
        for name, end in (
            ("tokens", self._vocab_size),
            ("positions", min(limits.context, batch.block_tables.shape[1] * limits.block_size)),
            ("slots", limits.blocks * limits.block_size),
            ("block_tables", limits.blocks),
            ("logit_rows", count),
            ("copies", limits.blocks),
        ):
            if np.asarray(getattr(batch, name)).astype(np.uint32).max(initial=0) >= end:
                raise ValueError(f"The batch's {name} are not all within 0 to {end - 1}.")


def _release(kernels: CDLL, pool: int, held: dict[str, object]) -> None:
    kernels.pool_free(pool)
    held.clear()
