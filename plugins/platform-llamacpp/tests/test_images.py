"""Tiny converted models with their projectors, against transformers and against libmtmd."""

import asyncio
from contextlib import closing
from itertools import groupby
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file, save_file

from socore import ConfigError, EngineArgs, Service
from tests.images.checking import LETTERS, check, post
from tests.images.pictures import noise
from tests.images.tiny import FAMILIES, PATCH, TinyVisionModel

from . import writing
from .converting import convert
from .reference import Reference

# Sizes that neither library changes, since each has its own way of resizing.
SIZES = {"gemma3": [(32, 32), (32, 32)], "qwen2_vl": [(168, 84), (84, 140)]}


def converted(folder, family):
    from conversion.base import TextModel

    model = TinyVisionModel(folder, family)
    # The converter knows Gemma's tower by the names that it was published under.
    weights = load_file(stored := folder / "model.safetensors")
    save_file(
        {
            name.replace("vision_tower.", "vision_tower.vision_model."): each.clone()
            for name, each in weights.items()
        },
        folder / "new",
    )
    (folder / "new").replace(stored)
    with patch.object(TextModel, "get_vocab_base_pre", lambda *_: "gpt-2"):
        path = convert(folder, folder / "text.gguf", "--outtype", "f32")
    return model, path, convert(folder, folder / "mmproj.gguf", "--outtype", "f32", "--mmproj")


@pytest.mark.parametrize("family", SIZES)
def test_log_probabilities_are_those_of_transformers(tmp_path, family):
    model, path, projector = converted(tmp_path, family)
    first, second, other = (noise(seed, SIZES[family][seed % 2]) for seed in range(3))

    async def ask(service, *items):
        runs = [list(run) for _, run in groupby((await post(service, "/tokenize", items))["tokens"])]
        prompt = [PATCH if len(run) > 8 else token for run in runs for token in run]
        return await check(service, model, items, 3e-2, prompt)

    async def run(service):
        await ask(service, first, "One", second, "two")
        assert await ask(service, first, "One", second, "three") >= 16
        assert await ask(service, other, "One", second, "two") == 0
        await asyncio.gather(
            *(ask(service, text, second, first, "?") for text in ("a", "a b c d e f", "b" * 7))
        )

    options = {"llamacpp": {"mmproj": str(projector), "threads": 1, "idle_sequences": 1}}
    args = EngineArgs(model=path, platform_options=options, max_num_batched_tokens=21, max_num_seqs=3)
    with closing(Service(args)) as service:
        asyncio.run(run(service))


def served(path, projector, **settings):
    options = {"llamacpp": {"mmproj": str(projector), "threads": 1}}
    return closing(Service(EngineArgs(model=path, platform_options=options, **settings)))


async def check_against_libmtmd(service, reference, items, *, before="", after=""):
    """`before` and `after` are what the template writes around a user's turn. Return the usage."""
    fields = {"max_tokens": 1, "logprobs": True, "top_logprobs": 20, "allowed_token_ids": LETTERS}
    reply = await post(service, "/v1/chat/completions", items, **fields)
    expected = reference.logprobs_with_images([before, *items, after])[LETTERS]
    expected -= np.logaddexp.reduce(expected)
    for each in reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]:
        assert each["logprob"] == pytest.approx(expected[ord(each["token"]) - ord("a")], abs=0.01)
    return reply["usage"]


@pytest.mark.parametrize(("patches", "step"), [(256, None), (576, 1024)])
def test_images_of_real_sizes_that_attend_both_ways(tmp_path, patches, step):
    """Every image of Gemma 3 has 256 patches, and one of Gemma 4 can have more than libllama's usual 512."""
    special, frame, (name, pixels), config = FAMILIES["gemma3"]
    processor = (name, pixels | {"image_seq_length": patches})
    tower = config["vision_config"] | {"image_size": 4 * int(patches**0.5)}
    text = config["text_config"] | {"max_position_embeddings": 2048}
    config = config | {"vision_config": tower, "text_config": text, "mm_tokens_per_image": patches}
    with patch.dict(FAMILIES, gemma3=(special, frame, processor, config)):
        _, path, projector = converted(tmp_path, "gemma3")
    reference = Reference(path, context=2048, projector=projector)
    items = ["One", noise(0, (1024, 768)), "two", noise(1, (640, 480)), "three"]
    with served(path, projector, max_num_batched_tokens=step) as service:
        turn = {"before": "user:\n", "after": "<end>assistant:"}
        usage = asyncio.run(check_against_libmtmd(service, reference, items, **turn))
    assert usage["prompt_tokens"] > 2 * patches


@pytest.fixture(scope="module")
def hunyuan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hunyuan")
    return writing.hunyuan_vl(folder / "text.gguf"), writing.hunyuan_projector(folder / "mmproj.gguf")


def test_patches_have_libmtmds_positions(hunyuan):
    """HunyuanVL counts rows and columns from 0 wherever an image stands, and has an axis for its number."""
    reference = Reference(hunyuan[0], context=2048, projector=hunyuan[1])
    first, second = noise(0, (160, 120)), noise(1, (24, 40))

    async def run(service):
        for items in (["Some words", second, "?"], [first, "a", second, "b"], [first, "a", first, "c"]):
            await check_against_libmtmd(service, reference, items)

    with served(*hunyuan, max_num_batched_tokens=128) as service:
        asyncio.run(run(service))


@pytest.mark.parametrize("size", [(1, 1), (1, 200), (3000, 15), (4032, 3024)])
def test_an_image_of_any_shape_is_answered(hunyuan, size):
    reference = Reference(hunyuan[0], context=2048, projector=hunyuan[1])
    with served(*hunyuan) as service:
        asyncio.run(check_against_libmtmd(service, reference, [Image.new("RGB", size, "red"), "?"]))


def test_a_file_that_is_no_projector_is_refused(real_gguf):
    with pytest.raises(ConfigError, match="cannot load"):
        Service(EngineArgs(model=real_gguf, platform_options={"llamacpp": {"mmproj": str(real_gguf)}}))
