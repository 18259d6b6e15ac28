"""Draws from a screened head, against the toolkit's draws from all the logits of the exact one."""

import numpy as np
import pytest
from attrs import evolve

from socore.platform import Draw, pick
from socore_native.library import BYTES, SHORTS, Head
from socore_native.memory import Arena
from socore_native.packing import Packer
from socore_native.sampler import Sampler

WIDTH, INPUTS, ROWS = 4001, 64, 12
WEIGHTS = np.random.default_rng(0).normal(0, 5 / INPUTS**0.5, (WIDTH, INPUTS)).astype(np.float32)
WEIGHTS[:-400] /= 2  # As in a real vocabulary, the tokens that are ever likely are few and lie together.
DRAWS = [
    Draw(logprobs=20),
    Draw(logprobs=0, token=77),
    Draw(temperature=0.7),
    Draw(temperature=1.0, logprobs=3),
    Draw(temperature=3.0, top_k=5),
    Draw(temperature=2.0, top_p=0.8),
    Draw(temperature=2.0, min_p=0.05, top_k=40, top_p=0.9),
    Draw(temperature=1e-30),
    Draw(repetition_penalty=2.0, repeated={*range(0, WIDTH, 2), WIDTH + 50}, logprobs=5),
    Draw(temperature=1.0, repetition_penalty=0.5, repeated=range(99), bias={5: 14.0, 6: -np.inf, 2**20: 1.0}),
]


@pytest.fixture
def sampler(kernels):
    pool, arena = kernels.pool_new(2), Arena()
    (exact,), (screen,) = (Packer(kernels, pool, arena, SHORTS).matrix(WEIGHTS, to) for to in (SHORTS, BYTES))
    head = Head(exact, screen, arena.take(8 * exact.outputs), WIDTH)
    kernels.head_measure(pool, head)
    yield Sampler(kernels, pool, arena, head)
    kernels.pool_free(pool)


@pytest.fixture
def hidden():
    return np.random.default_rng(1).normal(size=(ROWS, INPUTS)).astype(np.float32)


def exact_logits(sampler, hidden):
    """They have the head's own rounding, which decides near ties."""
    picks = sampler.sample(hidden, None, [Draw(logprobs=WIDTH)] * ROWS)
    logprobs = np.array([[logprob for _, logprob in sorted(one.top)] for one in picks], np.float32)
    logits = logprobs + np.logaddexp.reduce(hidden @ WEIGHTS.T, axis=1, keepdims=True)
    np.testing.assert_allclose(logits, hidden @ WEIGHTS.T, atol=0.01)
    return logits


def varied(draw):
    return [evolve(draw, uniform=uniform) for uniform in np.random.default_rng(2).random(ROWS)]


@pytest.mark.parametrize("head", ["screened", "unscreened", "capped"])
def test_draws_are_the_toolkits(sampler, hidden, head):
    logits, random = exact_logits(sampler, hidden), np.random.default_rng(3)
    if head == "unscreened":
        sampler.head.screen.memory = None
    elif head == "capped":
        sampler.head.soft_cap, logits = 15, 15 * np.tanh(logits / 15)
    allowed = random.random((ROWS, WIDTH + -WIDTH % 32)) < np.resize([0, 0.002, 0.3, 1, 1, 1], (ROWS, 1))
    allowed[:, 1000] = True
    masks = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
    for draws in map(varied, DRAWS):
        for row, found in enumerate(sampler.sample(hidden, masks, draws)):
            ids = np.flatnonzero(allowed[row, :WIDTH])
            expected = pick(logits[row, ids], draws[row], ids)
            if found.token != expected.token and head != "unscreened":
                # Screened logits move the edges between tokens a little, and the draw may lie on one.
                nudge = 1e-4 * np.sign(found.token - expected.token)
                expected = pick(logits[row, ids], evolve(draws[row], uniform=draws[row].uniform + nudge), ids)
            assert found.token == expected.token, draws[row]
            assert found.logprob == pytest.approx(expected.logprob, abs=3e-3)
            assert [token for token, _ in found.top] == [token for token, _ in expected.top]
            assert dict(found.top) == pytest.approx(dict(expected.top), abs=3e-3)


def test_a_draw_depends_on_no_other_row(sampler, hidden):
    draws = [evolve(draw, uniform=0.4) for draw in (*DRAWS, Draw(), Draw())]
    alone = [sampler.sample(hidden[row : row + 1], None, [draw])[0] for row, draw in enumerate(draws)]
    assert sampler.sample(hidden, None, draws) == alone


def test_logits_that_a_soft_cap_makes_equal_give_one_pick_in_any_batch(sampler, hidden):
    sampler.head.soft_cap = 1
    greedy = [Draw()] * (ROWS - 1)
    mixed = sampler.sample(hidden, None, [*greedy, Draw(temperature=1.0)])
    assert sampler.sample(hidden[:-1], None, greedy) == mixed[:-1]


def test_asking_for_log_probabilities_changes_no_pick(sampler, hidden):
    """These fall among the first tokens, which are unlikely and so keep their screened logits."""
    draws = [Draw(temperature=1.0, uniform=uniform) for uniform in np.geomspace(1e-9, 1e-3, 96)]
    rows = np.repeat(hidden[:1], len(draws), 0)
    reported = sampler.sample(rows, None, [evolve(draw, logprobs=200) for draw in draws])
    assert [one.token for one in sampler.sample(rows, None, draws)] == [one.token for one in reported]


@pytest.mark.parametrize("draw", [Draw(temperature=0.7), Draw(logprobs=5), Draw(temperature=2.0, top_k=5)])
def test_most_of_the_exact_head_is_not_read(sampler, kernels, hidden, draw):
    sampler.sample(hidden, None, varied(draw))
    assert 0 < sampler.exact_panels < 0.2 * ROWS * WIDTH / kernels.matrix_panel()
