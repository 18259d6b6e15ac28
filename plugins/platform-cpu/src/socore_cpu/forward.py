"""Runs a batch through a model eagerly: the part of a step that the cpu and cuda platforms share."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from socore.platform import Batch

from .decoder import Decoder, Tail
from .model import Attend, Model
from .recurrent import StepRecurrence, Upload
from .toolkit.image_inputs import ImageInputs

Prepare: TypeAlias = Callable[[Batch, ImageInputs | None], tuple[Tensor, Tensor, Attend]]
"""Gives a batch's tokens and positions on the device, and its attention."""


def final_states(
    model: Model, batch: Batch, prepare: Prepare, upload: Upload, recurrence: StepRecurrence | None = None
) -> Tensor:
    """Write the batch's KV, and return the hidden states of its logit rows."""
    images, rows = ImageInputs.of(batch), batch.logit_rows
    tokens, positions, attend = prepare(batch, images)
    if not isinstance(model, Decoder):
        return model.hidden(tokens, positions, attend, images).index_select(0, upload(rows))
    tail = None
    if model.layers[-1].kv_source is not None and len(rows) < len(tokens):
        kept, shortened = from_first_logit_rows(batch)
        tail = Tail(upload(kept), prepare(shortened, None)[2] if len(kept) else attend)
        rows = shortened.logit_rows
    hidden = model.hidden(tokens, positions, attend, images, recurrence=recurrence, tail=tail)
    return hidden.index_select(0, upload(rows))


def from_first_logit_rows(batch: Batch) -> tuple[NDArray[np.intp], Batch]:
    """Drop the tokens before each sequence's first logit row. Returns the indices of the rest too."""
    ends = batch.query_offsets[1:]
    sequences, places = np.unique(ends.searchsorted(batch.logit_rows, "right"), return_index=True)
    firsts = ends.copy()
    firsts[sequences] = batch.logit_rows[places]
    kept = np.flatnonzero(np.arange(len(batch.tokens)) >= np.repeat(firsts, np.diff(batch.query_offsets)))
    return kept, Batch(
        tokens=batch.tokens[kept],
        positions=batch.positions[kept],
        slots=batch.slots[kept],
        query_offsets=np.append(0, (ends - firsts)[sequences].cumsum()).astype(np.int32),
        context_lengths=batch.context_lengths[sequences],
        block_tables=batch.block_tables[sequences],
        logit_rows=kept.searchsorted(batch.logit_rows).astype(np.int32),
    )
