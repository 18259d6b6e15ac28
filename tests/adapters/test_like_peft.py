"""Adapters give peft's log-probabilities, mixed in one step with each other and with the base model."""

from functools import cache

import numpy as np
import pytest
import torch
from attrs import evolve

import socore_cpu
import socore_native
from socore.platform import Draw, EngineArgs
from socore.testing import Chunk, make_batch
from socore_cpu.testing.tiny_models import EXTENDED_FAMILIES, VOCAB_SIZE, TinyModel
from socore_cuda import device
from socore_cuda import plugin as cuda
from tests.adapters.making import logprobs, make_adapter

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::peft")]

ADAPTERS = {
    "whole": {"r": 5, "lora_alpha": 7, "stored": torch.bfloat16},
    "patterns": {
        "r": 4,
        "lora_alpha": 2,
        "use_rslora": True,
        "rank_pattern": {r"1\..*(v_proj|c_attn)": 9, "o_proj": 1},
        "alpha_pattern": {r"0\..*": 5.5},
        "stored": torch.float16,
    },
    "part": {
        "r": 2,
        "lora_alpha": 40,
        "target_modules": r".*1\..*(k_proj|qkv_proj|up_proj|input_linear|c_fc|w3)",
    },
    "head": {"r": 3, "target_modules": ["lm_head"]},
}
ORDER = ["part", None, "whole", "head", "patterns", "whole", None]
PROMPTS = [np.random.default_rng(seed).integers(VOCAB_SIZE, size=4 + seed).tolist() for seed in range(7)]
DECODERS = ["llama", "qwen2", "granitemoehybrid", "phi3", "gemma3_text"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    @cache
    def made(family):
        folder = tmp_path_factory.mktemp(family)
        tiny = TinyModel(folder / "base", family)
        models = {
            name: make_adapter(folder / "base", folder / name, seed=seed, **config)
            for seed, (name, config) in enumerate(ADAPTERS.items())
        }
        return tiny, models | {None: tiny._model}

    return made


@pytest.fixture
def load(monkeypatch):
    runners = []

    def load(platform, tiny, **settings):
        modules = [f"{name}={tiny.checkpoint.folder.with_name(name)}" for name in ADAPTERS]
        sizes = {"kv_cache_memory_bytes": 2**21, "max_num_seqs": 8, "max_num_batched_tokens": 64}
        args = EngineArgs(enable_lora=True, lora_modules=modules, **sizes, **settings)
        plugin = {"native": socore_native, "cuda": cuda, "cpu": socore_cpu}[platform]
        checkpoint = evolve(tiny.checkpoint, abilities=plugin.describe().abilities)
        if platform == "native":
            if reason := socore_native.unavailable():
                pytest.skip(reason)
            runner = socore_native.make_runner(
                checkpoint, args, {"threads": 2, "instructions": "auto", "keep_packed": False}
            )
        elif platform == "cuda":
            monkeypatch.setattr(device, "Gpu", device.Rehearsal)
            runner = cuda.make_runner(checkpoint, evolve(args, dtype="float16"), {"max_graph_tokens": 16})
        else:
            runner = socore_cpu.make_runner(checkpoint, args)
        runners.append(runner)
        return runner

    yield load
    for runner in runners:
        runner.close()


def score(runner, chosen, masks=None):
    """Run the sequences `chosen` in two steps. Give the log-probabilities of token 9 at their last rows."""
    adapters = [ORDER[index] for index in chosen]
    first = [Chunk(PROMPTS[index][:2], [index], rows=0) for index in chosen]
    runner.forward(evolve(make_batch(first, 16), adapters=adapters))
    second = [Chunk(PROMPTS[index], [index], start=2, rows=2) for index in chosen]
    handle = runner.forward(evolve(make_batch(second, 16), adapters=adapters))
    picks = runner.sample(handle, masks, [Draw(token=9, logprobs=0)] * 2 * len(chosen))
    return np.array([pick.logprob for pick in picks])


def expected(models):
    return np.concatenate(
        [logprobs(models[name], prompt)[-2:] for name, prompt in zip(ORDER, PROMPTS, strict=True)]
    )


@pytest.mark.parametrize(
    ("platform", "family"),
    [
        *((platform, family) for platform in ("native", "cpu") for family in DECODERS),
        *(("cpu", family) for family in ("gemma2", "gpt2")),  # These run through transformers.
        *((platform, family) for platform in ("native", "cpu") for family in EXTENDED_FAMILIES),
        *(("cuda", family) for family in ("llama", "qwen3_5")),
    ],
)
def test_a_mixed_step_matches_peft(made, load, platform, family):
    tiny, models = made(family)
    runner, exact = load(platform, tiny), expected(models)[:, 9]
    plain = expected(dict.fromkeys(models, models[None]))[:, 9]
    changes = abs(exact - plain).reshape(-1, 2).max(1)
    tolerance = 0.03 if platform == "cuda" else 0.004
    assert all(change > 2 * tolerance for change, name in zip(changes, ORDER, strict=True) if name)
    assert "lora" in runner.features
    assert score(runner, range(len(ORDER))) == pytest.approx(exact, abs=tolerance)


@pytest.mark.parametrize("platform", ["native", "cpu"])
def test_each_row_keeps_its_own_mask(made, load, platform):
    tiny, models = made("llama")
    rows = np.arange(2 * len(ORDER))
    masks = np.zeros((len(rows), -(-VOCAB_SIZE // 32)), np.int32)
    masks[:, 0] = 1 << 9 | 1 << 10 + rows
    exact = expected(models)
    within = exact[:, 9] - np.logaddexp(exact[:, 9], exact[rows, 10 + rows])
    assert score(load(platform, tiny), range(len(ORDER)), masks) == pytest.approx(within, abs=0.004)


@pytest.mark.parametrize("quantization", [None, "int8"])
def test_on_native_a_sequence_gives_the_same_bits_alone_as_among_others(made, load, quantization):
    runner = load("native", made("llama")[0], quantization=quantization)
    alone = np.concatenate([score(runner, [index]) for index in range(len(ORDER))])
    assert score(runner, range(len(ORDER))).tolist() == alone.tolist()


def test_on_cuda_only_the_base_model_replays_a_graph(made, load, monkeypatch):
    """A real graph keeps the weights that it was captured with."""
    replays = []
    monkeypatch.setattr(device.Rehearsal, "capture", lambda _, step: lambda: replays.append(step()))
    runner = load("cuda", made("llama")[0])
    for adapter, count in (("whole", 0), (None, 1)):
        runner.forward(evolve(make_batch([Chunk([5], [0])], 16), adapters=[adapter]))
        assert len(replays) == count


@pytest.mark.parametrize("platform", ["native", "cpu"])
def test_a_step_with_several_adapters_copies_its_blocks_once(made, load, platform):
    runner, tokens = load(platform, made("llama")[0]), PROMPTS[2]

    def step(chunks, **fields):
        handle = runner.forward(evolve(make_batch(chunks, runner.limits.block_size), **fields))
        return runner.sample(handle, None, [Draw(logprobs=0)] * len(chunks))[0]

    expected = step([Chunk(tokens, [0])])
    step([Chunk(tokens[:3], [1])])
    step([Chunk(tokens[:5], [2], 3), Chunk(tokens, [3])], adapters=[None, "whole"], copies=[(1, 2)])
    found = step([Chunk(tokens, [2], 5)])
    assert (found.token, found.logprob) == (expected.token, pytest.approx(expected.logprob, abs=1e-3))
