"""The indices with which recurrent layers run one pass. They are worked out once, for every layer.

A layer works on a *timeline*: for each sequence in turn, its saved window, its replayed inputs, and its new
ones. The indices are numpy's arrays, and then tensors on the device.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from .toolkit.shape import GatedDelta, RecurrentLayer
from .toolkit.states import NONE, Pass

HostArray: TypeAlias = NDArray[Any]
_Array = TypeVar("_Array")

CHUNK = 64  # tokens whose updates of a delta state are solved together


@frozen(kw_only=True)
class Round(Generic[_Array]):
    """The next chunk of each sequence that has one, padded to one length."""

    sequences: _Array
    rows: _Array  # [sequences, tokens], in the timeline
    is_real: _Array  # [sequences, tokens]
    outputs: _Array  # [sequences, tokens], among the pass's tokens, or one past them if it is not wanted
    updates_state: bool
    saved: _Array
    """Which of these sequences save their state after the chunk."""
    targets: _Array


@frozen(kw_only=True)
class Plan(Generic[_Array]):
    sources: _Array  # [sequences], the states to resume from
    replay: _Array  # rows of the journal
    order: _Array
    """For each row of the timeline, its index among all the windows, then the replayed rows, then the new."""
    new_rows: _Array
    """Where the pass's tokens lie in the timeline."""
    journaled: _Array
    """The tokens that `journal_rows` keep."""
    journal_rows: _Array
    saved_rows: _Array  # [targets, window], in the timeline
    targets: _Array
    rounds: Sequence[Round[_Array]]
    """Empty if no layer has a delta state."""


def plan_pass(work: Pass, layers: Sequence[RecurrentLayer], zero_state: int) -> Plan[HostArray]:
    """`zero_state` stands for the start of a sequence."""
    runs, (window,) = work.runs, {layer.width - 1 for layer in layers}
    replayed, new = np.array([len(run.replay) for run in runs]), np.diff(work.batch.query_offsets)
    # Each row of the timeline is of kind 0, 1 or 2: from a window, from the journal, or new.
    counts = np.stack([np.full(len(runs), window), replayed, new], 1)
    kinds = np.repeat(np.tile(np.arange(3), len(runs)), counts.ravel())
    starts = counts.sum(1).cumsum() - replayed - new
    sources, targets, save_after = np.array([(run.source, run.target, run.save_after) for run in runs]).T
    saves, journaled = targets != NONE, np.flatnonzero(work.journal != NONE)

    rounds = []
    if any(isinstance(layer, GatedDelta) for layer in layers):
        outputs = np.where(kinds == 2, np.cumsum(kinds == 2) - 1, new.sum())
        ends, save_at = starts + replayed + new, np.where(saves, starts + save_after, NONE)
        for sequences, firsts, stops in _chunks(starts, ends, save_at):
            rows = firsts[:, None] + np.arange((stops - firsts).max())
            is_real, rows = rows < stops[:, None], np.minimum(rows, stops[:, None] - 1)
            saved = np.flatnonzero(stops == save_at[sequences])
            rounds.append(
                Round(
                    sequences=sequences,
                    rows=rows,
                    is_real=is_real,
                    outputs=np.where(is_real, outputs[rows], new.sum()),
                    updates_state=bool(len(saved) or (stops < ends[sequences]).any()),
                    saved=saved,
                    targets=targets[sequences[saved]],
                )
            )
    return Plan(
        sources=np.where(sources == NONE, zero_state, sources),
        replay=np.array([row for run in runs for row in run.replay], np.int64),
        order=np.argsort(np.argsort(kinds, kind="stable")),
        new_rows=np.flatnonzero(kinds == 2),
        journaled=journaled,
        journal_rows=work.journal[journaled].astype(np.int64),
        saved_rows=(starts + save_after)[saves, None] + np.arange(-window, 0),
        targets=targets[saves],
        rounds=rounds,
    )


def _chunks(
    starts: HostArray, ends: HostArray, save_at: HostArray
) -> Iterator[tuple[HostArray, HostArray, HostArray]]:
    """Yield the unfinished sequences, with the bounds of their next chunks. A chunk ends at each save."""
    firsts = starts
    while len(sequences := np.flatnonzero(firsts < ends)):
        stops = np.minimum(firsts + CHUNK, np.where(firsts < save_at, save_at, ends))
        yield sequences, firsts[sequences], stops[sequences]
        firsts = stops
