"""The runner: libllama makes the logits, and the core's own sampler picks from them."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
from numpy.typing import NDArray

from socore.platform import Batch, Checkpoint, ConfigError, Draw, EngineArgs, Limits, Pick, Runner
from socore_llamacpp.chunk import Chunk, history
from socore_llamacpp.kv_cache import size_kv_cache
from socore_llamacpp.library import Context, Model
from socore_llamacpp.toolkit.sampling import allowed_ids, pick
from socore_llamacpp.tracks import Logits, Tracks

if TYPE_CHECKING:
    from socore_llamacpp.projector import Projector

logger = logging.getLogger("socore.llamacpp")

_TOKENS = 512
_LOGIT_ROWS = 64
_MAX_TRACKS = 256
"""libllama's limit."""
_RECURRENT_SEQUENCES, _RECURRENT_REWIND = 8, 4
"""Each sequence has a state for every token that it can take back, and one state may be tens of megabytes."""
_CACHE_PER_SEQUENCE = ("deepseek4", "deepseek41")
"""libllama gives each sequence of these architectures a cache of the whole size."""
_NO_SHARED_PREFIX = (*_CACHE_PER_SEQUENCE, "glm5-next", "kimi-k31", "qwen4exp")
"""libllama aborts the process when it is asked to share a part of such a sequence."""


class LlamaRunner(Runner):
    def __init__(self, checkpoint: Checkpoint, args: EngineArgs, options: Mapping[str, Any]) -> None:
        config = checkpoint.config
        architecture, (context, overrides) = config["model_type"], _rope_context(config, args)
        model = Model(Path(config["gguf_file"]), gpu_layers=options["gpu_layers"], overrides=overrides)
        if not model.is_decoder:
            raise ConfigError(f"{checkpoint.name} is {architecture}, which is not a causal decoder.")
        self._adapters = {name: model.load_adapter(_gguf(path)) for name, path in args.adapters.items()}
        threads = options["threads"] or _default_threads()
        projector = (
            _projector(model, args, options, threads) if options["mmproj"] and args.max_images else None
        )
        idle = min(options["idle_sequences"], _MAX_TRACKS // 2)
        tokens = args.max_num_batched_tokens or _TOKENS
        most = _RECURRENT_SEQUENCES if model.is_recurrent else _MAX_TRACKS - idle - 1
        sequences = min(args.max_num_seqs, tokens, most)
        tracks = sequences + idle + 1
        caches = tracks if architecture in _CACHE_PER_SEQUENCE else 1
        blocks, context = size_kv_cache(
            args,
            context=context,
            token_bytes=caches * config["kv_bytes_per_token"],
            gpu_share=model.gpu_share(options["gpu_layers"]),
        )
        blocks = min(blocks, (sequences + idle) * -(-context // args.block_size))
        self._context = Context(
            model,
            cells=blocks * args.block_size,
            sequences=tracks,
            tokens=tokens,
            threads=threads,
            # A state that goes back by itself might find its sliding window gone.
            rewind=_RECURRENT_REWIND if model.is_recurrent and not model.window else 0,
            bidirectional=bool(projector and projector.is_bidirectional),
        )
        self._tracks = Tracks(
            self._context,
            count=tracks,
            idle=idle,
            step=tokens,
            recurrent=model.is_recurrent,
            shares=architecture not in _NO_SHARED_PREFIX,
        )
        self._tokens = np.zeros(blocks * args.block_size, np.int32)  # by slot
        self.vision = projector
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
        logger.info("Running %s through libllama on %d threads.", architecture, threads)

    def forward(self, batch: Batch) -> Logits:
        self._tokens[batch.slots] = batch.tokens
        chunks = list(self._chunks(batch))
        rows: dict[str | None, Iterator[NDArray[np.float32]]] = {}
        for adapter in dict.fromkeys(chunk.adapter for chunk in chunks):  # A context has one at a time.
            self._context.use_adapter(self._adapters[adapter] if adapter else None)
            rows[adapter] = iter(self._tracks.run([chunk for chunk in chunks if chunk.adapter == adapter]))
        self._tracks.drop_idle(len(chunks))
        return [next(rows[chunk.adapter]) for chunk in chunks for _ in chunk.logit_rows]

    def sample(self, handle: Logits, masks: NDArray[np.int32] | None, draws: Sequence[Draw]) -> list[Pick]:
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


def _rope_context(config: Mapping[str, Any], args: EngineArgs) -> tuple[int, dict[str, int]]:
    """Return the model's context, and the overrides that make libllama take the RoPE factors for it.

    LongRoPE has one set of factors up to the original context and another beyond it. libllama chooses by the
    size of its cache, which here holds many sequences.
    """
    original = config.get("longrope_original_context")
    if not original or (args.max_model_len or 0) > original:
        return config["max_position_embeddings"], {}
    if not args.max_model_len:
        logger.info("The context is LongRoPE's original %d. A longer --max-model-len extends it.", original)
    return original, {f"{config['model_type']}.rope.scaling.original_context_length": 2**31 - 1}


def _projector(model: Model, args: EngineArgs, options: Mapping[str, Any], threads: int) -> "Projector":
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
