"""Every build of the kernels, on models whose sizes suit no vector."""

import numpy as np
import pytest
from attrs import evolve
from safetensors.numpy import load_file, save_file

from socore.platform import Draw
from socore.testing import Chunk, make_batch
from socore_cpu.testing.tiny_models import EXTENDED_FAMILIES, TinyModel
from socore_native.toolkit import weights

pytestmark = pytest.mark.slow

WIDTH = 1001
TEXTS = np.random.default_rng(0).integers(WIDTH, size=(3, 120)).tolist()
TABLES = np.random.default_rng(1).permutation(24).reshape(3, 8).tolist()


def logprobs(runner, *chunks):
    """[rows, vocabulary], from one step."""
    batch = make_batch(chunks, runner.limits.block_size)
    picks = runner.sample(runner.forward(batch), None, [Draw(logprobs=WIDTH)] * len(batch.logit_rows))
    return np.array([[logprob for _, logprob in sorted(pick.top)] for pick in picks])


def whole(index, length=120):
    return Chunk(TEXTS[index][:length], TABLES[index], rows=length)


def expected(model, index):
    logits = model.logits(TEXTS[index])
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def edited(checkpoint, folder, edit):
    """A copy of a checkpoint, with `edit` applied to its tensors."""
    tensors = {}
    for path in checkpoint.folder.glob("*.safetensors"):
        tensors |= load_file(path)
    edit(tensors)
    save_file(tensors, folder / "model.safetensors")
    return evolve(checkpoint, folder=folder)


def pack(allowed):
    padded = np.pad(allowed, ((0, 0), (0, -WIDTH % 32)), constant_values=True)
    return np.packbits(padded, axis=1, bitorder="little").view(np.int32)


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3", *EXTENDED_FAMILIES])
def test_log_probabilities_match_transformers(load, tiny, family):
    model = tiny(family)
    found = logprobs(load(model.checkpoint), whole(0), whole(1))
    error = abs(found - np.concatenate([expected(model, 0), expected(model, 1)]))
    assert error.max() < 0.05
    assert error.mean() < 0.003


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("gemma4_text", {"head_dim": 256, "global_head_dim": 512}),
        ("qwen3_5_text", {"head_dim": 256, "linear_key_head_dim": 128, "linear_value_head_dim": 128}),
    ],
)
def test_heads_of_published_sizes_and_decays_of_any_rate(load, tmp_path, family, sizes):
    model = TinyModel(tmp_path, family, vocab_size=WIDTH, num_attention_heads=2, **sizes)
    for name, parameter in model._model.named_parameters():
        if name.endswith("A_log"):
            parameter[:] = parameter.new_tensor([-12, -2, 3, 9])
    model._model.save_pretrained(tmp_path, max_shard_size="200KB")
    error = abs(logprobs(load(model.checkpoint), whole(0, 50)) - expected(model, 0)[:50])
    assert error.mean() < 0.003


def test_a_mapped_table_gives_the_same_bits(load, tiny, monkeypatch):
    read = logprobs(load(tiny("gemma4").checkpoint), whole(0, 5))
    monkeypatch.setattr(weights, "_MAPPED", WIDTH * 100)
    np.testing.assert_array_equal(logprobs(load(tiny("gemma4").checkpoint), whole(0, 5)), read)


def test_int8_stays_near(load, tiny):
    model = tiny("qwen3")
    error = abs(logprobs(load(model.checkpoint, quantization="int8"), whole(0)) - expected(model, 0))
    assert 0.003 < error.mean() < 0.1


@pytest.mark.parametrize("quantization", [None, "int8"])
@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3", "gemma4", "lfm2", "qwen3_5"])
def test_a_row_is_the_same_to_the_bit_in_any_batch(load, tiny, family, quantization):
    checkpoint = tiny(family).checkpoint
    together = logprobs(load(checkpoint, threads=1, quantization=quantization), whole(0, 91))
    runner, pieces, start = load(checkpoint, threads=3, quantization=quantization, block_size=32), [], 0
    for count in range(1, 14):
        other = Chunk(TEXTS[1][: 14 - count], TABLES[1], rows=0)
        pieces.append(logprobs(runner, other, Chunk(TEXTS[0][: start + count], TABLES[0], start, count)))
        start += count
    np.testing.assert_array_equal(np.concatenate(pieces), together)


def test_the_screened_greedy_pick_is_the_full_heads(load, tiny, tmp_path):
    def crowd(tensors):
        """Make the tokens differ by less than int8 can tell, and some not at all."""
        head = tensors["lm_head.weight"]
        head[:] = head[0] + head * 0.003
        head[500:1000] = head[:500]

    runner = load(edited(tiny("mistral").checkpoint, tmp_path, crowd))
    random = np.random.default_rng(2)
    allowed = random.random((120, WIDTH)) < random.choice([0, 0.01, 0.5, 1], (120, 1))
    allowed[np.arange(120), random.integers(WIDTH, size=120)] = True
    handle = runner.forward(make_batch([whole(0)], 16))
    for masks in (None, pack(allowed)):
        screened = [pick.token for pick in runner.sample(handle, masks, [Draw()] * 120)]
        assert screened == [pick.token for pick in runner.sample(handle, masks, [Draw(logprobs=0)] * 120)]
    assert allowed[np.arange(120), screened].all()


