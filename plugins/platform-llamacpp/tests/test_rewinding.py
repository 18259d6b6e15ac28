"""Drafts, repairs and shared prefixes change no text, even where a recurrent state cannot simply go back."""

import json
import shutil
from contextlib import closing
from functools import cache

import numpy as np
import pytest
from attrs import evolve

import socore_llamacpp
from socore import LLM, EngineArgs
from socore.platform import Draw, ImageSpan
from socore.testing import Chunk, make_batch
from socore_cpu.testing.tiny_models import TinyModel
from socore_llamacpp.tiles import Tile

from .converting import convert

FAMILIES = {
    "llama": {},
    "lfm2": {
        "layer_types": ["conv", "full_attention"],
        "num_hidden_layers": 2,
        "block_auto_adjust_ff_dim": False,
        "intermediate_size": 96,
    },
    "granitemoehybrid": {
        "layer_types": ["mamba", "attention"],
        "position_embedding_type": "nope",
        "num_experts_per_tok": 0,
        "shared_intermediate_size": 96,
        "mamba_d_head": 16,
        "mamba_d_state": 16,
        "mamba_n_groups": 1,
    },
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "num_hidden_layers": 2,
        "full_attention_interval": 2,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
    },
}
OPTIONS = {"threads": 1, "gpu_layers": 0, "idle_sequences": 2, "mmproj": ""}


@pytest.fixture(scope="module")
def tiny(original, tmp_path_factory):
    @cache
    def tiny(family):
        folder = tmp_path_factory.mktemp(family)
        model = TinyModel(folder, family, vocab_size=49152, max_position_embeddings=512, **FAMILIES[family])
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(original / name, folder)
        # transformers saves the layers under its newer names, which the converter lacks.
        (folder / "config.json").write_text(json.dumps(model.checkpoint.config | FAMILIES[family]))
        flags = ["--no-mtp"] if family.startswith("qwen") else []
        return model, str(convert(folder, folder / "tiny.gguf", "--outtype", "f32", *flags))

    return tiny


@pytest.mark.parametrize("family", FAMILIES)
def test_any_order_of_steps_gives_the_logits_of_transformers(tiny, family):
    model, path = tiny(family)
    args = EngineArgs(model=path, max_num_seqs=3, max_model_len=128, block_size=8)
    runner = socore_llamacpp.make_runner(socore_llamacpp.open_checkpoint(args), args, OPTIONS)
    rng, texts, tables = (
        np.random.default_rng(0),
        [[], [], []],
        [list(range(at, at + 16)) for at in (0, 16, 32)],
    )
    shared = rng.integers(20, 999, 40).tolist()
    runner.forward(make_batch([Chunk(shared, tables[0], rows=0)], 8))
    for text, table in zip(texts, tables, strict=True):
        text[:], table[:4] = shared[:32], tables[0][:4]
    for _ in range(30):
        chunks = []
        for index in rng.permutation(3)[: rng.integers(1, 4)]:
            text = texts[index]
            del text[min(max(len(text) - rng.choice([0, 0, 0, 1, 3, 20]), 32), 110) :]
            start, count = len(text), int(rng.choice([1, 2, 5, 12]))
            text += rng.integers(20, 999, count).tolist()
            chunks.append(Chunk(list(text), tables[index], start))
        picks = runner.sample(runner.forward(make_batch(chunks, 8)), None, [Draw(logprobs=5)] * len(chunks))
        for chunk, pick in zip(chunks, picks, strict=True):
            logits, (ids, logprobs) = model.logits(chunk.tokens)[-1], zip(*pick.top, strict=True)
            assert logprobs == pytest.approx(logits[list(ids)] - np.logaddexp.reduce(logits), abs=0.03)
    runner.close()


def test_going_back_into_an_image_takes_back_all_of_its_patches(tiny):
    """They have one position, so libllama would take back the last patch alone."""
    model, path = tiny("qwen3_5_text")
    args = EngineArgs(model=path, max_num_seqs=1, max_model_len=128)
    origin = np.array([[0, 0, 0, 0], [0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]], np.int32)
    tile = Tile(count=4, origin=origin, per_position=np.ones_like(origin), per_image=0 * origin, length=2)
    width = model.checkpoint.config["hidden_size"]
    embeddings = np.random.default_rng(0).normal(size=(4, width)).astype(np.float32)
    span = ImageSpan(start=3, patches=tile, embeddings=embeddings, key=b"one")

    def logits_after(*chunks):
        runner = socore_llamacpp.make_runner(socore_llamacpp.open_checkpoint(args), args, OPTIONS)
        with closing(runner):
            return [runner.forward(evolve(make_batch([each], 16), images=[[span]])) for each in chunks][-1][0]

    tokens = list(range(20, 28))
    again = logits_after(Chunk(tokens[:7], [0], rows=0), Chunk(tokens, [0], 5))
    assert np.allclose(again, logits_after(Chunk(tokens, [0])), atol=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_replies_are_the_same_with_drafts_and_prefixes_as_without(tiny, family):
    word = {"type": "string", "pattern": "^[a-c]$"}
    words = {"type": "array", "items": word, "minItems": 3, "maxItems": 3, "uniqueItems": True}
    schema = {"type": "object", "properties": {"words": words, "more": words}, "required": ["words", "more"]}
    prompts = [f"Say three different words, and then three more, as record number {n}." for n in range(6)]

    def generate(**settings):
        with LLM(tiny(family)[1], platform="llamacpp", max_model_len=256, **settings) as llm:
            options = {
                "schema": schema,
                "temperature": 0,
                "structured_outputs": {"disable_any_whitespace": True},
            }
            return [llm.generate(prompts[0], **options), *llm.generate(prompts, **options)]

    quick, plain = generate(), generate(enable_speculation=False, enable_prefix_caching=False, max_num_seqs=1)
    assert [each.text for each in quick] == [each.text for each in plain]
    assert sum(each.structured_output["repairs"] for each in quick) > 0
    assert all(each.usage["prompt_tokens_details"]["cached_tokens"] for each in quick[1:])


def test_sequences_whose_histories_do_not_fit_together_take_turns(tiny):
    model, path = tiny("llama")
    args = EngineArgs(model=path, max_num_seqs=3, max_model_len=256, kv_cache_memory_bytes=256 * 512)
    runner = socore_llamacpp.make_runner(socore_llamacpp.open_checkpoint(args), args, OPTIONS)
    text, table = list(range(20, 228)), list(range(13))
    runner.forward(make_batch([Chunk(text, table, rows=0)], 16))
    for track in runner._tracks._tracks:
        runner._tracks._clear(track)
    chunks = [Chunk([*text, 7 + n], [*table, 13 + n], len(text)) for n in range(3)]
    picks = runner.sample(runner.forward(make_batch(chunks, 16)), None, [Draw()] * 3)
    assert [pick.token for pick in picks] == [model.logits(chunk.tokens)[-1].argmax() for chunk in chunks]
