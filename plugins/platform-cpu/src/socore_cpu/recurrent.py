"""The state of recurrent layers, in torch operators. `toolkit.states` decides what is kept, and where."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from attrs import frozen
from numpy.typing import NDArray
from torch import Tensor

from .toolkit.shape import GatedDelta, RecurrentLayer
from .toolkit.states import MAX_REPLAY, NONE, Pass, StateSizes

Upload: TypeAlias = Callable[[NDArray[Any]], Tensor]

_CHUNK = 64  # tokens whose updates of a delta state are solved together
_COPIES = 6  # of its states and its inputs, which a layer holds at once
_LEAST_LOG_DECAY = -40.0  # Smaller factors become 0, since subnormal numbers are slow.


class RecurrentCache:
    """For each recurrent layer, in float32: its journal, and the two parts of its saved states."""

    def __init__(self, layers: Sequence[RecurrentLayer], sizes: StateSizes, device: torch.device) -> None:
        def states(shape: tuple[int, ...]) -> Tensor:
            tensor = torch.empty(sizes.states + 1, *shape, device=device)
            tensor[NONE] = 0  # One more state, at the end, stands for the start of a sequence.
            return tensor

        self.layers = layers
        self.journals = [torch.empty(sizes.rows, _row_size(each), device=device) for each in layers]
        self.windows = [states(_window_shape(each)) for each in layers]
        """The last inputs, which the convolution still needs."""
        self.matrices = [states(_matrix_shape(each)) for each in layers]

    @staticmethod
    def entry_bytes(layers: Sequence[RecurrentLayer]) -> dict[str, int]:
        """The keywords that `StateSizes.within` needs."""
        state = sum(np.prod(_window_shape(each)) + np.prod(_matrix_shape(each)) for each in layers)
        size = torch.float32.itemsize
        return {"state_bytes": int(state) * size, "row_bytes": sum(map(_row_size, layers)) * size}

    def working_bytes(self, sequences: int) -> int:
        """About how much more memory a layer takes while it runs so many sequences that replay much."""
        timeline = (MAX_REPLAY + _CHUNK) * self.journals[0][0].nbytes
        return _COPIES * sequences * (self.matrices[0][0].nbytes + timeline)


def _row_size(layer: RecurrentLayer) -> int:
    return layer.channels + (2 * layer.value_heads if isinstance(layer, GatedDelta) else 0)


def _window_shape(layer: RecurrentLayer) -> tuple[int, ...]:
    return layer.width - 1, _row_size(layer)


def _matrix_shape(layer: RecurrentLayer) -> tuple[int, ...]:
    return (layer.value_heads, layer.key_size, layer.value_size) if isinstance(layer, GatedDelta) else (0,)


@frozen
class _Round:
    """The next chunk of each sequence that has one, padded to one length."""

    sequences: Tensor
    rows: Tensor  # [sequences, tokens], in the timeline
    is_real: Tensor  # [sequences, tokens]
    outputs: Tensor  # [sequences * tokens], among the pass's tokens, or one past them if it is not wanted
    updates_state: bool
    saved: Tensor
    """Which of these sequences save their state after the chunk."""
    targets: Tensor

    def gather(self, values: Tensor) -> Tensor:
        """From [timeline, heads, ...] to [sequences, heads, tokens, ...]."""
        return (
            values.index_select(0, self.rows.flatten())
            .view(*self.rows.shape, *values.shape[1:])
            .transpose(1, 2)
        )


class StepRecurrence:
    """The recurrent layers' part of one pass. Its indices are worked out once, and every layer reuses them.

    A layer works on a *timeline*: for each sequence in turn, its saved window, its replayed inputs, and its
    new ones.
    """

    def __init__(self, cache: RecurrentCache, work: Pass, upload: Upload) -> None:
        def indices(values: Any) -> Tensor:
            return upload(np.asarray(values, np.int64))

        self._cache, runs = cache, work.runs
        (window,) = {layer.width - 1 for layer in cache.layers}
        replayed, new = np.array([len(run.replay) for run in runs]), np.diff(work.batch.query_offsets)
        # Each row of the timeline is of kind 0, 1 or 2: from a window, from the journal, or new.
        counts = np.stack([np.full(len(runs), window), replayed, new], 1)
        kinds = np.repeat(np.tile(np.arange(3), len(runs)), counts.ravel())
        starts = counts.sum(1).cumsum() - replayed - new
        self._order = indices(np.argsort(np.argsort(kinds, kind="stable")))
        self.new_rows = indices(np.flatnonzero(kinds == 2))
        """Where the pass's tokens lie in the timeline."""
        self._sources = indices([run.source % len(cache.windows[0]) for run in runs])  # NONE is the last.
        self._replay = indices([row for run in runs for row in run.replay])

        journaled = np.flatnonzero(work.journal != NONE)
        self._journaled, self._journal_rows = indices(journaled), indices(work.journal[journaled])
        targets, save_after = np.array([(run.target, run.save_after) for run in runs]).T
        saves = targets != NONE
        self._targets = indices(targets[saves])
        self._saved_rows = indices((starts + save_after)[saves, None] + np.arange(-window, 0))

        outputs = np.where(kinds == 2, np.cumsum(kinds == 2) - 1, new.sum())
        self._rounds = []
        if any(isinstance(layer, GatedDelta) for layer in cache.layers):
            ends, save_at = starts + replayed + new, np.where(saves, starts + save_after, NONE)
            for sequences, firsts, stops in _chunks(starts, ends, save_at):
                rows = firsts[:, None] + np.arange((stops - firsts).max())
                is_real, rows = rows < stops[:, None], np.minimum(rows, stops[:, None] - 1)
                saved = np.flatnonzero(stops == save_at[sequences])
                self._rounds.append(
                    _Round(
                        sequences=indices(sequences),
                        rows=indices(rows),
                        is_real=upload(is_real),
                        outputs=indices(np.where(is_real, outputs[rows], new.sum()).ravel()),
                        updates_state=bool(len(saved) or (stops < ends[sequences]).any()),
                        saved=indices(saved),
                        targets=indices(targets[sequences[saved]]),
                    )
                )

    def timeline(self, index: int, inputs: Tensor) -> Tensor:
        """Put each sequence's history before its new `inputs`, and keep what later passes will need."""
        journal, windows, inputs = self._cache.journals[index], self._cache.windows[index], inputs.float()
        parts = [
            windows.index_select(0, self._sources).flatten(0, 1),
            journal.index_select(0, self._replay),
            inputs,
        ]
        timeline = torch.cat(parts).index_select(0, self._order)
        journal[self._journal_rows] = inputs[self._journaled]
        windows[self._targets] = timeline[self._saved_rows]
        return timeline

    def delta_rule(
        self, index: int, queries: Tensor, keys: Tensor, values: Tensor, rates: Tensor, log_decays: Tensor
    ) -> Tensor:
        """Given [timeline, heads, size] and then [timeline, heads], return [tokens, heads, value_size]."""
        stored = self._cache.matrices[index]
        states = stored.index_select(0, self._sources)
        result = values.new_empty(len(self.new_rows) + 1, *values.shape[1:])
        for each in self._rounds:
            vectors = (each.gather(part) for part in (queries, keys, values))
            # With no rate and no decay, padding leaves the state as it is.
            gates = (each.gather(part) * each.is_real[:, None] for part in (rates, log_decays))
            before = states if len(each.sequences) == len(states) else states.index_select(0, each.sequences)
            outputs, after = _delta_chunk(before, *vectors, *gates, updates_state=each.updates_state)
            result[each.outputs] = outputs.transpose(1, 2).flatten(0, 1)
            if after is not None:
                states.index_copy_(0, each.sequences, after)
                stored.index_copy_(0, each.targets, after.index_select(0, each.saved))
        return result[:-1]


