"""Who gets a step, counted in steps and never in seconds."""

import threading

import pytest

from socore._constraints.decoding import ending
from socore._constraints.decoding.repair import rollback
from socore._engine.blocks import BlockPool
from socore._engine.messages import Job
from socore._engine.pace import Pace
from socore._engine.scheduler import Scheduler
from socore._engine.sequence import Sequence
from socore.backend import Regex
from socore.platform import Limits
from tests.engine.simulated import SimulatedRunner, collect, job, run, running, submit
from tests.live import PATIENCE, wait_until

pytestmark = pytest.mark.slow


class Steps:
    """A scheduler whose sequences write a token in each step that reaches their end."""

    def __init__(self, blocks=4096, seats=8):
        limits = Limits(blocks=blocks, block_size=4, context=9999, sequences=seats, tokens=64, logit_rows=64)
        self.pool = BlockPool(blocks)
        self.scheduler = Scheduler(limits, self.pool, prefill=32)
        self.ends, self.finished, self.made = {}, [], 0

    def add(self, prompt, reply=1, **fields):
        self.made += 1
        sequence = Sequence(
            Job(prompt=(self.made,) * prompt, max_tokens=reply, **fields), self.pool, 4, shared=True
        )
        self.ends[sequence] = prompt + reply
        self.scheduler.add(sequence)
        return sequence

    def step(self):
        schedule = self.scheduler.schedule()
        assert schedule
        for sequence, count in schedule.items():
            sequence.tokens += [0] * (count == sequence.pending)
            sequence.advance(sequence.computed + count)
            if len(sequence.tokens) == self.ends[sequence]:
                self.scheduler.remove(sequence)
                self.finished.append(sequence)
        return schedule

    def until(self, sequence, meanwhile=lambda: None):
        for count in range(1, 2000):
            meanwhile()
            self.step()
            if sequence in self.finished:
                return count
        raise AssertionError("It starves.")


def test_a_short_request_shares_the_next_step_with_a_long_prompt():
    steps = Steps()
    long = steps.add(3200)
    steps.step()
    short = steps.add(10)
    assert steps.step() == {short: 10, long: 22}


def test_a_short_request_takes_a_seat_from_one_with_many_choices():
    steps, request = Steps(), object()
    choices = [steps.add(4, 50, request=request) for _ in range(16)]
    for _ in range(3):
        steps.step()
    assert steps.until(steps.add(10, 2)) == 2
    assert steps.scheduler.preemptions == 1
    for choice in choices:
        if choice not in steps.finished:
            steps.until(choice)
    assert [len(choice.tokens) for choice in choices] == [54] * 16


def test_a_lower_priority_goes_first_and_takes_the_seat():
    steps = Steps(seats=1)
    running = steps.add(4, 5)
    steps.step()
    late, usual, urgent = (steps.add(4, 2, priority=priority) for priority in (1, 0, -1))
    steps.until(late)
    assert steps.finished == [urgent, usual, running, late]


@pytest.mark.parametrize(("blocks", "seats"), [(4096, 8), (4096, 1), (90, 8)])
@pytest.mark.parametrize("priority", [0, 5])
def test_a_long_prompt_outlasts_an_endless_stream_of_short_ones(blocks, seats, priority):
    steps = Steps(blocks, seats)
    for _ in range(8):
        steps.add(32, 3)
    steps.step()
    long = steps.add(320, 3, priority=priority)
    assert steps.until(long, lambda: len(steps.scheduler.waiting) > 4 or steps.add(32, 3)) < 200


def test_a_cached_history_counts_as_short():
    steps = Steps()
    steps.until(steps.add(2000))
    steps.add(1000)
    steps.step()
    steps.made = 0
    assert steps.until(steps.add(2010)) == 1


def test_the_odds_that_a_draft_needs_rise_with_the_load():
    pace = Pace(free_rows=12)
    alone, beside_a_prompt, crowded = pace.odds(1, 0, 1), pace.odds(1, 100, 1), pace.odds(48, 0, 1)
    assert alone < 0.1 < pace.odds(1, 0, 12) < 0.5 < pace.odds(12, 0, 1)
    assert 0.9 < beside_a_prompt < crowded < 1


def test_drafts_are_bolder_where_a_row_costs_little_beside_the_engines_own_work():
    assert Pace(12, row_seconds=0.0001).odds(8, 0, 2) < 0.5 < Pace(12, row_seconds=0.01).odds(8, 0, 2)


def test_a_runner_that_declares_no_free_rows_is_timed_and_then_serves(vocabulary):
    runner = SimulatedRunner(vocabulary, ["Yes."], free_rows=None)
    with running(runner, vocabulary) as engine:
        assert sorted({len(batch.tokens) for batch in runner.batches}) == [1, 32]
        assert run(engine, job(vocabulary))[0].text == "Yes."


def test_others_go_on_while_a_repair_is_worked_out(vocabulary, prepare, monkeypatch):
    reached, go_on, diagnose = threading.Event(), threading.Event(), rollback.RejectedValue.diagnose

    def slow(*arguments):
        reached.set()
        go_on.wait(PATIENCE)
        return diagnose(*arguments)

    monkeypatch.setattr(rollback.RejectedValue, "diagnose", slow)
    prepared = prepare({"type": "string", "not": {"pattern": "^(a)\\1"}})
    with running(SimulatedRunner(vocabulary, ['"aa"', '"b"']), vocabulary) as engine:
        repaired = submit(engine, job(vocabulary, constraint=prepared))
        assert reached.wait(PATIENCE)
        assert run(engine, job(vocabulary))[0].text == '"aa"'
        go_on.set()
        written = collect(repaired)
    assert (written.end.reason, written.end.repairs) == ("stop", 1)
    assert not written.text.startswith('"aa')


def test_no_search_for_an_ending_starts_after_its_request_has_gone(vocabulary, prepare, monkeypatch):
    searches, go_on = [], threading.Event()
    monkeypatch.setattr(
        ending, "_search", lambda *_: searches.append(None) or (go_on.wait(PATIENCE) and None)
    )
    prepared = prepare(Regex("[a-z]{500}"))
    jobs = [job(vocabulary, max_tokens=8, constraint=prepared, finish_within_budget=True) for _ in range(4)]
    with running(SimulatedRunner(vocabulary), vocabulary) as engine:
        for one in jobs:
            submit(engine, one)
        wait_until(lambda: searches)
        threads = [thread for thread in threading.enumerate() if "masks" in thread.name]
        for one in jobs:
            engine.abort(one)
        wait_until(lambda: not engine.stats().running)
        go_on.set()
    for thread in threads:
        thread.join(1)
    assert len(searches) == 1
