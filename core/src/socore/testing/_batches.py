"""Batches laid out by the engine's own code."""

from collections.abc import Sequence

from attrs import frozen

from socore._engine import batch
from socore._plugins.runner import Batch


@frozen
class Chunk:
    """The part of a sequence that one step runs: `tokens[start:]`, with logits for the last `rows`."""

    tokens: Sequence[int]
    blocks: Sequence[int]
    start: int = 0
    rows: int = 1


def make_batch(chunks: Sequence[Chunk], block_size: int) -> Batch:
    feeds = []
    for chunk in chunks:
        tokens = chunk.tokens[chunk.start :]
        blocks = chunk.blocks[: -(-len(chunk.tokens) // block_size)]
        feeds.append(batch.Feed(tokens, chunk.start, blocks, range(len(tokens) - chunk.rows, len(tokens))))
    return batch.make_batch(feeds, block_size)
