"""The runner: libllama makes the logits, and the core's own sampler picks from them."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import psutil
from numpy.typing import NDArray

from socore.platform import (
    Batch,
    Checkpoint,
    ConfigError,
    Draw,
    EngineArgs,
    Limits,
    Pick,
    Runner,
    Vision,
    allowed_ids,
    pick,
    size_host_cache,
)
from socore_llamacpp.chunk import Chunk, history
from socore_llamacpp.library import Context, Model
from socore_llamacpp.tracks import Tracks

logger = logging.getLogger("socore.llamacpp")

_Logits: TypeAlias = list[NDArray[np.float32]]

_TOKENS = 512
_LOGIT_ROWS = 64
_MAX_TRACKS = 256
"""libllama's limit."""
_RECURRENT_SEQUENCES, _RECURRENT_REWIND = 8, 4
"""Each sequence has a state for every token that it can take back, and one state may be tens of megabytes."""


class LlamaRunner(Runner):
    def __init__(self, checkpoint: Checkpoint, args: EngineArgs, options: Mapping[str, Any]) -> None:
        config = checkpoint.config
        model = Model(Path(config["gguf_file"]), gpu_layers=options["gpu_layers"])
        if not model.is_decoder:
            raise ConfigError(f"{checkpoint.name} is {config['model_type']}, which is not a causal decoder.")
        self._adapters = {name: model.load_adapter(_gguf(path)) for name, path in args.adapters.items()}
        blocks, context = size_host_cache(
            args, context=config["max_position_embeddings"], token_bytes=config["kv_bytes_per_token"]
        )
        idle = min(options["idle_sequences"], _MAX_TRACKS // 2)
        tokens = args.max_num_batched_tokens or _TOKENS
        most = _RECURRENT_SEQUENCES if model.is_recurrent else _MAX_TRACKS - idle - 1
        sequences = min(args.max_num_seqs, tokens, most)
        blocks = min(blocks, (sequences + idle) * -(-context // args.block_size))
        threads, tracks = options["threads"] or _default_threads(), sequences + idle + 1
        self._context = Context(
            model,
            cells=blocks * args.block_size,
            sequences=tracks,
            tokens=max(tokens, tracks),
            threads=threads,
            rewind=_RECURRENT_REWIND * model.is_recurrent,
        )
        self._tracks = Tracks(
            self._context, count=tracks, idle=idle, step=tokens, recurrent=model.is_recurrent
        )
        self._tokens = np.zeros(blocks * args.block_size, np.int32)  # by slot
        if options["mmproj"] and args.max_images:
            self.vision = _projector(model, args, options, threads)
        self.features = frozenset({"resample", "lora", *["images"] * bool(self.vision)})
        self.limits = Limits(
            blocks=blocks,
            block_size=args.block_size,
            context=context,
            sequences=sequences,
            tokens=tokens,
            logit_rows=min(max(_LOGIT_ROWS, sequences), tokens),
            free_rows=None,
            rewind=self._context.rewind if model.is_recurrent else None,
        )
        logger.info("Running %s through libllama on %d threads.", config["model_type"], threads)

    def forward(self, batch: Batch) -> _Logits:
        self._tokens[batch.slots] = batch.tokens
        chunks = list(self._chunks(batch))
        rows: dict[str | None, Iterator[NDArray[np.float32]]] = {}
        for adapter in dict.fromkeys(chunk.adapter for chunk in chunks):  # A context has one at a time.
            self._context.use_adapter(self._adapters[adapter] if adapter else None)
            rows[adapter] = iter(self._tracks.run([chunk for chunk in chunks if chunk.adapter == adapter]))
        self._tracks.drop_idle(len(chunks))
        return [next(rows[chunk.adapter]) for chunk in chunks for _ in chunk.logit_rows]

    def sample(self, handle: _Logits, masks: NDArray[np.int32] | None, draws: Sequence[Draw]) -> list[Pick]:
        picks = []
        for row, (logits, draw) in enumerate(zip(handle, draws, strict=True)):
            ids = None if masks is None or (masks[row] == -1).all() else allowed_ids(masks[row], len(logits))
            picks.append(pick(logits.copy() if ids is None else logits[ids], draw, ids))
        return picks

    def close(self) -> None:
        self._context.close()

    def _chunks(self, batch: Batch) -> Iterator[Chunk]:
        size, offsets, rows = self.limits.block_size, batch.query_offsets.tolist(), batch.logit_rows
        for index, length in enumerate(batch.context_lengths.tolist()):
            first, end = offsets[index : index + 2]
            slots = np.add.outer(batch.block_tables[index] * size, np.arange(size, dtype=np.int32)).ravel()[
                :length
            ]
            own = rows[(first <= rows) & (rows < end)] - first
            adapter = batch.adapters[index] if batch.adapters else None
            images = batch.images[index] if batch.images else ()
            tokens = history(self._tokens[slots], images)
            yield Chunk(tokens, slots, length - (end - first), own.tolist(), adapter, images)


def _projector(model: Model, args: EngineArgs, options: Mapping[str, Any], threads: int) -> Vision:
    if not (path := Path(options["mmproj"]).expanduser()).is_file():
        raise ConfigError(f"The projector {path} is not a file.")
    if not find_spec("PIL"):
        raise ConfigError("A projector needs the core's `images` extra.")
    from socore_llamacpp.projector import Projector

    return Projector(
        path, model, args.mm_processor_kwargs, threads=threads, use_gpu=options["gpu_layers"] != 0
    )


def _gguf(path: str) -> Path:
    if not (file := Path(path).expanduser()).is_file():
        raise ConfigError(f"The adapter {path} is not a file. llama.cpp's convert_lora_to_gguf.py makes one.")
    return file


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) else psutil.cpu_count(logical=False) or 1
