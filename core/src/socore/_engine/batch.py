"""Lays a step out as the flat arrays that a runner takes."""

from collections import abc
from itertools import chain
from typing import NamedTuple

import numpy as np

from socore._plugins.images import ImageSpan
from socore._plugins.runner import Batch


class Feed(NamedTuple):
    """What one sequence brings to a step."""

    tokens: abc.Sequence[int]
    start: int
    """The position of the first token."""
    blocks: abc.Sequence[int]
    logit_rows: abc.Sequence[int]
    """Indices into `tokens`."""
    adapter: str | None = None
    images: abc.Sequence[ImageSpan] = ()


def make_batch(
    feeds: abc.Sequence[Feed], block_size: int, copies: abc.Sequence[tuple[int, int]] = ()
) -> Batch:
    counts = np.array([len(feed.tokens) for feed in feeds], np.int32)
    starts = np.array([feed.start for feed in feeds], np.int32)
    offsets = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
    lengths = starts + counts
    tables = np.zeros((len(feeds), -(-int(lengths.max()) // block_size)), np.int32)
    for table, feed in zip(tables, feeds, strict=True):
        blocks = feed.blocks[: len(table)]
        table[: len(blocks)] = blocks
    owners = np.repeat(np.arange(len(feeds)), counts)
    positions = np.arange(offsets[-1], dtype=np.int32) + (starts - offsets[:-1])[owners]
    rows = [
        offset + row for offset, feed in zip(offsets.tolist(), feeds, strict=False) for row in feed.logit_rows
    ]
    return Batch(
        tokens=np.fromiter(chain.from_iterable(feed.tokens for feed in feeds), np.int32),
        positions=positions,
        slots=tables[owners, positions // block_size] * block_size + positions % block_size,
        query_offsets=offsets,
        context_lengths=lengths,
        block_tables=tables,
        logit_rows=np.array(rows, np.int32),
        adapters=[feed.adapter for feed in feeds] if any(feed.adapter for feed in feeds) else (),
        images=[feed.images for feed in feeds] if any(feed.images for feed in feeds) else (),
        copies=copies,
    )
