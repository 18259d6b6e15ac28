"""One step: schedule, draft, start the forward pass, fill masks meanwhile, sample, accept or roll back."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import evolve

from socore._config import EngineArgs
from socore._constraints.decoding.bitmask import Mask
from socore._engine.batch import Feed, make_batch
from socore._engine.blocks import BlockPool
from socore._engine.completion import Completion
from socore._engine.masker import Masker
from socore._engine.messages import Event, Failed, Job, Stats
from socore._engine.pace import Pace
from socore._engine.redraws import Redrawer
from socore._engine.scheduler import Scheduler
from socore._engine.score import ScriptScorer
from socore._engine.sequence import Sequence
from socore._engine.speculation.precedents import Archive
from socore._engine.task import Task, failure, send
from socore._engine.writer import Allowance, Commit, Draft
from socore._errors import CoreError
from socore._plugins.runner import Batch, Draw, Runner
from socore._plugins.vocabulary import Vocabulary

_NOT_FINITE = "The model's logits are not finite. It may need a wider --dtype, or its weights may be damaged."


class Stepper:
    """All that the engine's thread owns."""

    def __init__(
        self, runner: Runner, vocabulary: Vocabulary, args: EngineArgs, wake: Callable[[], None]
    ) -> None:
        self.tasks: dict[Job, Task] = {}
        self._runner = runner
        self._limits = runner.limits
        self._vocabulary = vocabulary
        self._args = args
        self._pool = BlockPool(self._limits.blocks, can_copy="copies" in runner.features)
        self._pace = Pace.of(runner)
        # An operator who sets the size of a step means prompts to fill it.
        self._scheduler = Scheduler(
            self._limits, self._pool, args.max_num_batched_tokens or self._pace.prefill
        )
        self._archive = Archive(enabled=args.enable_prefix_caching)
        self._masker = Masker(self._limits.sequences, wake)
        self._task_of: dict[Sequence, Task] = {}
        self._steps = self._forced = self._drafted = self._accepted = 0

    def add(self, job: Job, sink: Callable[[Event], None]) -> None:
        try:
            precedents = self._archive.precedents(job)
            writer = (
                ScriptScorer(job) if job.script else Completion(job, self._vocabulary, self._args, precedents)
            )
        except BaseException as error:
            send(sink, failure(error))
            return
        sequence = Sequence(job, self._pool, self._limits.block_size, shared=self._args.enable_prefix_caching)
        task = Task(job, sink, writer, sequence)
        self.tasks[job] = self._task_of[task.sequence] = task
        self._scheduler.add(task.sequence)
        self._work_in_background([task])
        if not task.background:
            self._follow(task, computed=0)

    def remove(self, job: Job) -> None:
        if task := self.tasks.pop(job, None):
            del self._task_of[task.sequence]
            self._scheduler.remove(task.sequence)
            task.abandon()

    def step(self) -> bool:
        """Run a step. False if no sequence was ready for one."""
        for task in [task for task in self.tasks.values() if task.background and task.background.done()]:
            task.background = None
            self._follow(task, task.sequence.computed)
        schedule = self._scheduler.schedule(
            {task.sequence for task in self.tasks.values() if task.is_blocked}
        )
        if not schedule:
            return False
        tasks = [self._task_of[sequence] for sequence in schedule]
        sampling = [task for task in tasks if schedule[task.sequence] == task.sequence.pending]
        if sampling:
            self._draft(sampling, scheduled=sum(schedule.values()))
        batch = self._batch({task: self._feed(task, schedule[task.sequence]) for task in tasks})
        for task in sampling:
            if task.masks is None and task.writer.masked and not task.writer.outcome:
                self._masker.start(task)
        handle = self._runner.forward(batch)
        self._steps += 1
        for task in tasks:
            task.forward_passes += 1
        for sequence, count in schedule.items():
            if count < sequence.pending:
                sequence.advance(sequence.computed + count)
        if sampling:
            self._sample(handle, sampling)
        return True

    def stats(self) -> Stats:
        return Stats(
            waiting=len(self._scheduler.waiting),
            running=len(self._scheduler.running),
            kv_usage=1 - self._pool.available / self._pool.size,
            steps=self._steps,
            forced_tokens=self._forced,
            drafted_tokens=self._drafted,
            accepted_tokens=self._accepted,
            preemptions=self._scheduler.preemptions,
            mask_seconds=self._masker.seconds,
        )

    def close(self) -> None:
        self._masker.close()

    def _draft(self, tasks: list[Task], scheduled: int) -> None:
        """Share out among drafts the rows that the step has beyond those `scheduled`."""
        odds = partial(self._pace.odds, len(tasks), scheduled - len(tasks))
        spare = min(self._limits.tokens - scheduled, self._limits.logit_rows - len(tasks))
        for index, task in enumerate(tasks):
            sequence = task.sequence
            rows = min(spare // (len(tasks) - index), self._scheduler.room(sequence))
            if self._limits.rewind is not None:
                rows = max(min(rows, self._limits.rewind + 1 - sequence.pending), 0)
            if task.masks:
                task.draft = Draft()  # of masks made earlier, only the first is sure to have its row
            else:
                with task.isolated():
                    task.draft = task.writer.draft(Allowance(rows, odds))
            sequence.reserve(len(sequence.tokens) + len(task.draft.tokens))
            spare -= len(task.draft.tokens)

    def _feed(self, task: Task, count: int) -> Feed:
        sequence = task.sequence
        tokens = sequence.tokens[sequence.computed : sequence.computed + count]
        rows: list[int] = []
        if count == sequence.pending:
            tokens += task.draft.tokens
            rows = [count - 1 + stop for stop in task.draft.stops]
        return Feed(tokens, sequence.computed, sequence.blocks, rows, task.job.adapter, task.job.images)

    def _batch(self, own: dict[Task, Feed]) -> Batch:
        """Follow each task's feed with those of its branches, as far as the step has room for them."""
        limits, feeds, borrowed = self._limits, list[Feed](), list[int]()
        slots = (
            limits.sequences - len(own) if self._pool.can_copy and "resample" in self._runner.features else 0
        )
        spare = min(limits.tokens, limits.logit_rows, self._pace.prefill)
        spare -= sum(len(feed.tokens) for feed in own.values())
        for task, feed in own.items():
            feeds.append(feed)
            for index, (tokens, rows) in enumerate(task.draft.branches):
                fork = (
                    slots and len(tokens) <= spare and task.sequence.fork(task.writer.lookahead, tokens, rows)
                )
                if not fork:
                    task.draft = evolve(task.draft, branches=task.draft.branches[:index])
                    break
                start, new, blocks = fork
                feeds.append(Feed(new, start, blocks, range(len(new))[-rows:], feed.adapter, feed.images))
                borrowed += blocks[start // limits.block_size :]
                slots, spare = slots - 1, spare - len(new)
        self._pool.release(borrowed)  # Nothing is allocated until the next step.
        return make_batch(feeds, limits.block_size, self._pool.take_copies())

    def _sample(self, handle: object, tasks: list[Task]) -> None:
        late = self._masker.wait(tasks)
        masks: Mask | None = None
        draws: list[Draw] = []
        for task in tasks:
            first, rows = len(draws), task.draft.rows
            draws += [Draw()] * rows
            if task in late:
                continue
            with task.isolated():
                draws[first:] = task.writer.draws(task.draft)
                if task.masks:
                    masks = self._open_masks(tasks) if masks is None else masks
                    masks[first : first + rows] = task.masks.result()[:rows]
        picks = iter(self._runner.sample(handle, masks, draws))
        commits: dict[Task, Commit] = {}
        for task in tasks:
            own = [next(picks) for _ in range(task.draft.rows)]
            if any(math.isnan(pick.logprob or 0.0) for pick in own) and task not in late:
                task.writer.outcome = Failed(CoreError(_NOT_FINITE, code="model_failed"))
            if task not in late and not task.writer.outcome:
                commits[task] = task.writer.commit(task.draft, own)
        Redrawer(self._runner, handle, tasks, self._vocabulary.mask_words).run(commits)
        self._work_in_background(list(commits))
        for task in tasks:
            if task.background:
                task.draft, task.masks = Draft(), None
            if task in late or task.background:
                task.sequence.advance(len(task.sequence.tokens))
            else:
                self._follow(task, len(task.sequence.tokens))

    def _work_in_background(self, tasks: list[Task]) -> None:
        """A task whose background work is not done in a moment sits steps out until it is."""
        self._masker.work_in_background(
            [task for task in tasks if task.writer.needs_background_work and not task.writer.outcome]
        )

    def _open_masks(self, tasks: list[Task]) -> Mask:
        return np.full((sum(task.draft.rows for task in tasks), self._vocabulary.mask_words), -1, np.int32)

    def _follow(self, task: Task, computed: int) -> None:
        self._drafted += len(task.draft.tokens)
        self._accepted += task.follow(computed)
        task.draft, task.masks = Draft(), None
        self._report(task)
        if task.slow and not task.writer.outcome and task.writer.masked:
            self._masker.start_aside(task)

    def _report(self, task: Task) -> None:
        self._forced += task.writer.forced - task.forced
        task.forced = task.writer.forced
        if task.writer.outcome:
            self.remove(task.job)  # first, so that whoever hears of the end finds its blocks returned
        task.report()
        if task.writer.outcome:
            self.remove(task.job)
