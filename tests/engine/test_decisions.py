"""Options are scored whole, over a trie, and the reply is the likeliest."""

import json

import numpy as np
import pytest
from attrs import evolve

from socore.backend import Choice, Literal
from tests.engine.simulated import TURN, SimulatedRunner, job, run, running

pytestmark = pytest.mark.slow

OPTIONS = [f"{a}_{b}" for a in ("card", "cash", "top_up", "pin") for b in ("lost", "fee", "fee_twice")]
OPTIONS += [*"abcdefghijklmnopqrstuvwxyz", "card", "é🦊"]
CHOICE = Choice(tuple(map(Literal, OPTIONS)))
SCHEMA = {"type": "object", "properties": {"v": {"enum": OPTIONS}}, "required": ["v"]}


def logprob(runner, history, tokens, enders):
    """The plain way: each option from the start, with a softmax at every token."""
    total = 0.0
    for step, choices in enumerate([*([token] for token in tokens), enders]):
        logits = runner._logits([*history, *tokens[:step]]).astype(np.float64)
        total += np.logaddexp.reduce(logits[choices]) - np.logaddexp.reduce(logits)
    return total


def shares(logprobs, options=OPTIONS):
    return dict(zip(options, np.exp(logprobs - np.logaddexp.reduce(logprobs)), strict=True))


def rate(vocabulary, prepare, runner, options, priors=(), jobs=1):
    """Return what came of each job, and the shares that scoring each option alone gives."""
    priors = dict(priors)
    fields = {"constraint": prepare(Choice(tuple(map(Literal, options)))), "priors": {"": priors}}
    one = job(vocabulary, "Go on, then.", confidence=True, decide=True, **fields)
    with running(runner, vocabulary) as engine:
        rated = run(engine, *(evolve(one) for _ in range(jobs)))
        [unrated] = run(engine, evolve(one, confidence=False))
    assert unrated.text == rated[0].text
    ends = list(vocabulary.end_ids)
    logprobs = np.array([logprob(runner, one.prompt, vocabulary.encode(each), ends) for each in options])
    return rated, shares(logprobs - np.log([priors.get(name, 1) for name in options]), options)


@pytest.mark.parametrize("features", [{}, {"copies": False}, {"resample": False}])
@pytest.mark.parametrize("priors", [{}, {name: 9.0 ** -len(name) for name in OPTIONS}])
def test_a_choice_is_scored_as_if_each_option_were_alone(vocabulary, prepare, priors, features):
    few = [*OPTIONS[:12], *OPTIONS[-4:]]
    [rated], expected = rate(vocabulary, prepare, SimulatedRunner(vocabulary, **features), few, priors)
    assert rated.end.documents[0].confidence == pytest.approx(expected, rel=1e-3, abs=0)
    assert rated.text == max(expected, key=expected.get)


@pytest.mark.parametrize("priors", [{}, {name: 9.0 ** -len(name) for name in OPTIONS}])
def test_among_many_options_only_the_unlikely_are_estimated(vocabulary, prepare, priors):
    [rated], expected = rate(vocabulary, prepare, SimulatedRunner(vocabulary), OPTIONS, priors)
    found, best = rated.end.documents[0].confidence, max(expected, key=expected.get)
    assert rated.text == best
    assert found != pytest.approx(expected, rel=1e-3, abs=0)
    for name in OPTIONS:
        ratio, true_ratio = found[name] / found[best], expected[name] / expected[best]
        assert ratio == pytest.approx(true_ratio, rel=1e-3) or (0 < ratio < 0.25 and true_ratio < 0.25)


def test_the_shares_depend_on_neither_the_load_nor_the_runner(vocabulary, prepare):
    found, passes = [], []
    for limits in ({}, {"copies": False}, {"tokens": 5}, {"sequences": 4}, {"blocks": 9}, {"block_size": 16}):
        rated, _ = rate(vocabulary, prepare, SimulatedRunner(vocabulary, **limits), OPTIONS, jobs=3)
        found += [each.end.documents[0].confidence for each in rated]
        passes.append(rated[0].end.forward_passes)
    assert all(each == found[0] for each in found)
    assert passes[0] < passes[1] / 3


def test_a_thousand_options_cost_few_rows_where_the_model_is_sure(vocabulary, prepare):
    options = [f"item_{number}" for number in range(1024)]
    runner, constraint = SimulatedRunner(vocabulary, ["item_617"]), Choice(tuple(map(Literal, options)))
    with running(runner, vocabulary) as engine:
        [rated] = run(engine, job(vocabulary, constraint=prepare(constraint), confidence=True, decide=True))
    assert rated.text == "item_617"
    assert len(rated.end.documents[0].confidence) == len(options)
    assert sum(len(batch.tokens) for batch in runner.batches) < 32


def test_an_enum_is_scored_where_it_stands(vocabulary, prepare):
    runner = SimulatedRunner(vocabulary, ['{"v": "'])
    with running(runner, vocabulary) as engine:
        fields = {"constraint": prepare(SCHEMA), "decide": True}
        full, pruned = run(
            engine, one := job(vocabulary, confidence=True, **fields), job(vocabulary, **fields)
        )
    assert one.prompt[-1] == TURN
    history, enders = [*one.prompt, *vocabulary.encode('{"v":')], list(vocabulary.starting_with(b'"'))
    expected = shares(
        np.array([logprob(runner, history, vocabulary.encode(f' "{o}'), enders) for o in OPTIONS])
    )
    best, [document] = max(expected, key=expected.get), full.end.documents
    assert json.loads(full.text) == json.loads(pruned.text) == {"v": best}
    assert (
        document.options["/v"][best] == document.confidence["/v"] == pytest.approx(expected[best], rel=1e-2)
    )


def test_each_item_and_each_kind_of_option_is_decided(write, prepare):
    schema = {"type": "array", "items": {"enum": [1, 12, True, None, "x"]}}
    priors = {"/*": {"1": 1, "12": 1, "true": 1, "null": 1, "x": 1}}
    written = write(
        '[12, 1, null, "x", true]', constraint=prepare(schema), decide=True, priors=priors, confidence=True
    )
    assert json.loads(written.text) == [12, 1, None, "x", True]
    assert list(written.end.documents[0].options) == ["/0", "/1", "/2", "/3", "/4"]


def test_confidence_alone_leaves_the_reply_as_it_was(write, prepare):
    plain, rated = (write("cash_fee", constraint=prepare(CHOICE), confidence=each) for each in (False, True))
    assert plain.text == rated.text == "cash_fee"
    assert rated.end.documents[0].confidence["cash_fee"] > 0.99