def _chunks(
    starts: NDArray[np.integer], ends: NDArray[np.integer], save_at: NDArray[np.integer]
) -> Iterator[tuple[NDArray[np.integer], NDArray[np.integer], NDArray[np.integer]]]:
    """Yield the unfinished sequences, with the bounds of their next chunks. A chunk ends at each save."""
    firsts = starts
    while len(sequences := np.flatnonzero(firsts < ends)):
        stops = np.minimum(firsts + _CHUNK, np.where(firsts < save_at, save_at, ends))
        yield sequences, firsts[sequences], stops[sequences]
        firsts = stops


def _delta_chunk(
    state: Tensor,  # [sequences, heads, key_size, value_size]
    queries: Tensor,  # [sequences, heads, tokens, key_size]
    keys: Tensor,
    values: Tensor,
    rates: Tensor,  # [sequences, heads, tokens]
    log_decays: Tensor,
    *,
    updates_state: bool,
) -> tuple[Tensor, Tensor | None]:
    """The outputs of `GatedDelta`'s recurrence, and the state after it.

    What each token writes to the state depends linearly on what the earlier ones wrote, so one triangular
    system gives them all.
    """
    totals, rates = log_decays.cumsum(-1)[..., None], rates[..., None]
    since_start = _decay(totals)
    between = _decay((totals - totals.mT).clamp(max=0)).tril()  # [..., later token, earlier token]
    errors = rates * (values - since_start * (keys @ state))
    overlaps = rates * between * (keys @ keys.mT)
    written = torch.linalg.solve_triangular(overlaps, errors, upper=False, unitriangular=True)
    outputs = since_start * (queries @ state) + (between * (queries @ keys.mT)) @ written
    if not updates_state:
        return outputs, None
    return outputs, torch.addcmul((keys.mT * between[..., -1:, :]) @ written, since_start[..., -1:, :], state)


def _decay(logs: Tensor) -> Tensor:
    return logs.masked_fill(logs < _LEAST_LOG_DECAY, -torch.inf).exp()
