"""Gemma 4, LFM2 and Qwen3.5 over HTTP: tiny models with random weights, and a real tokenizer."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import socore_native
from socore import LLM, EngineArgs
from socore._models.checkpoint import fetch_checkpoint
from socore_cpu.testing.tiny_models import TinyModel
from tests.live import running_server
from tests.support import MODEL

pytestmark = pytest.mark.slow

WORDS = {
    "type": "array",
    "items": {"type": "string", "pattern": "^[a-c]$"},
    "minItems": 3,
    "maxItems": 3,
    "uniqueItems": True,
}
OPTIONS = {"temperature": 0, "structured_outputs": {"disable_any_whitespace": True}}
SCHEMA = {"type": "object", "properties": {"words": WORDS, "more": WORDS}, "required": ["words", "more"]}
PROMPTS = [f"Say three different words, and then three more, as record number {n}." for n in range(6)]


@pytest.fixture(scope="module", params=["gemma4", "lfm2", "qwen3_5"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    model = TinyModel(folder, request.param, vocab_size=49152, max_position_embeddings=512)
    source = fetch_checkpoint(EngineArgs(model=MODEL), weights=False).folder
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(source / name, folder)
    return model


@pytest.fixture(scope="module", params=["cpu", "native"])
def platform(request):
    if request.param == "native" and (reason := socore_native.unavailable()):
        pytest.skip(reason)
    return request.param


@pytest.fixture(scope="module")
def server(model, platform):
    with running_server("--platform", platform, model=model.checkpoint.folder) as server:
        yield server


def test_a_completion_has_the_log_probabilities_of_transformers(server, model, platform):
    prompt = np.random.default_rng(0).integers(100, 49152, 70).tolist()
    body = {"prompt": prompt, "max_tokens": 20, "temperature": 0, "logprobs": 0}
    (choice,) = server.request("/v1/completions", body).json()["choices"]
    expected = []
    for _ in range(20):
        logits = model.logits(prompt)[-1]
        prompt.append(int(logits.argmax()))
        expected.append(logits.max() - np.logaddexp.reduce(logits))
    assert choice["logprobs"]["token_logprobs"] == pytest.approx(
        expected, abs=1e-3 if platform == "cpu" else 0.03
    )


def test_replies_do_not_depend_on_batching_drafts_or_shared_prefixes(server, model, platform):
    def ask(prompt):
        form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}}
        body = {"messages": [{"role": "user", "content": prompt}], "response_format": form, **OPTIONS}
        return server.request("/v1/chat/completions", body).json()

    with ThreadPoolExecutor(len(PROMPTS)) as pool:
        replies = [ask(PROMPTS[0]), *pool.map(ask, PROMPTS[1:])]
    plain = {"enable_speculation": False, "enable_prefix_caching": False, "max_num_seqs": 1}
    with LLM(str(model.checkpoint.folder), platform=platform, max_num_batched_tokens=24, **plain) as llm:
        expected = llm.generate(PROMPTS, schema=SCHEMA, **OPTIONS)
    texts = [reply["choices"][0]["message"]["content"] for reply in replies]
    assert texts == [each.text for each in expected]
    assert all(sorted(json.loads(text)["words"]) == ["a", "b", "c"] for text in texts)
    assert sum(each.structured_output["repairs"] for each in expected) > 0
    assert all(reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies[1:])


def test_an_image_is_refused(server, platform):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    answer = server.request("/v1/chat/completions", {"messages": [{"role": "user", "content": [image]}]})
    error = answer.json()["error"]
    assert (answer.status, error["code"]) == (400, "images_unsupported")
    assert f"takes none on the platform {platform}" in error["message"]
