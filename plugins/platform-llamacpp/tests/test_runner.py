"""The runner's logits against libllama's own, and the sizes that it gives libllama."""

import json
import re
from contextlib import closing
from functools import partial
from itertools import accumulate
from unittest.mock import patch

import numpy as np
import pytest

import socore_llamacpp
from socore import ConfigError, EngineArgs
from socore.platform import Draw
from socore.testing import Chunk, make_batch
from socore_cpu.testing.tiny_models import TinyModel
from socore_llamacpp.runner import _NO_SHARED_PREFIX
from tests import gguf_writing

from . import writing
from .converting import SOURCE, convert
from .reference import Reference

OPTIONS = {"threads": 1, "gpu_layers": -1, "idle_sequences": 2, "mmproj": ""}
MIB = 2**20


def started(path, options=None, **settings):
    args = EngineArgs(model=str(path), **settings)
    checkpoint = socore_llamacpp.open_checkpoint(args)
    return closing(socore_llamacpp.make_runner(checkpoint, args, OPTIONS | (options or {})))


def check(runner, chunks, expected, tolerance=0.02):
    """`expected` gives the log-probabilities after some tokens."""
    batch = make_batch(chunks, runner.limits.block_size)
    picks = runner.sample(runner.forward(batch), None, [Draw(logprobs=5)] * len(batch.logit_rows))
    for chunk, end in zip(chunks, accumulate(chunk.rows for chunk in chunks), strict=True):
        ids, logprobs = zip(*picks[end - 1].top, strict=True)
        assert logprobs == pytest.approx(expected(chunk.tokens)[list(ids)], abs=tolerance)


def qwen4exp(path):
    from conversion.qwen4exp import Qwen4ExpTextModel

    shape = {
        "layer_types": ["linear_attention", "full_attention"],
        "full_attention_interval": 2,
        "output_gate_type": "sigmoid",
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads", "num_experts"), 2),
        **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim", "hc_lowrank"), 32),
        **dict.fromkeys(("moe_intermediate_size", "shared_expert_intermediate_size"), 32),
        "num_experts_per_tok": 2,
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 64,
        "indexer_budget": 256,
        "indexer_compress_ratio": 4,
        "max_position_embeddings": 512,
    }
    model = TinyModel(path.parent, "qwen4_exp_text", vocab_size=256, **shape)
    return without_vocabulary(Qwen4ExpTextModel, model.checkpoint.config | shape, path, "--no-mtp")


def without_vocabulary(converter, config, path, *flags):
    def set_vocab(self):
        self._set_vocab_none()
        self.gguf_writer.add_vocab_size(config["vocab_size"])

    (path.parent / "config.json").write_text(json.dumps(config))
    with patch.object(converter, "set_vocab", set_vocab):
        return convert(path.parent, path, "--outtype", "f32", *flags)


@pytest.mark.parametrize("write", [writing.deepseek4, qwen4exp])
def test_a_prefix_is_reused_where_libllama_cannot_share_it(tmp_path, write):
    """libllama aborts when it is asked to share a part of such a sequence."""
    path, rng = write(tmp_path / "model.gguf"), np.random.default_rng(0)
    expected = Reference(path, context=256).logprobs
    first, tables = rng.integers(0, 256, 200).tolist(), [list(range(at, at + 16)) for at in (0, 16, 32)]
    with started(path, tokenizer="none", max_num_seqs=3, max_model_len=256) as runner:
        for start, end in ((0, 134), (134, 170), (170, 200)):
            check(runner, [Chunk(first[:end], tables[0], start)], expected)
        texts = [first, *([*first[:144], *rng.integers(0, 256, 9).tolist()] for _ in range(2))]
        tables[1][:9] = tables[2][:9] = tables[0][:9]
        with patch.object(runner._context, "decode", wraps=runner._context.decode) as decode:
            check(runner, [Chunk(texts[index], tables[index], 144) for index in (1, 2)], expected)
        assert min(run.start for call in decode.call_args_list for run in call.args[0]) == 134
        for back in (0, 2, 7, 0):
            for text in texts:
                text[len(text) - back :] = rng.integers(0, 256, 3).tolist()
            chunks = [Chunk(text, table, len(text) - 3) for text, table in zip(texts, tables, strict=True)]
            check(runner, chunks, expected)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "write",
    [writing.gemma3, writing.lfm2, partial(writing.lfm2, window=12)],
    ids=["a sliding window", "a recurrent state", "both"],
)
def test_going_back_does_not_depend_on_what_else_ran(tmp_path, write, seed):
    """For other sequences, libllama takes the cells that have left a window, and moves recurrent states."""
    path, rng = write(tmp_path / "model.gguf"), np.random.default_rng(seed)
    expected = Reference(path, context=256).logprobs
    shared = rng.integers(0, 256, 16).tolist()
    texts, blocks = [list(shared) for _ in range(4)], [list(range(at, at + 7)) for at in (1, 8, 15, 22)]
    with started(path, tokenizer="none", max_num_seqs=4, max_model_len=128) as runner:
        check(runner, [Chunk(shared, [0])], expected)
        for _ in range(100):
            chunks = []
            for index in rng.permutation(4)[: rng.integers(1, 5)]:
                text = texts[index]
                if rng.random() < 0.1:  # A new request, in other blocks.
                    text[:] = shared
                    blocks[index].reverse()
                del text[np.clip(len(text) - rng.choice([0, 0, 1, 1, 2, 20]), 16, 96) :]
                start, count = len(text), rng.choice([1, 2, 3, 3, 5, 30])
                text += rng.integers(0, 256, count).tolist()
                chunks.append(Chunk(list(text), [0, *blocks[index]], start, rows=rng.choice([1, count])))
            check(runner, chunks, expected)


