"""Gemma 4, LFM2 and Qwen3.5 in several buckets of each kind, beyond what the conformance kit does."""

import json
import shutil
from functools import cache, partial

import pytest
import torch
import torch_xla
from attrs import evolve

import socore_tpu
from socore import LLM, EngineArgs
from socore._models.checkpoint import fetch_checkpoint
from socore.testing import Chunk
from socore_tpu import runner as runner_module
from socore_tpu.cpu.testing.tiny_models import TinyModel
from socore_tpu.cpu.toolkit.states import MAX_REPLAY, StateSizes
from socore_tpu.device import compilations
from tests.steps import check_random_steps, check_step
from tests.support import MODEL

OPTIONS = {
    "token_buckets": [12],
    "sequence_buckets": [1],
    "context_buckets": [],
    "logit_buckets": [],
    "structured_output": True,
}
ONE_BUCKET = OPTIONS | {"token_buckets": [], "sequence_buckets": []}
TOKENS = list(range(3, 43))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return cache(
        lambda family: TinyModel(tmp_path_factory.mktemp(family), family, max_position_embeddings=400)
    )


@pytest.fixture(autouse=True)
def nothing_is_compiled_late_or_run_on_the_host(caplog):
    yield
    assert not [record.message for record in caplog.get_records("call") if record.message.startswith("XLA ")]


def make_runner(model, options=OPTIONS, **settings):
    args = EngineArgs(max_num_seqs=3, max_num_batched_tokens=256, kv_cache_memory_bytes=2**23, **settings)
    checkpoint = evolve(model.checkpoint, abilities=socore_tpu.describe().abilities)
    return socore_tpu.make_runner(checkpoint, args, options)


def keep_states(monkeypatch, count):
    """A fixed number, where the default follows the free memory."""
    sizes = StateSizes(sequences=3, states=count, rows=3 * MAX_REPLAY, idle_states=count)
    monkeypatch.setattr(runner_module, "size_host_states", lambda **_: sizes)


@pytest.mark.parametrize(("family", "states"), [("gemma4", 0), ("lfm2", 4), ("qwen3_5", 30)])
def test_any_order_of_prompts_drafts_rewinds_and_forks(tiny, monkeypatch, family, states):
    keep_states(monkeypatch, states)  # With 4, histories are often lost.
    runner = make_runner(tiny(family))
    compiled = compilations()
    check_random_steps(runner, tiny(family))
    assert compilations() == compiled


def test_padding_overwrites_no_state_and_no_row_of_the_journal(tiny, monkeypatch):
    """The prompt saves the first state and rows, and each later step resumes from them."""
    keep_states(monkeypatch, 30)
    runner = make_runner(tiny("qwen3_5"))
    for start, end in ((0, 28), (28, 29), (29, 30), (17, 18)):
        check_step(runner, tiny("qwen3_5"), [Chunk(TOKENS[:end], [1, 0], start)])


def test_prompt_tokens_skip_the_layers_that_share_their_kv(tiny, monkeypatch):
    rows = []

    def counting(weight, bias):
        weight = weight.to(torch_xla.device(), torch.float32)

        def linear(inputs):
            if weight.shape == (64, 2 * 96):  # `down` of a shared layer, whose MLP is twice as wide
                rows.append(len(inputs))
            return torch.nn.functional.linear(inputs, weight, bias)

        return linear

    monkeypatch.setattr(runner_module, "load_model", partial(runner_module.load_model, linear=counting))
    model = tiny("gemma4")
    runner = make_runner(model)
    rows.clear()
    check_step(runner, model, [Chunk(TOKENS[:20], [0, 1, 2], rows=0)])
    assert rows == []
    check_step(runner, model, [Chunk(TOKENS, [0, 1, 2], 20, rows=3), Chunk(TOKENS[:9], [3], rows=0)])
    assert rows == [12, 12]  # the smaller bucket, in a step of the larger


def test_bfloat16_stays_near(tiny):
    runner = make_runner(tiny("qwen3_5"), ONE_BUCKET, dtype="bfloat16")
    for start, end in ((0, 35), (35, 36), (33, 40)):
        check_step(runner, tiny("qwen3_5"), [Chunk(TOKENS[:end], [2, 0, 1], start)], tolerance=0.3)


def test_replies_do_not_depend_on_batching_drafts_or_shared_prefixes(tmp_path):
    TinyModel(tmp_path, "qwen3_5", vocab_size=49152, max_position_embeddings=192)
    source = fetch_checkpoint(EngineArgs(model=MODEL), weights=False).folder
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(source / name, tmp_path)
    letter = {"type": "string", "pattern": "^[a-c]$"}
    words = {"type": "array", "items": letter, "minItems": 3, "maxItems": 3, "uniqueItems": True}
    schema = {"type": "object", "properties": {"words": words, "more": words}, "required": ["words", "more"]}
    fields = {"schema": schema, "temperature": 0, "structured_outputs": {"disable_any_whitespace": True}}
    prompts = [f"Say three different words, and then three more, as record number {n}." for n in range(4)]

    load = partial(LLM, str(tmp_path), max_num_batched_tokens=24, kv_cache_memory_bytes=2**22)
    with load(platform="cpu", enable_speculation=False, enable_prefix_caching=False, max_num_seqs=1) as llm:
        expected = llm.generate(prompts, **fields)
    with load(platform="tpu", platform_options={"tpu": ONE_BUCKET}, max_num_seqs=3) as llm:
        first, rest = llm.generate(prompts[:1], **fields), llm.generate(prompts[1:], **fields)
    assert [each.text for each in (*first, *rest)] == [each.text for each in expected]
    assert all(sorted(json.loads(each.text)["words"]) == ["a", "b", "c"] for each in rest)
    assert sum(each.structured_output["repairs"] for each in rest) > 0
    assert all(each.usage["prompt_tokens_details"]["cached_tokens"] for each in rest)
