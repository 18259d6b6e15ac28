"""Tiny models of each family, from a chat request to its log-probabilities, against transformers."""

import asyncio
import json
from contextlib import closing
from functools import cache

import numpy as np
import pytest

from socore import ConfigError, EngineArgs, Service
from tests.images.pictures import noise, user
from tests.images.tiny import FAMILIES, PATCH, TinyVisionModel
from tests.platforms.test_cuda_runner import Rehearsed

A, B, C = noise(0, (150, 70)), noise(1, (60, 120)), noise(2, (150, 70))
LETTERS = list(range(64, 90))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return cache(lambda family: TinyVisionModel(tmp_path_factory.mktemp(family), family))


async def post(service, path, items, **fields):
    reply = await service.handle(
        "POST", path, {}, json.dumps({"messages": [user(*items)], **fields}).encode()
    )
    assert reply.status == 200, reply.body
    return json.loads(reply.body)


async def check(service, model, items, tolerance):
    """Return how many of the prompt's patches were cached."""
    fields = {
        "temperature": 0,
        "max_tokens": 3,
        "logprobs": True,
        "top_logprobs": 20,
        "allowed_token_ids": LETTERS,
    }
    reply = await post(service, "/v1/chat/completions", items, **fields)
    steps = reply["choices"][0]["logprobs"]["content"]
    prompt, expected = model.logprobs(items, [ord(step["token"]) - 33 for step in steps])
    assert (await post(service, "/tokenize", items))["tokens"] == prompt
    for step, row in zip(steps, expected[:, LETTERS].log_softmax(1), strict=True):
        found = {ord(one["token"]) - ord("a"): one["logprob"] for one in step["top_logprobs"]}
        np.testing.assert_allclose(list(found.values()), row[list(found)], atol=tolerance)
    return prompt[: reply["usage"]["prompt_tokens_details"]["cached_tokens"]].count(PATCH)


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
