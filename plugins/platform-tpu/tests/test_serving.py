"""The real model behind `core serve`, on XLA's CPU device."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema_rs
import pytest

from socore_tpu.cpu.testing.tiny_models import TinyModel
from tests.live import running_server
from tests.support import MODEL

BUCKETS = {"token_buckets": [8], "sequence_buckets": [1], "context_buckets": [64], "logit_buckets": [1]}
LIMITS = ["--max-model-len", 192, "--max-num-seqs", 4, "--max-num-batched-tokens", 32]
LIMITS += ["--kv-cache-memory-bytes", 2**26]
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 16}, "age": {"type": "integer", "maximum": 150}},
    "required": ["name", "age"],
}
RECORD = {"response_format": {"type": "json_schema", "json_schema": {"name": "person", "schema": SCHEMA}}}


def serve(options, *flags, **keywords):
    return running_server(*LIMITS, *flags, "--platform-options", json.dumps({"tpu": options}), **keywords)


def ask(server, content, **fields):
    body = {"model": MODEL, "messages": [{"role": "user", "content": content}], "max_tokens": 8}
    answer = server.request("/v1/chat/completions", body | {"temperature": 0} | fields)
    assert answer.status == 200, answer.text
    return answer.json()["choices"]


@pytest.fixture(scope="module")
def xla():
    with serve(BUCKETS) as server:
        assert re.search(r"Compiled \d+ programs", server.log())
        yield server


def test_greedy_output_equals_the_cpu_platforms(xla):
    questions = [("Name three rivers.", {}), ("Maria is 34. Give her record.", {"max_tokens": 48, **RECORD})]
    with running_server("--platform", "cpu", "--dtype", "float32", *LIMITS) as cpu:
        for content, fields in questions:
            (found,), (expected,) = (ask(server, content, logprobs=True, **fields) for server in (xla, cpu))
            assert found["message"] == expected["message"]
            values = [[token["logprob"] for token in one["logprobs"]["content"]] for one in (found, expected)]
            assert values[0] == pytest.approx(values[1], abs=2e-3)


def test_mixed_requests_are_valid_and_compile_nothing(xla):
    requests = [
        ("Ivan is 61. Give his record.", {"max_tokens": 64, **RECORD}),
        ("Is snow cold? " * 20, {"structured_outputs": {"choice": ["yes", "no"]}, "temperature": 1, "n": 3}),
        ("Give a PIN.", {"structured_outputs": {"regex": "[0-9]{4}"}, "temperature": 0.8, "top_p": 0.9}),
        ("Hello", {"temperature": 1, "seed": 3, "top_k": 5, "min_p": 0.1, "repetition_penalty": 1.2}),
        ("Hi", {"logprobs": True, "top_logprobs": 20, "logit_bias": {"100": 5}, "presence_penalty": 1}),
    ]
    with ThreadPoolExecutor(len(requests)) as clients:
        (record,), votes, (pin,), *_ = clients.map(lambda one: ask(xla, one[0], **one[1]), requests)
    jsonschema_rs.validate(SCHEMA, json.loads(record["message"]["content"]))
    assert [vote["message"]["content"] in ("yes", "no") for vote in votes] == [True] * 3
    assert re.fullmatch("[0-9]{4}", pin["message"]["content"])
    assert "after warm-up" not in xla.log()
    assert "fell back" not in xla.log()


def test_with_structured_output_off_constrained_requests_get_400(tmp_path):
    TinyModel(tmp_path, "llama", vocab_size=49152, max_position_embeddings=192)
    options = {name: [] for name in BUCKETS} | {"structured_output": False}
    with serve(options, "--tokenizer", MODEL, model=tmp_path) as server:
        body = {"model": str(tmp_path), "prompt": "Hello", "max_tokens": 2}
        assert server.request("/v1/completions", body).status == 200
        refusal = server.request("/v1/completions", body | RECORD)
        assert refusal.status == 400
        assert "structured output" in refusal.text.lower()
        assert "Structured output is off" in server.log()
