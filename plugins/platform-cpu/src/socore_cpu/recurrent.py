"""The state of recurrent layers, in torch operators. `toolkit.states` decides what is kept, and where."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from attrs import asdict, evolve
from numpy.typing import NDArray
from torch import Tensor

from .timeline import CHUNK, HostArray, Plan, Round, plan_pass
from .toolkit.shape import GatedDelta, RecurrentLayer
from .toolkit.states import MAX_REPLAY, NONE, Pass, StateSizes

Upload: TypeAlias = Callable[[NDArray[Any]], Tensor]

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

    def plan(self, work: Pass) -> Plan[HostArray]:
        return plan_pass(work, self.layers, zero_state=len(self.windows[0]) - 1)

    def working_bytes(self, sequences: int) -> int:
        """About how much more memory a layer takes while it runs so many sequences that replay much."""
        timeline = (MAX_REPLAY + CHUNK) * self.journals[0][0].nbytes
        return _COPIES * sequences * (self.matrices[0][0].nbytes + timeline)


def _row_size(layer: RecurrentLayer) -> int:
    return layer.channels + (2 * layer.value_heads if isinstance(layer, GatedDelta) else 0)


def _window_shape(layer: RecurrentLayer) -> tuple[int, ...]:
    return layer.width - 1, _row_size(layer)


def _matrix_shape(layer: RecurrentLayer) -> tuple[int, ...]:
    return (layer.value_heads, layer.key_size, layer.value_size) if isinstance(layer, GatedDelta) else (0,)


class StepRecurrence:
    """The recurrent layers' part of one pass.

    `launch` is for a device that records operators and compiles them. It is called around the work whose
    shapes depend on more than the count of tokens, and after each round.
    """

    def __init__(
        self,
        cache: RecurrentCache,
        plan: Plan[HostArray],
        upload: Upload,
        launch: Callable[[], None] = lambda: None,
    ) -> None:
        self._cache, self._launch = cache, launch
        rounds = [_uploaded(each, upload) for each in plan.rounds]
        self._plan: Plan[Tensor] = _uploaded(evolve(plan, rounds=rounds), upload)

    def timeline(self, index: int, inputs: Tensor) -> Tensor:
        """Put each sequence's history before its new `inputs`, and keep what later passes will need."""
        self._launch()
        journal, windows, inputs = self._cache.journals[index], self._cache.windows[index], inputs.float()
        plan = self._plan
        parts = [
            windows.index_select(0, plan.sources).flatten(0, 1),
            journal.index_select(0, plan.replay),
            inputs,
        ]
        timeline = torch.cat(parts).index_select(0, plan.order)
        journal[plan.journal_rows] = inputs[plan.journaled]
        windows[plan.targets] = timeline[plan.saved_rows]
        return timeline

    def new_rows(self, timeline: Tensor) -> Tensor:
        """The rows of the pass's own tokens."""
        rows = timeline.index_select(0, self._plan.new_rows)
        self._launch()
        return rows

    def delta_rule(
        self, index: int, queries: Tensor, keys: Tensor, values: Tensor, rates: Tensor, log_decays: Tensor
    ) -> Tensor:
        """Given [timeline, heads, size] and then [timeline, heads], return [tokens, heads, value_size]."""
        stored = self._cache.matrices[index]
        states = stored.index_select(0, self._plan.sources)
        result = values.new_empty(len(self._plan.new_rows) + 1, *values.shape[1:])

        def run(chunks: Round[Tensor]) -> None:
            vectors = (_gather(part, chunks.rows) for part in (queries, keys, values))
            # With no rate and no decay, padding leaves the state as it is.
            gates = (_gather(part, chunks.rows) * chunks.is_real[:, None] for part in (rates, log_decays))
            sequences = chunks.sequences
            before = states if len(sequences) == len(states) else states.index_select(0, sequences)
            outputs, after = _delta_chunk(before, *vectors, *gates, updates_state=chunks.updates_state)
            result[chunks.outputs] = outputs.transpose(1, 2)
            if after is not None:
                states.index_copy_(0, sequences, after)
                stored.index_copy_(0, chunks.targets, after.index_select(0, chunks.saved))

        self._launch()
        for chunks in self._plan.rounds:
            run(chunks)
            self._launch()
        return result[:-1]


def _uploaded(indices: Any, upload: Upload) -> Any:
    """A `Plan` or a `Round`, with its own arrays on the device."""
    fields = asdict(indices, recurse=False).items()
    return evolve(indices, **{name: upload(each) for name, each in fields if isinstance(each, np.ndarray)})


def _gather(values: Tensor, rows: Tensor) -> Tensor:
    """From [timeline, heads, ...] to [sequences, heads, tokens, ...]."""
    return values.index_select(0, rows.flatten()).view(*rows.shape, *values.shape[1:]).transpose(1, 2)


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
    written = _solve_lower(overlaps, errors)
    outputs = since_start * (queries @ state) + (between * (queries @ keys.mT)) @ written
    if not updates_state:
        return outputs, None
    return outputs, torch.addcmul((keys.mT * between[..., -1:, :]) @ written, since_start[..., -1:, :], state)


def _solve_lower(matrix: Tensor, results: Tensor) -> Tensor:
    """The diagonal of `matrix` is taken to be ones."""
    if matrix.device.type == "xla":  # torch-xla 2.9 would run the newer operator on the host.
        return torch.triangular_solve(results, matrix, upper=False, unitriangular=True)[0]
    solution: Tensor = torch.linalg.solve_triangular(matrix, results, upper=False, unitriangular=True)
    return solution


def _decay(logs: Tensor) -> Tensor:
    return logs.masked_fill(logs < _LEAST_LOG_DECAY, -torch.inf).exp()
