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


def stalling(prepared, go):
    return troubled(prepared, lambda name: (name == "fill_mask" and go.wait(2 * PATIENCE)) or None)


# Nine are more than there are quick threads. With six blocks, the slow one is preempted and comes back.
@pytest.mark.parametrize(("count", "blocks"), [(1, 256), (9, 256), (1, 6)])
def test_slow_grammars_sit_out_while_the_others_go_on(vocabulary, prepare, count, blocks):
    go, digits, text = threading.Event(), prepare(Regex(r"\d+")), "1234567890" * 2
    with running(SimulatedRunner(vocabulary, [text], blocks=blocks), vocabulary) as engine:
        try:
            first = submit(engine, job(vocabulary, max_tokens=20, constraint=digits))
            slow = [
                submit(engine, job(vocabulary, max_tokens=20, constraint=stalling(digits, go)))
                for _ in range(count)
            ]
            assert collect(first).text == text
            assert run(engine, job(vocabulary, max_tokens=5, constraint=digits))[0].text == text[:5]
            assert all(events.empty() for events in slow)
        finally:
            go.set()
        assert {collect(events).text for events in slow} == {text}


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
