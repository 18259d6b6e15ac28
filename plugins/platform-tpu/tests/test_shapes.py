"""Padding steps to the shapes that warm-up compiled."""

import numpy as np

import socore_tpu
from socore.platform import Limits
from socore.testing import Chunk, make_batch
from socore_tpu.shapes import Shapes, make_sweeps

DEFAULTS = {name: option["default"] for name, option in socore_tpu.options_schema()["properties"].items()}
LIMITS = Limits(blocks=10**5, block_size=16, context=5000, sequences=50, tokens=300, logit_rows=64)


def test_any_step_has_a_warmed_shape_and_each_token_one_lane():
    shapes, random = Shapes(LIMITS, DEFAULTS), np.random.default_rng(0)
    for _ in range(200):
        sequences = int(LIMITS.sequences ** random.random() + 0.5)
        extra = int((LIMITS.tokens - sequences + 1) ** random.random() - 0.5)
        counts = 1 + random.multinomial(extra, random.dirichlet([0.3] * sequences))
        starts = random.integers((LIMITS.context - counts) ** random.random() + 1)
        chunks = [
            Chunk([0] * (start + count), range(index * 400, index * 400 + 400), start)
            for index, (start, count) in enumerate(zip(starts, counts, strict=True))
        ]
        batch = make_batch(chunks, 16)
        shape = shapes.fit(batch)
        assert shape in shapes.with_tokens(shape.tokens)

        served = []
        for sweep in make_sweeps(batch, shape):
            tokens = np.flatnonzero(sweep.places >= 0)
            lanes, depths = np.divmod(sweep.places[tokens], shape.depth)
            positions = sweep.positions[lanes, depths]
            assert (sweep.queries[lanes, depths] == tokens).all()
            assert (positions == batch.positions[tokens]).all()
            assert (sweep.tables[lanes, positions // 16] == batch.slots[tokens] // 16).all()
            served += tokens.tolist()
        assert served == list(range(len(batch.tokens)))
