"""A constraint leaves a valid value as the model meant it, and reports just the part that it changed."""

import copy
import json
import random

import jsonschema_rs
import pytest

from socore._plugins.pointer import as_pointer
from tests.engine.reply.intending import IntendingRunner
from tests.engine.simulated import job, run, running

pytestmark = pytest.mark.slow

LEAVES = [  # a schema, valid values, and invalid ones
    ({"type": "integer", "minimum": 0, "maximum": 100}, [0, 12, 100], [250, -3, 0.75, "many", None]),
    ({"type": "number"}, [25.5, -0.125, 7], ["heavy", None, True]),
    ({"type": "boolean"}, [True, False], ["perhaps", None]),
    ({"type": "string"}, ["", "PR #42, C#", 'a "b"\n', "Zoë 北京 🦊"], [None, {"a": 1}]),
    ({"type": ["string", "null"]}, [None, "oak"], [["oak"]]),
    ({"type": "string", "minLength": 2, "maxLength": 5}, ["ab", "alder"], ["sycamore tree", "a", None]),
    ({"type": "string", "pattern": r"^[A-Z]{2}-\d{3}$"}, ["QX-118"], ["QX 118", "QX-1185", "QX-1"]),
    ({"type": "string", "format": "date"}, ["2024-02-29"], ["next week", "2023-02-30"]),
    ({"enum": ["positive", "negative", "post"]}, ["positive", "post"], ["poor", "neutral", "posts", 3]),
    (
        {"type": "array", "items": {"enum": [1, 2]}, "minItems": 1, "maxItems": 2},
        [[1], [2, 1]],
        [[], [1, 2, 1]],
    ),
]
KEYS = ["id", "name", "limit", "offset", "total", "total_due", "città", "a/b"]
BACKENDS = ["guidance", "xgrammar", "outlines", "lm-format-enforcer"]


def random_case(rng, path=()):
    """Return a schema, a valid instance, and for each leaf of that its path and the invalid values."""
    shape = "object" if not path else rng.choice(["leaf"] * 4 + ["object", "array"] * (len(path) < 2))
    if shape == "leaf":
        schema, valid, invalid = rng.choice(LEAVES)
        return schema, rng.choice(valid), [(path, invalid)]
    if shape == "array":
        schema, item, leaves = random_case(rng, (*path, 0))
        return {"type": "array", "items": schema}, [item, copy.deepcopy(item)], leaves
    cases = {key: random_case(rng, (*path, key)) for key in rng.sample(KEYS, rng.randint(2, 4))}
    required = [key for key in cases if rng.random() < 0.5]
    present = [key for key in cases if key in required or rng.random() < 0.7] or list(cases)
    schema = {
        "type": "object",
        "properties": {key: case[0] for key, case in cases.items()},
        "required": required,
        "additionalProperties": False,
    }
    return (
        schema,
        {key: cases[key][1] for key in present},
        [leaf for key in present for leaf in cases[key][2]],
    )


def disordered(rng, value):
    if isinstance(value, list):
        return [disordered(rng, item) for item in value]
    if not isinstance(value, dict):
        return value
    members = [(key, disordered(rng, item)) for key, item in value.items()] + [("zone", 5)] * rng.randrange(2)
    return dict(rng.sample(members, len(members)))


def without_added_nulls(value, like):
    if isinstance(value, list):
        return [without_added_nulls(*pair) for pair in zip(value, like, strict=True)]
    if not isinstance(value, dict):
        return value
    return {k: without_added_nulls(v, like.get(k)) for k, v in value.items() if k in like or v is not None}


@pytest.mark.parametrize("seed", range(24))
def test_the_model_gets_what_it_meant_or_is_told_where_not(vocabulary, prepare, seed):
    rng = random.Random(seed)
    schema, instance, leaves = random_case(rng)
    prepared = prepare(schema, backend=BACKENDS[seed % 4])

    def answer(value):
        with running(IntendingRunner(vocabulary, value), vocabulary) as engine:
            [written] = run(
                engine,
                job(
                    vocabulary,
                    max_tokens=480,
                    constraint=prepared,
                    stream=seed % 3 == 0,
                    on_override="report",
                ),
            )
        assert written.end.reason == "stop", written.text
        jsonschema_rs.validate(schema, reply := json.loads(written.text))
        [document] = written.end.documents
        return reply, (*document.overridden, *document.left_out)

    assert answer(instance) == (instance, ())
    reply, overridden = answer(disordered(rng, instance))
    assert (without_added_nulls(reply, instance), overridden) == (instance, ())
    for path, invalid in rng.sample(leaves, min(2, len(leaves))):
        meant = copy.deepcopy(instance)
        _holder(meant, path)[path[-1]] = rng.choice(invalid)
        reply, overridden = answer(meant)
        holder, step = _holder(reply, path), path[-1]
        is_item = isinstance(step, int)
        is_absent = len(holder) < len(_holder(meant, path))
        if _holder(meant, path)[step] is None and (is_absent or holder[step] == ""):
            assert overridden == (), meant
        else:
            assert overridden == (as_pointer(path[:-1] if is_absent and is_item else path),), meant
        if is_absent and is_item:
            holder.insert(step, None)
        holder[step] = _holder(meant, path)[step]
        assert reply == meant


def _holder(value, path):
    for step in path[:-1]:
        value = value[step]
    return value