@pytest.mark.parametrize(
    ("write", "first_pass"),
    [(writing.gemma3, 512), (partial(writing.lfm2, window=12), 24)],
    ids=["a long step", "texts of two lengths"],
)
def test_a_later_pass_of_a_step_leaves_the_window_of_an_earlier_one(tmp_path, write, first_pass):
    """libllama finds the cells of all a call's passes, and drops what precedes them, before it runs any."""
    path = write(tmp_path / "model.gguf")
    expected = Reference(path, context=1024).logprobs
    long, short, text = np.random.default_rng(0).integers(0, 256, (3, 513)).tolist()
    blocks = list(range(3, 36))
    with started(path, tokenizer="none", max_model_len=1024, max_num_batched_tokens=1024) as runner:
        # The text's last token gets a cell before its others, and just after those that `long` will free.
        for chunk in (
            Chunk(long[: first_pass + 1], blocks),
            Chunk(short[:10], [0]),
            Chunk(text[:16], [1, 2]),
            Chunk(short[:2], [0], 1),
            Chunk(text[:17], [1, 2], 16),
        ):
            check(runner, [chunk], expected)
        check(runner, [Chunk(text[:29], [1, 2], 17), Chunk(long[: first_pass - 10], blocks, 1)], expected)


def test_a_saved_window_that_finds_no_room_is_computed_again(tmp_path):
    """A recurrent state comes back with its own copy of the window, for which the engine has no blocks."""
    path, text = writing.lfm2(tmp_path / "model.gguf", window=200), list(range(160))
    expected = Reference(path, context=256).logprobs
    settings = {"max_num_seqs": 3, "max_model_len": 256, "kv_cache_memory_bytes": 256 * 512}
    with started(path, tokenizer="none", **settings) as runner:
        assert runner.limits.blocks == 16
        check(runner, [Chunk(text, range(10))], expected)
        check(runner, [Chunk([*text, at], [*range(10), at], 160) for at in (10, 11, 12)], expected)


def test_drafts_of_any_lengths_are_dropped_with_nothing_computed_again(tmp_path):
    path, lengths = writing.lfm2(tmp_path / "model.gguf"), [3, 1, 5, 3, 2]
    expected = Reference(path, context=256).logprobs
    texts = np.random.default_rng(0).integers(0, 256, (5, 15)).tolist()
    with started(path, tokenizer="none", max_num_seqs=5, max_model_len=128) as runner:
        check(runner, [Chunk(text[:8], [index]) for index, text in enumerate(texts)], expected)
        drafts = [Chunk(texts[at][: 8 + rows], [at], 8, rows) for at, rows in enumerate(lengths)]
        check(runner, drafts, expected)
        with patch.object(runner._context, "decode", wraps=runner._context.decode) as decode:
            check(runner, [Chunk([*text[:9], 7], [index], 9) for index, text in enumerate(texts)], expected)
    assert [[run.start for run in call.args[0]] for call in decode.call_args_list] == [[9] * 5]


