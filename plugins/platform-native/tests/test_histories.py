"""Whatever rewinds, forks and lost states lead to a row, it is the row that its tokens alone give."""

import random
import shutil

import numpy as np
import pytest
from attrs import evolve
from huggingface_hub import hf_hub_download

from socore import LLM
from socore.platform import EngineArgs
from socore.testing import Chunk, make_batch
from socore_cpu.testing.tiny_models import TinyModel
from socore_native import describe, library
from socore_native import runner as native
from socore_native.toolkit.spec import DecoderSpec
from socore_native.toolkit.states import MAX_REPLAY, StateSizes
from tests.support import MODEL

pytestmark = pytest.mark.slow

FAMILIES = ["gemma4", "lfm2", "qwen3_5"]


def alone(runner, tokens, rows=1):
    """The hidden states of the last rows, from one step."""
    hidden = runner.forward(make_batch([Chunk(tokens, range(-(-len(tokens) // 16)), rows=rows)], 16))
    runner.use_adapter(None)  # which waits for the step
    return hidden


@pytest.mark.parametrize(("states", "quantization"), [(4, None), (40, "int8")])
@pytest.mark.parametrize("family", FAMILIES)
def test_rewinds_and_forks_change_no_bit(load, tiny, monkeypatch, family, states, quantization):
    rng, checkpoint = random.Random(states), tiny(family).checkpoint
    fresh = load(checkpoint, threads=1, quantization=quantization)
    sizes = StateSizes(sequences=3, states=states, rows=4 * MAX_REPLAY, idle_states=states)
    monkeypatch.setattr(native, "size_host_states", lambda **_: sizes)
    runner = load(checkpoint, threads=3, quantization=quantization, max_num_batched_tokens=70)
    sequences, free = [([], [])], iter(range(runner.limits.blocks))
    for _ in range(14):
        tokens, blocks = rng.choice(sequences)
        kept = max(len(tokens) - rng.choice([0, 5, rng.randint(0, len(tokens))]), 0)
        fork = (tokens[:kept], [*blocks[: kept // 16], next(free)])
        copies = [(blocks[kept // 16], fork[1][-1])] if kept % 16 else []
        sequences, chunks = [*sequences[-2:], fork], []
        for tokens, blocks in sequences:
            del tokens[max(len(tokens) - rng.choice([0, 2]), len(tokens) // 16 * 16) :]
            start, count = len(tokens), rng.choice([1, 4, rng.randint(1, 23)])
            tokens += rng.choices(range(1001), k=count)
            blocks += [next(free) for _ in range(len(tokens) // 16 + 1 - len(blocks))]
            chunks.append(Chunk(tokens[:], blocks, start, rng.choice([1, count])))
        found = runner.forward(evolve(make_batch(chunks, 16), copies=copies))
        expected = np.vstack([alone(fresh, chunk.tokens, chunk.rows) for chunk in chunks])
        runner.use_adapter(None)
        np.testing.assert_array_equal(found, expected)


def test_tiled_value_heads_read_the_key_heads_in_turn(load, tmp_path):
    plain = TinyModel(tmp_path / "plain", "qwen3_5_text", linear_num_key_heads=2)
    order = np.array([0, 2, 1, 3])
    values = (order[:, None] * 32 + np.arange(32)).ravel()
    mixed = np.append(np.arange(128), 128 + values)
    orders = {"qkv": mixed, "conv1d": mixed, "in_proj_z": values, "out_proj": (slice(None), values)}
    orders |= dict.fromkeys(["in_proj_a", "in_proj_b", "A_log", "dt_bias"], order)
    for name, parameter in plain._model.named_parameters():
        for part, rows in orders.items():
            if "linear_attn" in name and part in name:
                parameter.copy_(parameter[rows])
    plain._model.save_pretrained(tmp_path / "tiled")
    config = plain.checkpoint.config | {"linear_value_heads_tiled": True}
    tiled = evolve(plain.checkpoint, folder=tmp_path / "tiled", config=config)
    found, expected = (alone(load(each), list(range(40))) for each in (tiled, plain.checkpoint))
    np.testing.assert_allclose(found, expected, atol=0.005)


@pytest.fixture
def steps(monkeypatch):
    """For each step of a native runner, the history and the hidden state of each logit row."""
    steps, token_at, forward = [], {}, native.NativeRunner.forward

    def recording(runner, batch):
        for source, target in batch.copies:
            token_at.update({target * 16 + at: token_at.get(source * 16 + at) for at in range(16)})
        token_at.update(zip(batch.slots.tolist(), batch.tokens.tolist(), strict=True))
        tables = batch.block_tables[batch.query_offsets.searchsorted(batch.logit_rows, "right") - 1]
        histories = [
            [token_at[table[at // 16] * 16 + at % 16] for at in range(position + 1)]
            for table, position in zip(tables.tolist(), batch.positions[batch.logit_rows], strict=True)
        ]
        steps.append((histories, forward(runner, batch)))
        return steps[-1][1]

    monkeypatch.setattr(native.NativeRunner, "forward", recording)
    return steps


@pytest.mark.parametrize("family", FAMILIES)
def test_the_engine_drafts_repairs_and_shares_prefixes(tmp_path, monkeypatch, steps, family):
    if reason := library.obstacle(library.INSTRUCTION_SETS[-1]):
        pytest.skip(reason)
    model = TinyModel(tmp_path, family, vocab_size=49152, max_position_embeddings=512)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(hf_hub_download(MODEL, name), tmp_path / name)
    trees = [f"{name} of the northern slopes, near the old mill" for name in ("oak", "ash", "elm", "fir")]
    pattern = f"^({'|'.join(trees)})$"
    schema = {"type": "array", "items": {"type": "string", "pattern": pattern}, "uniqueItems": True}
    prompts = [f"The trees are: {'; '.join(trees)}. List them, way {number}." for number in range(4)]
    with LLM(str(tmp_path), platform="native") as llm:
        results = llm.generate(prompts, schema=schema | {"minItems": 4}, temperature=0, max_tokens=200)
    assert all(sorted(result.parsed) == sorted(trees) for result in results)
    assert sum(result.structured_output["repairs"] for result in results)
    assert sum(result.usage["prompt_tokens_details"]["cached_tokens"] for result in results)
    assert any(len(histories) > len(prompts) for histories, _ in steps), "nothing was drafted"

    monkeypatch.undo()
    spec = DecoderSpec.from_checkpoint(evolve(model.checkpoint, abilities=describe().abilities))
    kernels = library.load(library.FOLDER / f"{library.choose('auto')}.so")
    fresh = native.NativeRunner(spec, EngineArgs(), kernels, 1)
    for histories, hidden in steps:
        for history, row in zip(histories, hidden, strict=True):
            np.testing.assert_array_equal(row, alone(fresh, history)[0])
    fresh.close()
