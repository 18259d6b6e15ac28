import queue
import threading

import pytest
from attrs import evolve

from socore._errors import UnavailableError
from socore.backend import CompiledGrammar, Matcher, Regex
from tests.engine.simulated import SimulatedRunner, collect, job, run, running, submit
from tests.live import PATIENCE, wait_until


class Troubled(CompiledGrammar, Matcher):
    """A real matcher that calls `trouble` with the name of each method first."""

    def __init__(self, grammar, trouble):
        self._matcher, self._trouble = grammar.matcher(), trouble

    def matcher(self):
        self._trouble("matcher")
        return self

    def fill_mask(self, row):
        self._trouble("fill_mask")
        self._matcher.fill_mask(row)

    def accept(self, token):
        return self._trouble("accept") is not False and self._matcher.accept(token)


def troubled(prepared, trouble):
    return evolve(prepared, grammar=Troubled(prepared.grammar, trouble), abilities=frozenset())


class Panic(BaseException):
    pass


@pytest.mark.parametrize("method", ["matcher", "fill_mask", "accept"])
@pytest.mark.parametrize("error", [ValueError, Panic])
def test_a_matcher_that_raises_costs_its_own_request_alone(vocabulary, prepare, method, error):
    def trouble(name):
        if name == method:
            raise error("out of order")

    digits = prepare(Regex(r"\d+"))
    with running(SimulatedRunner(vocabulary, ["123"]), vocabulary) as engine:
        bad, good = run(engine, *(job(vocabulary, constraint=c) for c in (troubled(digits, trouble), digits)))
    assert "out of order" in bad.error.message
    assert good.text == "123"


def test_a_matcher_that_refuses_what_it_allowed_fails_the_request(write, prepare):
    written = write("1", constraint=troubled(prepare(Regex(r"\d")), lambda name: name != "accept"))
    assert written.error.code == "backend_failed"


def test_a_slow_grammar_sits_out_while_the_others_go_on(vocabulary, prepare):
    entered, go = threading.Event(), threading.Event()

    def stall(name):
        if name == "fill_mask":
            entered.set()
            go.wait(PATIENCE)

    digits = prepare(Regex(r"\d+"))
    with running(SimulatedRunner(vocabulary, ["12345"]), vocabulary) as engine:
        slow = submit(engine, job(vocabulary, constraint=troubled(digits, stall)))
        entered.wait(PATIENCE)
        assert run(engine, job(vocabulary, constraint=digits))[0].text == "12345"
        assert slow.empty()
        go.set()
        assert collect(slow).text == "12345"


def test_a_sink_that_raises_does_not_stop_the_engine(vocabulary):
    with running(SimulatedRunner(vocabulary, ["fine"]), vocabulary) as engine:
        engine.submit(job(vocabulary, stream=True), lambda event: 1 / 0)
        assert run(engine, job(vocabulary))[0].text == "fine"


def test_when_the_runner_fails_every_job_hears_of_it(vocabulary):
    deaths, submitted = queue.SimpleQueue(), threading.Event()
    runner = SimulatedRunner(vocabulary, sequences=1)
    runner.forward = lambda batch: submitted.wait(PATIENCE) / 0
    with running(runner, vocabulary, deaths.put) as engine:
        streams = [submit(engine, job(vocabulary)) for _ in range(3)]
        submitted.set()
        assert [collect(events).error.status for events in streams] == [503] * 3
        assert isinstance(deaths.get(timeout=PATIENCE), ZeroDivisionError)
        assert not engine.alive
        with pytest.raises(UnavailableError):
            submit(engine, job(vocabulary))


def test_closing_fails_the_unfinished_jobs(vocabulary):
    with running(SimulatedRunner(vocabulary, blocks=4096, context=16384), vocabulary) as engine:
        events = submit(engine, job(vocabulary, max_tokens=16000, ignore_eos=True))
        wait_until(lambda: engine.stats().running)
        engine.close()
        assert collect(events).error.status == 503
