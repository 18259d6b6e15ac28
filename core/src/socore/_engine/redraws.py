"""Draws again from a step's logits, for the writers that ask."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np

from socore._engine.batch import Feed, make_batch
from socore._engine.task import Task
from socore._engine.writer import Commit, Redraws
from socore._plugins.runner import Draw, Pick, Runner


class Redrawer:
    """`tasks` are those that have rows in `handle`, in order."""

    def __init__(self, runner: Runner, handle: object, tasks: Sequence[Task], mask_words: int) -> None:
        self._runner = runner
        self._handle = handle
        self._tasks = tasks
        self._mask_words = mask_words

    def run(self, commits: Mapping[Task, Commit]) -> None:
        """Take every commit to its end, with one call of the runner for each round of redraws."""
        picks: Mapping[Task, Mapping[int, Pick] | None] = dict.fromkeys(commits)
        while picks:
            asked: dict[Task, Redraws] = {}
            for task, own in picks.items():
                with task.isolated(), suppress(StopIteration):
                    asked[task] = next(commits[task]) if own is None else commits[task].send(own)
            picks = self._draw(asked)

    def _draw(self, asked: Mapping[Task, Redraws]) -> dict[Task, dict[int, Pick]]:
        rows = [(task, row) for task, redraws in asked.items() for row in sorted(redraws)]
        picks: dict[Task, dict[int, Pick]] = {task: {} for task in asked}
        if not rows:
            return picks
        if "resample" in self._runner.features:
            *firsts, count = accumulate((task.draft.rows for task in self._tasks), initial=0)
            first_row = dict(zip(self._tasks, firsts, strict=True))
            handle, places = self._handle, [first_row[task] + row for task, row in rows]
        else:
            feeds = [_feed_again(task, sorted(redraws)) for task, redraws in asked.items() if redraws]
            handle = self._runner.forward(make_batch(feeds, self._runner.limits.block_size))
            count, places = len(rows), list(range(len(rows)))
        masks, draws = np.zeros((count, self._mask_words), np.int32), [Draw()] * count
        masks[:, 0] = 1  # A row that nobody asks about needs just one logit.
        for place, (task, row) in zip(places, rows, strict=True):
            masks[place], draws[place] = asked[task][row]
        drawn = self._runner.sample(handle, masks, draws)
        for place, (task, row) in zip(places, rows, strict=True):
            picks[task][row] = drawn[place]
        return picks


def _feed_again(task: Task, rows: Sequence[int]) -> Feed:
    """Feed the tokens that gave these rows once more, to a runner that samples a pass only once."""
    task.forward_passes += 1
    sequence, stops = task.sequence, [task.draft.stops[row] for row in rows]
    tokens = [sequence.tokens[-1], *task.draft.tokens][stops[0] : stops[-1] + 1]
    return Feed(
        tokens,
        len(sequence.tokens) - 1 + stops[0],
        sequence.blocks,
        [n - stops[0] for n in stops],
        task.job.adapter,
    )
