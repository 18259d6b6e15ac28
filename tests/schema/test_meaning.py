"""Rewriting keeps a schema's meaning, and the checks cover whatever is loosened."""

import random

import jsonschema
import pytest

from socore._errors import ConstraintError
from tests.schema import generating
from tests.schema.fitting import failed_checks, lowered

pytestmark = pytest.mark.slow

DROPPABLE = [
    *("pattern", "allOf", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "multipleOf"),
    *("prefixItems", "minItems", "maxItems", "patternProperties", "minProperties", "maxProperties", "enum"),
]


def compare(seed):
    """Return how many of the values were valid, and whether the schema was exact."""
    rng = random.Random(seed)
    raw = generating.schema(rng)
    judge = jsonschema.Draft202012Validator(raw)
    values = [(value, judge.is_valid(value)) for value in (generating.value(rng) for _ in range(40))]
    lacking = rng.sample(DROPPABLE, rng.choice([0, 0, 2, 6]))
    try:
        opened = lowered(raw, lacking=lacking)
    except ConstraintError as error:
        assert "no value can satisfy" in error.message
        assert not any(valid for _, valid in values), (seed, raw)
        return 0, True
    for result in (opened, lowered(raw, closed=True, lacking=lacking)):
        grammar = jsonschema.Draft202012Validator(result.schema)
        assert not result.refused
        for value, valid in values:
            context = (seed, raw, result.schema, value)
            if not grammar.is_valid(value):
                assert not (valid and result is opened), context
            elif result.exact:
                assert valid, context
            else:
                assert valid == (not any(failed_checks(raw, result.check_tree, value))), context
    return sum(valid for _, valid in values), opened.exact


@pytest.mark.parametrize("batch", range(4))
def test_random_schemas_keep_their_meaning(batch):
    valid, exact = zip(*map(compare, range(150 * batch, 150 * (batch + 1))), strict=True)
    # The sample has to reach both verdicts and both tiers, or the comparison shows nothing.
    assert 0.1 < sum(valid) / (40 * len(valid)) < 0.9
    assert 0.1 < sum(exact) / len(exact) < 0.95
