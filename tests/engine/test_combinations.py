"""Whatever options come together, a reply is valid, and the same however it was served."""

import json
import random
import re
from typing import get_args

import jsonschema_rs
import pytest
from attrs import evolve

from socore._config.settings import OnOverride
from socore._constraints.decoding.quotes.source import Passage, Source
from socore._engine import masker
from socore._engine.messages import Sampling, Thinking
from socore._plugins.pointer import steps
from socore.backend import Choice, Literal, Regex
from tests.engine.simulated import SimulatedRunner, job, run, running

pytestmark = pytest.mark.slow

TREE = {"type": "string", "maxLength": 9}
TREES = {"type": "array", "items": TREE, "uniqueItems": True, "minItems": 2}
WOOD = {
    "type": "object",
    "properties": {"trees": TREES, "age": {"type": "integer"}},
    "required": ["trees", "age"],
}
QUOTE = {"type": "string", "x-quote": True}
GROVE = {
    "type": "object",
    "properties": {
        "tree": QUOTE,
        "other": QUOTE,
        "kind": {"enum": ["oak", "oak tree", "ash", None]},
        "age": {"type": "integer", "maximum": 100},
        "planted": {"type": ["string", "null"], "format": "date"},
        "height": {"type": "number", "x-quote": True},
    },
    "required": ["tree", "kind"],
}
SOURCE = "An Oak tree of 12.5 m, and an elm, planted on 12 March 2024."
CASES = [
    (WOOD, '{"trees": ["oak", "oak", "é🦊 ash"], "age": 120}'),
    (WOOD, json.dumps({"trees": ["elm", "oak", "elm"], "age": 7}, indent=2)),
    ({**TREES, "items": {"enum": ["oak", "oak tree", "ash"]}}, '["oak", "oak", "ash", "ash"]'),
    (r"[a-z]+(; [a-z]+)+", "oak; ash; elm; oak; ash; elm"),
    (r"(?!.*elm)([a-z]+, )*", "oak, ash, elm, oak, "),
    (GROVE, '{"tree": "oak", "other": "Elm", "kind": "Oak Tree", "age": 250, "height": 12.5}'),
    (GROVE, '{"tree": "oak wood", "other": "fir", "planted": "12 March 2024", "kind": "yew", "age": "7"}'),
    (GROVE, '{"tree": "elm", "other": "elm", "height": 1,250, "planted": "N/A", "kind": None,}'),
    ({"type": "array", "items": QUOTE, "maxItems": 3}, '["elm", "Fir", "oak TREE", "an"]'),
    (("oak", "oak tree", "ash"), "Oak tree."),
    (r"\d{1,2}", "12.5 m"),
    (None, "oak, ash; é🦊 and oak, ash; elm and oak, ash"),
]


def random_job(rng, vocabulary, prepared, text, thinking):
    def sometimes(value, otherwise):
        return value if rng.random() < 0.25 else otherwise

    max_tokens = rng.choice([rng.randint(1, 45), 80])
    pieces = {token for piece in (text, *text, "<think>so</think>") for token in vocabulary.encode(piece)}
    sampling = Sampling(
        temperature=sometimes(70, 0),  # so hot that the model now and then leaves its text
        top_k=30,
        seed=rng.randrange(99),
        frequency_penalty=sometimes(2, 0),
        repetition_penalty=sometimes(1.01, 1),
        logit_bias=sometimes({rng.choice(vocabulary.encode(text)): -100, 0: 100}, {}),
        allowed_token_ids=sometimes((*pieces, *vocabulary.end_ids), None),
        logprobs=sometimes(1, None),
    )
    starts = [rng.randrange(len(text)) for _ in range(rng.choice([0, 0, 1, 3]))]
    quotes = prepared and any(each.has_quotes for each in prepared.route.expectations)
    return job(
        vocabulary,
        f"Some trees: {text[: rng.choice([9, 99])]}",
        max_tokens,
        sampling=sampling,
        constraint=prepared,
        min_tokens=sometimes(rng.randint(0, max_tokens), 0),
        stop=tuple(text[start : start + rng.randint(1, 6)] for start in starts),
        stop_token_ids=frozenset(sometimes([rng.choice(vocabulary.encode(text))], [])),
        ignore_eos=sometimes(True, False),
        finish_within_budget=rng.random() < 0.5,
        source=Source([Passage(0, SOURCE)]) if quotes else None,
        prompt_text=Source([Passage(0, rng.choice([text, ""]))]),
        decide=sometimes(True, False),
        confidence=sometimes(True, False),
        on_override=rng.choice(get_args(OnOverride)),
        thinking=thinking and evolve(thinking, budget=sometimes(rng.randrange(6), None)),
    )


