"""Tiny models of each family, from a chat request to its log-probabilities, against transformers."""

import asyncio
from contextlib import closing
from functools import cache

import pytest

from socore import ConfigError, EngineArgs, Service
from tests.images.checking import check
from tests.images.pictures import noise
from tests.images.tiny import FAMILIES, TinyVisionModel
from tests.rehearsed import Rehearsed

pytestmark = pytest.mark.slow

A, B, C = noise(0, (150, 70)), noise(1, (60, 120)), noise(2, (150, 70))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return cache(lambda family: TinyVisionModel(tmp_path_factory.mktemp(family), family))


@pytest.mark.parametrize(
    ("family", "platform", "tolerance"),
    [
        *((family, "cpu", 1e-3) for family in FAMILIES),
        ("idefics3", "native", 1e-2),
        ("gemma3", "rehearsed", 3e-2),
        ("qwen2_vl", "rehearsed", 3e-2),
    ],
)
def test_log_probabilities_are_those_of_transformers(tiny, family, platform, tolerance):
    model, on_cuda = tiny(family), platform == "rehearsed"
    # Steps so short end within images, and blocks so small are shared from within them.
    settings = {"max_num_batched_tokens": 64 if on_cuda else 21, "block_size": 16, "max_num_seqs": 4}
    args = EngineArgs(
        model=model.folder, platform=platform, dtype="float16", kv_cache_memory_bytes=2**20, **settings
    )

    async def run(service):
        await check(service, model, [A, "One\n", B, "two"], tolerance)
        if not on_cuda:  # Triton's interpreter is slow.
            assert await check(service, model, [A, "One\n", B, "three"], tolerance) >= 16
            assert await check(service, model, [C, "One\n", B, "two"], tolerance) == 0
            await asyncio.gather(
                *(check(service, model, ["x" * n, B, A, "?"], tolerance) for n in (1, 9, 20))
            )

    with closing(Service(args, plugins={"rehearsed": Rehearsed()} if on_cuda else None)) as service:
        asyncio.run(run(service))


def test_an_option_that_the_processor_lacks_is_refused(tiny):
    with pytest.raises(ConfigError, match=r"no `max_pixel`.*max_pixels"):
        Service(EngineArgs(model=tiny("qwen2_vl").folder, mm_processor_kwargs={"max_pixel": 4}))
