"""Batches laid out as a scheduler would lay them out."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from socore._plugins.runner import Batch


@frozen
class Chunk:
    """The part of a sequence that one step runs: `tokens[start:]`, with logits for the last `rows`."""

    tokens: Sequence[int]
    blocks: Sequence[int]
    start: int = 0
    rows: int = 1


def make_batch(chunks: Sequence[Chunk], block_size: int) -> Batch:
    lengths = np.array([len(chunk.tokens) for chunk in chunks], np.int32)
    used = -(-lengths // block_size)
    tables = np.zeros((len(chunks), used.max()), np.int32)
    for table, chunk, count in zip(tables, chunks, used, strict=True):
        table[:count] = chunk.blocks[:count]
    counts = np.array([len(chunk.tokens) - chunk.start for chunk in chunks], np.int32)
    offsets = np.append(0, counts.cumsum()).astype(np.int32)
    positions = np.concatenate([np.arange(chunk.start, len(chunk.tokens)) for chunk in chunks])
    blocks = tables[np.repeat(np.arange(len(chunks)), counts), positions // block_size]
    rows = [np.arange(end - chunk.rows, end) for chunk, end in zip(chunks, offsets[1:], strict=True)]
    return Batch(
        tokens=np.concatenate([chunk.tokens[chunk.start :] for chunk in chunks]).astype(np.int32),
        positions=positions.astype(np.int32),
        slots=(blocks * block_size + positions % block_size).astype(np.int32),
        query_offsets=offsets,
        context_lengths=lengths,
        block_tables=tables,
        logit_rows=np.concatenate(rows).astype(np.int32),
    )
