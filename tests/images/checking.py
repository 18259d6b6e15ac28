"""A service's log-probabilities against those of transformers."""

import json

import numpy as np

from tests.images.pictures import user
from tests.images.tiny import PATCH

LETTERS = list(range(64, 90))


async def post(service, path, items, **fields):
    reply = await service.handle(
        "POST", path, {}, json.dumps({"messages": [user(*items)], **fields}).encode()
    )
    assert reply.status == 200, reply.body
    return json.loads(reply.body)


async def check(service, model, items, tolerance, prompt=None):
    """Return how many of the prompt's patches were cached. Given a `prompt`, it is not checked."""
    fields = {
        "temperature": 0,
        "max_tokens": 3,
        "logprobs": True,
        "top_logprobs": 20,
        "allowed_token_ids": LETTERS,
    }
    reply = await post(service, "/v1/chat/completions", items, **fields)
    steps = reply["choices"][0]["logprobs"]["content"]
    own = prompt or (await post(service, "/tokenize", items))["tokens"]
    prompt, expected = model.logprobs(items, [ord(step["token"]) - 33 for step in steps], prompt)
    assert own == prompt
    for step, row in zip(steps, expected[:, LETTERS].log_softmax(1), strict=True):
        found = {ord(one["token"]) - ord("a"): one["logprob"] for one in step["top_logprobs"]}
        np.testing.assert_allclose(list(found.values()), row[list(found)], atol=tolerance)
    return prompt[: reply["usage"]["prompt_tokens_details"]["cached_tokens"]].count(PATCH)
