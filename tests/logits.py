"""Compares the cpu platform's log-probabilities with those of transformers."""

import numpy as np
import pytest
import torch

from socore.platform import Draw, EngineArgs
from socore.testing import Chunk, make_batch
from socore_cpu.runner import CpuRunner

TOKENS = np.random.default_rng(0).integers(3, 200, 40).tolist()
YARN = {"rope_type": "yarn", "rope_theta": 1000.0, "factor": 4.0, "original_max_position_embeddings": 32}


def assert_matches(checkpoint, expected, *, tolerance=1e-3, **settings):
    """Run TOKENS in chunks over scattered blocks, and compare the last row of each chunk."""
    runner = CpuRunner(checkpoint, EngineArgs(block_size=8, kv_cache_memory_bytes=2**23, **settings))
    expected = torch.as_tensor(expected).log_softmax(1)
    for start, end in ((0, 19), (19, 20), (20, 22), (22, 40)):
        batch = make_batch([Chunk(TOKENS[:end], [4, 1, 7, 0, 2], start)], 8)
        (pick,) = runner.sample(runner.forward(batch), None, [Draw(logprobs=50)])
        ids, logprobs = zip(*pick.top, strict=True)
        assert logprobs == pytest.approx(expected[end - 1, list(ids)].tolist(), abs=tolerance)
