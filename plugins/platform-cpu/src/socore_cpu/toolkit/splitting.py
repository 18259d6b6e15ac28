"""Serves adapters on a runner that applies one at a time, by running a step once for each."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from socore.platform import Batch, Draw, Pick, Runner


class SwitchingRunner(Runner):
    """A runner whose handles stay valid through later calls of `forward`."""

    @abstractmethod
    def use_adapter(self, name: str | None) -> None:
        """Apply this adapter, or none, to every sequence and row of the calls that follow."""


@frozen
class _Part:
    adapter: str | None
    rows: NDArray[np.intp]
    """Indices into the whole step's logit rows."""
    handle: object


class SplittingRunner(Runner):
    def __init__(self, runner: SwitchingRunner) -> None:
        self._runner, self.limits, self.vision = runner, runner.limits, runner.vision
        self.features = runner.features | {"lora"}

    def forward(self, batch: Batch) -> list[_Part]:
        parts = []
        for adapter, rows, own in _by_adapter(batch):
            self._runner.use_adapter(adapter)
            parts.append(_Part(adapter, rows, self._runner.forward(own)))
        return parts

    def sample(
        self, handle: list[_Part], masks: NDArray[np.int32] | None, draws: Sequence[Draw]
    ) -> list[Pick]:
        picks: dict[int, Pick] = {}
        for part in handle:
            if rows := part.rows.tolist():
                self._runner.use_adapter(part.adapter)
                own_masks = None if masks is None else masks[rows]
                found = self._runner.sample(part.handle, own_masks, [draws[row] for row in rows])
                picks.update(zip(rows, found, strict=True))
        return [picks[row] for row in range(len(draws))]

    def close(self) -> None:
        self.vision = None
        self._runner.close()


def _by_adapter(batch: Batch) -> Iterator[tuple[str | None, NDArray[np.intp], Batch]]:
    """Yield each adapter, its places among the logit rows, and a batch of its sequences alone."""
    adapters = dict.fromkeys(batch.adapters or [None])
    if len(adapters) == 1:
        yield next(iter(adapters)), np.arange(len(batch.logit_rows)), batch
        return
    counts = np.diff(batch.query_offsets)
    for index, adapter in enumerate(adapters):
        sequences = np.array([each == adapter for each in batch.adapters])
        tokens = np.repeat(sequences, counts)
        rows = np.flatnonzero(tokens[batch.logit_rows])
        images = [spans for spans, chosen in zip(batch.images, sequences, strict=False) if chosen]
        own = Batch(
            tokens=batch.tokens[tokens],
            positions=batch.positions[tokens],
            slots=batch.slots[tokens],
            query_offsets=np.append(0, counts[sequences].cumsum()).astype(np.int32),
            context_lengths=batch.context_lengths[sequences],
            block_tables=batch.block_tables[sequences],
            logit_rows=(tokens.cumsum(dtype=np.int32) - 1)[batch.logit_rows[rows]],
            images=images if any(images) else (),
            copies=() if index else batch.copies,
        )
        yield adapter, rows, own