def random_jobs(rng, vocabulary, prepare, constraint, text):
    """Return what the model would like to write, and the jobs."""
    leaf = Regex(constraint) if isinstance(constraint, str) else constraint
    leaf = Choice(tuple(map(Literal, leaf))) if isinstance(leaf, tuple) else leaf
    prepared = leaf and prepare(leaf, backend=rng.choice(["guidance", "xgrammar"]))
    thinking = Thinking(start="<think>", end="</think>", opened=False) if rng.random() < 0.3 else None
    texts = [f"<think>so</think>\n\n{text}" if thinking else text]
    return texts, [random_job(rng, vocabulary, prepared, text, thinking) for _ in range(8)]


def outcome(written):
    if written.error:
        return written.error.message
    end = evolve(written.end, cached_tokens=0, forward_passes=0, first_token_at=None)
    return written.reasoning, written.text, written.tokens, end


def value_at(value, pointer):
    for step in steps(pointer):
        value = value[int(step) if isinstance(value, list) else step]
    return value


def check_alone(one, written, constraint):
    if written.error:
        assert (written.error.status, written.error.code != "backend_failed") == (422, True)
        return
    end, allowed = written.end, one.sampling.allowed_token_ids
    assert end.reasoning_tokens + len(written.tokens) <= end.completion_tokens <= one.max_tokens
    if not (one.on_override == "omit" or any(each.left_out for each in end.documents)):
        # Text that is edited at the end is tokenised again.
        assert allowed is None or {token.id for token in written.tokens} <= set(allowed)
    if one.sampling.logprobs is not None:
        assert all(token.logprob is not None for token in written.tokens)
    elif not (one.confidence or one.source):  # which rate tokens for their own use
        assert all(token.logprob is None for token in written.tokens)
    if end.reason == "length":
        is_edited = any(
            each.left_out or (each.overridden and one.on_override == "omit") for each in end.documents
        )
        assert end.completion_tokens == one.max_tokens or is_edited
    elif isinstance(constraint, dict):
        jsonschema_rs.validate(constraint, json.loads(written.text))
        [document] = end.documents
        assert all(0 <= share <= 1 + 1e-6 for share in document.confidence.values())
        for pointer, place in document.sources.items():
            value = value_at(json.loads(written.text), pointer)
            assert not isinstance(value, str) or value == SOURCE[place["start"] : place["end"]]
    elif isinstance(constraint, tuple):
        assert written.text in constraint
    elif constraint:
        assert re.fullmatch(constraint, written.text)


@pytest.mark.parametrize("seed", range(2 * len(CASES)))
def test_a_reply_is_valid_and_the_same_however_it_is_served(vocabulary, prepare, monkeypatch, seed):
    rng = random.Random(seed)
    constraint, text = CASES[seed % len(CASES)]
    texts, jobs = random_jobs(rng, vocabulary, prepare, constraint, text)

    plain = {"enable_prefix_caching": False, "enable_speculation": False}
    with running(SimulatedRunner(vocabulary, texts), vocabulary, **plain) as engine:
        expected = run(engine, *jobs)
    monkeypatch.setattr(masker, "PATIENCE", rng.choice([0.0001, 1]))  # late masks, or none
    runner = SimulatedRunner(vocabulary, texts, resample=seed < len(CASES), blocks=45, tokens=24)
    with running(runner, vocabulary) as engine:
        streamed = run(engine, *(evolve(one, stream=True) for one in jobs))

    for one, alone, crowded in zip(jobs, expected, streamed, strict=True):
        check_alone(one, alone, constraint)
        if crowded.error and "repairs" in crowded.error.message:
            continue  # a stream cannot go back as far to repair a value
        assert outcome(crowded) == outcome(alone)
