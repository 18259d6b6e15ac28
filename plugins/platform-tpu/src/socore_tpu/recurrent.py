"""Recurrent layers in static shapes: the cpu platform's operators, given padded indices.

The shapes follow from the buckets of tokens and sequences alone, since every sequence has room for the
longest replay. A longer prompt runs the same program for more rounds.
"""

import numpy as np
import torch_xla
from attrs import evolve

from socore_tpu.cpu.model import Model
from socore_tpu.cpu.recurrent import RecurrentCache, StepRecurrence
from socore_tpu.cpu.timeline import CHUNK, HostArray, Plan, Round
from socore_tpu.cpu.toolkit.states import MAX_REPLAY, Pass, StateSizes
from socore_tpu.device import launch, upload
from socore_tpu.shapes import padded


class PaddedStates:
    """A `RecurrentCache` with one more state and one more row of the journal, where padding writes."""

    def __init__(self, model: Model, sizes: StateSizes) -> None:
        self._spare_state, self._spare_row = sizes.states, sizes.rows
        spacious = evolve(sizes, states=sizes.states + 1, rows=sizes.rows + 1)
        self.cache = RecurrentCache(model.recurrent_layers, spacious, torch_xla.device())
        launch()

    def step(self, work: Pass, tokens: int, sequences: int) -> StepRecurrence:
        return StepRecurrence(self.cache, self._pad(self.cache.plan(work), tokens, sequences), upload, launch)

    def _pad(self, plan: Plan[HostArray], tokens: int, sequences: int) -> Plan[HostArray]:
        window = plan.saved_rows.shape[1]
        # The windows, the replayed rows and the new ones are each padded before they are joined.
        counts = (len(plan.sources) * window, len(plan.replay), len(plan.new_rows))
        starts = (0, sequences * window, sequences * (window + MAX_REPLAY))
        moved = np.concatenate([start + np.arange(n) for start, n in zip(starts, counts, strict=True)])
        return Plan(
            sources=padded(plan.sources, sequences),
            replay=padded(plan.replay, sequences * MAX_REPLAY),
            order=padded(moved[plan.order], starts[-1] + tokens),
            new_rows=padded(plan.new_rows, tokens),
            journaled=padded(plan.journaled, tokens),
            journal_rows=padded(plan.journal_rows, tokens, self._spare_row),
            saved_rows=padded(plan.saved_rows, sequences),
            targets=padded(plan.targets, sequences, self._spare_state),
            rounds=[self._pad_round(each, tokens, sequences) for each in plan.rounds],
        )

    def _pad_round(self, chunks: Round[HostArray], tokens: int, sequences: int) -> Round[HostArray]:
        """Every sequence takes part in every round. One that has finished brings padding alone."""

        def spread(values: HostArray, fill: int) -> HostArray:
            result = np.full((sequences, CHUNK), fill, values.dtype)
            result[chunks.sequences, : values.shape[1]] = values
            return result

        return Round(
            sequences=np.arange(sequences),
            rows=spread(chunks.rows, 0),
            is_real=spread(chunks.is_real, False),
            outputs=spread(chunks.outputs, tokens),
            updates_state=True,
            saved=padded(chunks.sequences[chunks.saved], sequences),
            targets=padded(chunks.targets, sequences, self._spare_state),
        )