@pytest.mark.parametrize("scale", [0, 1e-12, 1 - 2**-7, 1, 1e6])
def test_sums_do_not_overflow_when_weights_and_activations_align(load, tiny, tmp_path, scale):
    def align(tensors):
        """Every hidden state is all ones, and the head's first rows lie along it and against it."""
        for name, tensor in tensors.items():
            tensor[:] = 1 if "norm" in name or "embed" in name else 0
        tensors["lm_head.weight"][:2] = [[-scale], [scale]]

    runner = load(edited(tiny("mistral").checkpoint, tmp_path, align))
    (row,) = logprobs(runner, whole(0, 1))
    assert row[1] - row[0] == pytest.approx(2 * 150 * scale, rel=1e-3, abs=1e-6)


def test_a_row_of_garbage_obeys_its_mask_and_spoils_no_other(load, tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(weights._INFINITY, "F32", 2**31 - 1)  # as if it arose on the way

    def poison(tensors):
        tensors["model.embed_tokens.weight"][TEXTS[1][0]] = np.nan

    checkpoint = tiny("mistral").checkpoint
    runner = load(edited(checkpoint, tmp_path, poison))
    handle = runner.forward(make_batch([Chunk(TEXTS[1][:9], TABLES[0])], 16))
    assert runner.sample(handle, pack([np.arange(WIDTH) == 700]), [Draw()])[0].token == 700
    np.testing.assert_array_equal(logprobs(runner, whole(0, 3)), logprobs(load(checkpoint), whole(0, 3)))


def test_a_row_that_overflows_spoils_no_earlier_one(load, tiny, tmp_path, request):
    if request.node.callspec.params["kernels"] == "amx":
        pytest.skip("AMX multiplies a block's values by every query's weights")

    def poison(tensors):
        tensors["model.embed_tokens.weight"][:, 0] = 100 * (np.arange(WIDTH) == TEXTS[0][8])
        tensors["model.layers.0.input_layernorm.weight"][0] = 3e38

    runner = load(edited(tiny("mistral").checkpoint, tmp_path, poison))
    picks = runner.sample(runner.forward(make_batch([whole(0, 9)], 16)), None, [Draw(logprobs=0)] * 9)
    assert [np.isnan(pick.logprob) for pick in picks] == [False] * 8 + [True]


def test_an_overflow_in_a_layer_marks_the_pick(load, tiny, tmp_path):
    def inflate(tensors):
        tensors["model.layers.0.post_attention_layernorm.weight"][:] = 3e38

    runner = load(edited(tiny("mistral").checkpoint, tmp_path, inflate))
    assert np.isnan(
        runner.sample(runner.forward(make_batch([Chunk([5], [0])], 16)), None, [Draw()])[0].logprob
    )


@pytest.mark.parametrize("value", [-1, 2**20])
@pytest.mark.parametrize("name", ["tokens", "positions", "slots", "block_tables", "logit_rows"])
def test_an_index_out_of_range_is_refused(load, tiny, name, value):
    batch = make_batch([whole(0, 4)], 16)
    getattr(batch, name)[-1] = value
    with pytest.raises(ValueError, match=name):
        load(tiny("llama").checkpoint).forward(batch)


def test_a_runner_can_be_closed_in_the_middle_of_a_step(load, tiny):
    runner = load(tiny("llama").checkpoint, threads=4)
    handle = runner.forward(make_batch([whole(0), whole(1)], 16))
    runner.close()
    with pytest.raises(RuntimeError, match="closed"):
        runner.sample(handle, None, [Draw()] * 240)


@pytest.mark.parametrize("seed", range(3))
def test_8_bit_sums_do_not_overflow_when_weights_and_activations_align(load, tiny, tmp_path, seed):
    """The worst case of the bound: every row of weights lies along the input or against it."""
    direction = np.random.default_rng(seed).choice([-1.0, 1.0], 150) if seed else np.ones(150)
    direction[7] *= 1 + 200 * (seed == 2)

    def align(tensors):
        tensors["model.embed_tokens.weight"][:] = direction
        for name, tensor in tensors.items():
            if "norm" in name:
                tensor[:] = 1
            elif name.endswith(("v_proj.weight", "up_proj.weight", "gate_proj.weight")):
                tensor[:] = np.outer((-1) ** np.arange(len(tensor)), direction / np.linalg.norm(direction))

    checkpoint = edited(tiny("mistral").checkpoint, tmp_path, align)
    narrow, wide = (logprobs(load(checkpoint, quantization=each), whole(0, 2)) for each in ("int8", None))
    assert abs(narrow - wide).mean() < 0.05 * wide.std()


def test_attention_spans_blocks_and_windows(load, tiny):
    text = np.random.default_rng(3).integers(WIDTH, size=256).tolist()
    for family in ("llama", "mistral"):
        runner, logits = load(tiny(family).checkpoint), tiny(family).logits(text)
        found = logprobs(runner, Chunk(text, range(16), rows=256))
        assert abs(found - logits + np.logaddexp.reduce(logits, axis=1, keepdims=True)).mean() < 0.003
        np.testing.assert_array_equal(logprobs(runner, Chunk(text[:133], range(16), 125, 8)), found[125:133])
