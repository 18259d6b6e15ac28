"""One of libllama's sequences, and what is known to be in it."""

from typing import Any

import numpy as np
from attrs import define, field
from numpy.typing import NDArray

from socore_llamacpp.chunk import Chunk
from socore_llamacpp.library import Run


def _empty() -> NDArray[Any]:
    return np.zeros(0, np.int32)


@define(eq=False)
class Track:
    id: int
    tokens: NDArray[np.int64] = field(factory=_empty)
    slots: NDArray[np.int32] = field(factory=_empty)
    adapter: str | None = None
    snapshots: dict[int, Any] = field(factory=dict)
    """Recurrent states, by the number of tokens that they have seen."""
    needs_snapshot: bool = False
    """Whether libllama would take tokens back from its recurrent state wrongly.

    A pass over several sequences moves the states of others, and leaves their earlier steps behind. libllama
    makes one pass for each length that a call's texts have. And it counts steps by position, which patches
    may share.
    """

    def in_common(self, chunk: Chunk) -> int:
        length = min(len(self.tokens), chunk.start) if self.adapter == chunk.adapter else 0
        differences = np.flatnonzero(self.tokens[:length] != chunk.tokens[:length])
        return int(differences[0]) if len(differences) else length

    def belongs_to(self, chunk: Chunk) -> bool:
        """Whether the chunk goes on from its end, or overwrites its tail. Either way, no other needs that."""
        at = min(chunk.start, len(self.tokens) - 1)
        is_own = len(self.tokens) >= chunk.start > 0 and self.slots[at] == chunk.slots[at]
        return bool(is_own) and self.in_common(chunk) == chunk.start

    def holds(self, chunk: Chunk, length: int) -> None:
        """Note that libllama now has just so many of the chunk's tokens in it."""
        self.tokens, self.slots = chunk.tokens[:length], chunk.slots[:length]
        self.snapshots = {at: state for at, state in self.snapshots.items() if at <= length}

    def forget(self) -> None:
        self.tokens, self.slots, self.snapshots = _empty(), _empty(), {}

    def last_text(self, chunk: Chunk) -> Run:
        start = chunk.text_start
        rows = [row + chunk.start - start for row in chunk.logit_rows]
        return Run(self.id, chunk.position(start), chunk.tokens[start:], rows)
