"""Tiny converted models with their projectors, against transformers."""

import asyncio
from contextlib import closing
from itertools import groupby
from unittest.mock import patch

import pytest
from safetensors.torch import load_file, save_file

from socore import ConfigError, EngineArgs, Service
from tests.images.checking import check, post
from tests.images.pictures import noise
from tests.images.tiny import PATCH, TinyVisionModel
from tests.llamacpp.converting import convert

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


def test_a_file_that_is_no_projector_is_refused(real_gguf):
    with pytest.raises(ConfigError, match="cannot load"):
        Service(EngineArgs(model=real_gguf, platform_options={"llamacpp": {"mmproj": str(real_gguf)}}))