def test_every_architecture_that_cannot_share_a_prefix_is_known():
    """From libllama's source, so that a later one which adds such a cache fails here."""
    folder = SOURCE / "src"
    refusal = "GGML_ASSERT(p0 <= 0 && p1 < 0"
    caches = {path.stem for path in folder.glob("llama-*.cpp") if refusal in path.read_text()}
    assert caches == {"llama-kv-cache-dsv4", "llama-memory-hybrid-idx"}
    names = dict(re.findall(r'(LLM_ARCH_\w+), +"(.+?)"', (folder / "llama-arch.cpp").read_text()))
    factory = (folder / "llama-model.cpp").read_text().partition("llama_model::create_memory")[2]
    factory = factory.partition("\n}\n")[0]
    cases = re.findall(r"((?:case LLM_ARCH_\w+:\s+)+)(.*?)\} break;", factory, re.DOTALL)
    users = [case for case, body in cases if re.search("new llama_(kv_cache_dsv4|memory_hybrid_idx)", body)]
    users += re.findall(r"needs_mem_idx = .*", factory)
    assert {names[name] for name in re.findall(r"LLM_ARCH_\w+", " ".join(users))} == set(_NO_SHARED_PREFIX)


@pytest.mark.parametrize(
    ("max_model_len", "context", "length"), [(None, 256, 40), (200, 200, 40), (512, 512, 300)]
)
def test_longrope_takes_its_factors_from_the_context(tmp_path, max_model_len, context, length):
    """libllama chooses by the size of its cache, which here holds many sequences."""
    from conversion.phi import Phi3MiniModel

    rope = {"rope_type": "longrope", "short_factor": [1.5] * 8, "long_factor": [6.0] * 8, "rope_theta": 100.0}
    shape = {"original_max_position_embeddings": 256, "max_position_embeddings": 1024, "sliding_window": None}
    model = TinyModel(tmp_path, "phi3", rope_parameters=rope, **shape)
    path = without_vocabulary(Phi3MiniModel, model.checkpoint.config, tmp_path / "phi.gguf")

    def expected(tokens):
        logits = model.logits(tokens)[-1]
        return logits - np.logaddexp.reduce(logits)

    with started(path, tokenizer="none", max_model_len=max_model_len) as runner:
        check(runner, [Chunk([7 * n % 200 for n in range(length)], list(range(20)))], expected)
        assert runner.limits.context == context


def test_tokens_that_the_file_suppresses_are_not_drawn(tmp_path):
    path = gguf_writing.llama(tmp_path / "model.gguf", {"tokenizer.ggml.suppress_tokens": list(range(250))})
    with started(path) as runner:
        logits = runner.forward(make_batch([Chunk(list(range(16)), [0], rows=16)], 16))
        assert min(pick.token for pick in runner.sample(logits, None, [Draw()] * 16)) >= 250
        masks = np.zeros((16, 9), np.int32)
        masks[:, 0] = 0b110  # A constraint may leave nothing else.
        assert {pick.token for pick in runner.sample(logits, masks, [Draw(temperature=1)] * 16)} <= {1, 2}


@pytest.mark.parametrize(
    ("write", "options", "settings"),
    [
        (gguf_writing.llama, {}, {"max_model_len": 16, "kv_cache_memory_bytes": 16 * 512}),
        (writing.deepseek4, {"idle_sequences": 0}, {"max_num_seqs": 1, "max_num_batched_tokens": 3}),
    ],
    ids=["more sequences than cells", "a step shorter than a rollback"],
)
def test_the_smallest_limits_do_not_abort(tmp_path, write, options, settings):
    with started(path := write(tmp_path / "model.gguf"), options, **settings) as runner:
        check(runner, [Chunk([5, 6, 7], [0])], Reference(path, context=256).logprobs)


@pytest.fixture
def with_gpus(tmp_path, monkeypatch):
    """A model of two layers and 512 bytes of KV for a token, beside GPUs of 10 MiB with so many free."""
    path = gguf_writing.llama(tmp_path / "model.gguf", {".context_length": 2**15})

    def with_gpus(free, layers=-1, **settings):
        sizes = [(each * MIB, 10 * MIB) for each in free]
        monkeypatch.setattr("socore_llamacpp.ggml.gpu_memory", lambda: sizes)
        with started(path, {"gpu_layers": layers}, max_num_seqs=1, **settings) as runner:
            return runner.limits.blocks * 16 * 512 / MIB

    return with_gpus


def test_kv_on_a_gpu_is_sized_from_its_memory(with_gpus):
    assert with_gpus([5]) == pytest.approx(2, abs=0.01)  # A tenth is left free, and half of the rest.
    assert with_gpus([5, 3]) == pytest.approx(3, abs=0.01)
    assert with_gpus([5], layers=2) == pytest.approx(4, abs=0.01)  # The output and one layer.
    assert with_gpus([5], layers=0) == with_gpus([]) == 48
    with pytest.raises(ConfigError, match="more than the GPU"):
        with_gpus([5], kv_cache_memory_bytes=6 * MIB)
