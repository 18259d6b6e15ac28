"""Random legal tokens through random schemas never finish a reply that another validator rejects."""

import json
import random

import jsonschema
import numpy as np
import pytest

from socore._constraints.decoding.bitmask import has
from socore._constraints.decoding.guide import Guide
from socore._errors import ConstraintError
from tests.constraints.compiling import prepare
from tests.constraints.stand_ins import BYTES
from tests.schema import generating

pytestmark = pytest.mark.slow

END = BYTES.end_ids[0]
# Any legal token may be drawn. These are favoured, so that replies are short and meet the schemas' keywords.
WEIGHTS = {END: 400} | dict.fromkeys(b'"]}', 60) | dict.fromkeys(b"ab,[{", 40) | dict.fromkeys(b"c0123", 15)


def random_reply(prepared, rng):
    """Return a reply that the guide lets end, or None if a check fails or it goes on too long."""
    guide, row = Guide(prepared), np.empty(BYTES.mask_words, np.int32)
    for _ in range(80):
        guide.fill_mask(row)
        guide.narrow(row)
        legal = [token for token in range(len(BYTES.tokens)) if has(row, token)]
        assert legal, bytes(guide.text)
        (token,) = rng.choices(legal, [WEIGHTS.get(token, 1 if token < 128 else 0.1) for token in legal])
        if token in BYTES.end_ids:
            # Where nothing is left to the checks, the grammar has to be right without the final one.
            return None if prepared.checked_on_text and guide.finish() else guide.text.decode()
        assert guide.advance(token)
        if guide.fault:
            return None
    return None


def test_no_finished_reply_is_invalid(alone):
    finished = 0
    for seed in range(40):
        rng = random.Random(seed)
        raw = generating.schema(rng, depth=2)
        try:
            prepared = prepare(alone, raw, disable_additional_properties=seed % 2 == 0)
        except ConstraintError:
            continue
        judge = jsonschema.Draft202012Validator(raw)
        for text in filter(None, (random_reply(prepared, rng) for _ in range(6))):
            assert judge.is_valid(json.loads(text)), (seed, raw, text)
            finished += 1
    assert finished > 60
