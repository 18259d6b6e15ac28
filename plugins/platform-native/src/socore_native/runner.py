"""The runner: one call into C for the forward pass, and one for the head."""

import weakref
from collections.abc import Mapping, Sequence
from ctypes import CDLL, memmove

import numpy as np
from numpy.typing import ArrayLike, NDArray

from socore.platform import Batch, ConfigError, Draw, EngineArgs, Limits, Pick, load_vision
from socore_native.library import PAGE, Model, Step
from socore_native.memory import Arena
from socore_native.packed_file import PackedFile
from socore_native.packing import Packer, merged_bytes, padded
from socore_native.sampler import Sampler
from socore_native.toolkit.families import family_of
from socore_native.toolkit.fusing import fused_updates
from socore_native.toolkit.image_inputs import ImageInputs
from socore_native.toolkit.lora import open_adapters
from socore_native.toolkit.memory import require_host_memory, size_host_cache, size_host_states
from socore_native.toolkit.spec import DecoderSpec
from socore_native.toolkit.splitting import SwitchingRunner
from socore_native.toolkit.states import REWIND, Pass, RecurrentStates
from socore_native.weights import assemble

_TOKENS = 512
_STEP_ARRAYS = ("tokens", "positions", "slots", "query_offsets", "logit_rows")


class NativeRunner(SwitchingRunner):
    """`forward` hands the step to the pool's workers and returns. The caller joins them in `sample`."""

    def __init__(
        self, spec: DecoderSpec, args: EngineArgs, kernels: CDLL, threads: int, *, keep_packed: bool = False
    ) -> None:
        weight_bytes = 1 if args.quantization == "int8" else 2
        updates = {name: fused_updates(spec, each) for name, each in open_adapters(args.adapters).items()}
        require_host_memory(
            spec.checkpoint,
            bytes_per_parameter=weight_bytes,
            adapter_bytes=merged_bytes(updates, weight_bytes),
        )
        self._kernels, self._vocab_size, self._hidden_size = kernels, spec.vocab_size, spec.hidden_size
        takes_images = family_of(spec.checkpoint.config).takes_images  # If not, torch is never imported.
        self.vision = load_vision(spec.checkpoint, args) if takes_images else None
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
        if keep_packed and not updates:
            weights = PackedFile(spec.checkpoint, args, kernels, arena).read_or_write(weights)
        self._packed = self._held["models"] = assemble(spec, weights, updates, arena)
        models = [model for model, _ in self._packed.values()]
        for model in models:
            kernels.model_arrange(model)
        self.limits, self._states = _allocate_caches(spec, args, models, arena)
        model, head = self._packed[None]
        self._cache, self._block_bytes = model.cache, model.page_bytes * args.block_size // PAGE
        self._decoder = arena.take(kernels.decoder_bytes(self._pool, model))
        self._width = model.embedding.inputs
        self._sampler = Sampler(kernels, self._pool, arena, head)
        self.use_adapter(None)

    def use_adapter(self, name: str | None) -> None:
        """The models differ in their weights alone, so they share one decoder's working memory."""
        self._finish()
        model, self._sampler.head = self._packed[name]
        self._kernels.decoder_init(self._decoder, self._pool, model)

    def forward(self, batch: Batch) -> NDArray[np.float32]:
        self._finish()
        self._check(batch)
        hidden = np.empty((len(batch.logit_rows), self._width), np.float32)
        if self._states:
            for each in self._states.passes(batch):
                self._finish()
                self._start(each.batch, hidden, _recurrence(each))
        else:
            self._start(batch, hidden, {})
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

    def _start(self, batch: Batch, hidden: NDArray[np.float32], recurrence: Mapping[str, ArrayLike]) -> None:
        for source, target in batch.copies:
            size = self._block_bytes
            memmove(self._cache + target * size, self._cache + source * size, size)
        pages = self._page_tables(batch.block_tables)
        given = {name: getattr(batch, name) for name in _STEP_ARRAYS} | {"page_tables": pages, **recurrence}
        # Copies, because the caller is free to reuse its arrays while the step runs.
        arrays = {name: np.array(array, np.int32, order="C") for name, array in given.items()}
        self._held["step"] = (arrays, hidden)
        step = Step(
            **{name: array.ctypes.data for name, array in arrays.items()},
            token_count=len(batch.tokens),
            table_width=pages.shape[1],
            logit_count=len(batch.logit_rows),
            sequence_count=len(pages),
            embeddings=self._embeddings(batch),
            hidden=hidden.ctypes.data,
        )
        self._kernels.decoder_start(self._decoder, step)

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


def _allocate_caches(
    spec: DecoderSpec, args: EngineArgs, models: Sequence[Model], arena: Arena
) -> tuple[Limits, RecurrentStates | None]:
    """The models share the KV cache, and any recurrent states."""
    model, sizes, states, journal = models[0], None, None, None
    tokens = args.max_num_batched_tokens or max(_TOKENS, args.max_num_seqs)
    sequences = min(args.max_num_seqs, tokens)
    # The cache's scales are not counted, so that a size holds as many tokens as on other platforms.
    numbers = sum(
        2 * each.kv_heads * padded(each.head_size) for each in spec.layers if each.kv_source is None
    )
    blocks, context = size_host_cache(args, context=spec.context, token_bytes=numbers * np.int16().nbytes)
    cache = arena.take(blocks * model.page_bytes * args.block_size // PAGE)
    if model.journal_size:
        state_bytes, row_bytes = (
            size * np.float32().nbytes for size in (model.state_size, model.journal_size)
        )
        sizes = size_host_states(sequences=sequences, state_bytes=state_bytes, row_bytes=row_bytes)
        states, journal = arena.take(sizes.states * state_bytes), arena.take(sizes.rows * row_bytes)
    for each in models:
        each.context, each.max_tokens = context, tokens
        each.cache, each.states, each.journal = cache, states, journal
    limits = Limits(
        blocks=blocks,
        block_size=args.block_size,
        context=context,
        sequences=sizes.sequences if sizes else sequences,
        tokens=tokens,
        logit_rows=tokens,
        free_rows=None,
        rewind=REWIND if sizes else None,
    )
    return limits, RecurrentStates(limits, sizes) if sizes else None


def _recurrence(one: Pass) -> dict[str, ArrayLike]:
    """The arrays of a `Step` for recurrent layers."""
    runs: list[tuple[int, ...]] = []
    replays: list[int] = []
    for run in one.runs:
        runs.append((run.source, run.target, run.save_after, len(replays), len(run.replay)))
        replays += run.replay
    return {"runs": runs, "replays": replays, "journal_rows": one.journal}


def _release(kernels: CDLL, pool: int, held: dict[str, object]) -> None:
    kernels.pool_free(pool)
    held.clear()
