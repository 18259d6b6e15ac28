import random

import pytest

from socore._engine.messages import Sampling
from socore.backend import Regex
from tests.engine.simulated import SimulatedRunner, job, run, running, submit
from tests.live import wait_until

LONG = "Every request to this server begins with the very same long preamble, which fills some blocks. "


def crowd(vocabulary, seed):
    rng = random.Random(seed)
    return [
        job(
            vocabulary,
            LONG[: rng.randrange(len(LONG))] + str(rng.randrange(3)),
            max_tokens=rng.randint(1, 20),
            sampling=Sampling(temperature=rng.choice([0, 1]), top_k=20, seed=rng.randrange(3)),
        )
        for _ in range(12)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_a_crowd_in_little_memory_writes_what_each_writes_alone(vocabulary, seed):
    jobs = crowd(vocabulary, seed)
    plain = {"enable_prefix_caching": False, "enable_speculation": False}
    with running(SimulatedRunner(vocabulary), vocabulary, **plain) as engine:
        alone = [run(engine, one)[0].tokens for one in jobs]
    with running(SimulatedRunner(vocabulary, blocks=13, tokens=7, logit_rows=5), vocabulary) as engine:
        together = run(engine, *jobs)
        assert engine.stats().preemptions > 0
    assert [written.tokens for written in together] == alone


def test_a_long_prompt_is_fed_in_chunks_beside_replies_under_way(vocabulary):
    runner = SimulatedRunner(vocabulary, tokens=8)
    with running(runner, vocabulary, enable_speculation=False) as engine:
        run(engine, job(vocabulary, max_tokens=200), job(vocabulary, LONG * 2, max_tokens=1))
    shapes = [(batch.query_offsets.tolist(), len(batch.logit_rows)) for batch in runner.batches]
    assert shapes.count(([0, 1, 8], 1)) >= 3


def test_a_prefix_is_computed_once_even_when_its_requests_come_together(vocabulary):
    with running(SimulatedRunner(vocabulary), vocabulary) as engine:
        written = run(engine, *[job(vocabulary, LONG, max_tokens=2, choice=n) for n in range(3)])
    whole_blocks = len(vocabulary.encode(LONG)) // 4 * 4
    assert [one.end.cached_tokens for one in written] == [0, whole_blocks, whole_blocks]


@pytest.mark.parametrize("copies", [True, False])
def test_a_prefix_that_ends_inside_a_block_is_copied(vocabulary, copies):
    first, second = (job(vocabulary, f"One two three four five six {rest} and so on") for rest in "ab")
    with running(SimulatedRunner(vocabulary), vocabulary) as engine:
        [alone] = run(engine, second)
    with running(SimulatedRunner(vocabulary, copies=copies), vocabulary) as engine:
        _, after = (run(engine, each)[0] for each in (first, second))
    assert after.end.cached_tokens == (6 if copies else 4)
    assert after.tokens == alone.tokens


def test_a_salt_keeps_caches_apart(vocabulary):
    with running(SimulatedRunner(vocabulary), vocabulary) as engine:
        cached = [
            run(engine, job(vocabulary, LONG, 1, cache_salt=salt))[0].end.cached_tokens for salt in "aba"
        ]
    assert cached[:2] == [0, 0]
    assert cached[2] > 0


def test_the_cache_can_be_turned_off(vocabulary):
    with running(SimulatedRunner(vocabulary), vocabulary, enable_prefix_caching=False) as engine:
        assert [run(engine, job(vocabulary, LONG, 1))[0].end.cached_tokens for _ in range(2)] == [0, 0]


def test_an_aborted_job_returns_its_blocks_and_falls_silent(vocabulary):
    with running(SimulatedRunner(vocabulary, blocks=4096, context=16384), vocabulary) as engine:
        endless = job(vocabulary, max_tokens=16000, ignore_eos=True)
        events = submit(engine, endless)
        wait_until(lambda: engine.stats().running)
        engine.abort(endless)
        wait_until(lambda: engine.stats().kv_usage == 0)
    assert events.empty()


def test_a_script_longer_than_a_step_is_scored_token_by_token(vocabulary):
    with running(SimulatedRunner(vocabulary, logit_rows=3), vocabulary) as engine:
        [made] = run(engine, job(vocabulary, max_tokens=10, sampling=Sampling(logprobs=2)))
        script = tuple(token.id for token in made.tokens)
        [scored] = run(engine, job(vocabulary, max_tokens=10, script=script, sampling=Sampling(logprobs=2)))
    assert scored.tokens == made.tokens
    assert scored.end.forward_passes == 4


def test_cached_tokens_are_counted_for_a_reply_that_begins_with_forced_tokens(vocabulary, prepare):
    prepared = prepare(Regex(r"The number that you asked for is \d"))
    with running(SimulatedRunner(vocabulary), vocabulary) as engine:
        jobs = [job(vocabulary, LONG, constraint=prepared) for _ in range(2)]
        assert [run(engine, one)[0].end.cached_tokens for one in jobs] == [0, len(jobs[0].prompt)]
