"""Options are scored whole, over a trie, and the reply is the likeliest."""

import json

import numpy as np
import pytest

from socore.backend import Choice, Literal
from tests.engine.simulated import TURN, SimulatedRunner, job, run, running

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


def shares(logprobs):
    return dict(zip(OPTIONS, np.exp(logprobs - np.logaddexp.reduce(logprobs)), strict=True))


@pytest.mark.parametrize("resample", [True, False])
@pytest.mark.parametrize("priors", [{}, {name: 9.0 ** -len(name) for name in OPTIONS}])
def test_a_choice_is_scored_as_if_each_option_were_alone(vocabulary, prepare, priors, resample):
    runner, fields = SimulatedRunner(vocabulary, resample=resample), {"constraint": prepare(CHOICE)}
    fields |= {"decide": True, "priors": {"": priors}}
    with running(runner, vocabulary) as engine:
        [full] = run(engine, one := job(vocabulary, confidence=True, **fields))
        fed = sum(len(batch.tokens) for batch in runner.batches)
        [pruned] = run(engine, job(vocabulary, **fields))
    scripts = [vocabulary.encode(option) for option in OPTIONS]
    logprobs = [logprob(runner, one.prompt, script, list(vocabulary.end_ids)) for script in scripts]
    expected = shares(np.array(logprobs) - np.log([priors.get(name, 1) for name in OPTIONS]))
    assert full.end.documents[0].confidence == pytest.approx(expected, rel=1e-3, abs=0)
    assert full.text == pruned.text == max(expected, key=expected.get)
    if resample:
        nodes = {tuple(script[:end]) for script in scripts for end in range(1, len(script) + 1)}
        assert fed == len(one.prompt) + len(nodes)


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
    assert pruned.end.forward_passes < full.end.forward_passes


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
