"""The runner of the cpu platform."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from socore.platform import Batch, Checkpoint, Draw, EngineArgs, Limits, Pick, load_vision

from .attention import PagedCache, StepAttention
from .forward import final_states
from .loader import load_model
from .model import Attend
from .packing import Packer
from .recurrent import RecurrentCache, StepRecurrence
from .toolkit.image_inputs import ImageInputs
from .toolkit.memory import require_host_memory, size_host_cache, size_host_states
from .toolkit.sampling import allowed_ids, pick
from .toolkit.splitting import SwitchingRunner
from .toolkit.states import REWIND, RecurrentStates
from .toolkit.weights import WeightFiles

_STEP_TOKENS = 512
_LOGIT_ROWS = 128
_FEW_ALLOWED = 1 / 32  # of the vocabulary: reading their rows of the head beats the packed product


class CpuRunner(SwitchingRunner):
    def __init__(self, checkpoint: Checkpoint, args: EngineArgs) -> None:
        packer = Packer(args)
        require_host_memory(
            checkpoint,
            bytes_per_parameter=packer.bytes_per_parameter,
            other_bytes=_unquantized_bytes(checkpoint) if packer.bytes_per_parameter == 1 else 0,
        )
        self._model = model = load_model(checkpoint, linear=packer, adapters=args.adapters)
        self.vision = load_vision(checkpoint, args)
        self.features = frozenset({"resample", "copies", *["images"] * bool(self.vision)})
        tokens = args.max_num_batched_tokens or max(_STEP_TOKENS, args.max_num_seqs)
        sequences, sizes = min(args.max_num_seqs, tokens), None
        if layers := model.recurrent_layers:
            sizes = size_host_states(sequences=sequences, **RecurrentCache.entry_bytes(layers))
        token_bytes = PagedCache.token_bytes(model.layers)
        blocks, context = size_host_cache(args, context=model.context, token_bytes=token_bytes)
        self._cache = PagedCache(model.layers, blocks, args.block_size)
        self.limits = Limits(
            blocks=blocks,
            block_size=args.block_size,
            context=context,
            sequences=sizes.sequences if sizes else sequences,
            tokens=tokens,
            logit_rows=min(max(_LOGIT_ROWS, args.max_num_seqs), tokens),
            free_rows=None,
            rewind=REWIND if sizes else None,
        )
        self._recurrent = RecurrentCache(layers, sizes, torch.device("cpu")) if sizes else None
        self._states = RecurrentStates(self.limits, sizes) if sizes else None

    def use_adapter(self, name: str | None) -> None:
        self._model.adapters.active = name

    @torch.inference_mode()
    def forward(self, batch: Batch) -> Tensor:
        """Stop short of the head: which logits are needed is known only with the masks."""
        if self._states is None or self._recurrent is None:
            return self._run(batch, None)
        for work in self._states.passes(batch):
            recurrence = StepRecurrence(self._recurrent, self._recurrent.plan(work), torch.from_numpy)
            hidden = self._run(work.batch, recurrence)
        return hidden

    def _run(self, batch: Batch, recurrence: StepRecurrence | None) -> Tensor:
        for source, target in batch.copies:
            self._cache.copy(source, target)
        return final_states(self._model, batch, self._prepare, torch.from_numpy, recurrence)

    def _prepare(self, batch: Batch, images: ImageInputs | None) -> tuple[Tensor, Tensor, Attend]:
        attend = StepAttention(self._cache, batch, images.horizons if images else None)
        return torch.from_numpy(batch.tokens), torch.from_numpy(batch.positions), attend

    @torch.inference_mode()
    def sample(self, handle: Tensor, masks: NDArray[np.int32] | None, draws: Sequence[Draw]) -> list[Pick]:
        model = self._model
        if masks is None:
            return [pick(row, draw) for row, draw in zip(model.logits(handle).numpy(), draws, strict=True)]
        allowed = [allowed_ids(mask, model.vocab_size) for mask in masks]
        few = np.array([len(ids) <= model.vocab_size * _FEW_ALLOWED for ids in allowed])
        picks = {}
        if rows := np.flatnonzero(few).tolist():
            union = allowed_ids(np.bitwise_or.reduce(masks[rows]), model.vocab_size)
            for row, logits in zip(
                rows, model.logits(handle[rows], torch.from_numpy(union)).numpy(), strict=True
            ):
                picks[row] = pick(logits[union.searchsorted(allowed[row])], draws[row], allowed[row])
        if rows := np.flatnonzero(~few).tolist():
            for row, logits in zip(rows, model.logits(handle[rows]).numpy(), strict=True):
                picks[row] = pick(logits[allowed[row]], draws[row], allowed[row])
        return [picks[row] for row in range(len(draws))]


def _unquantized_bytes(checkpoint: Checkpoint) -> int:
    """Half of a small Gemma 4's parameters are a table that keeps a second byte under int8."""
    files = WeightFiles.of(checkpoint)
    tables = (name for name in files.names if name.endswith("embed_tokens_per_layer.weight"))
    return sum(math.prod(files.shape(name) or ()) for name in tables)
