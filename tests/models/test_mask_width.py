"""A mask has a bit for every logit, also where the config leaves the number of logits to a default."""

import asyncio
import json
import re
from contextlib import closing

import numpy as np
import pytest
from safetensors.numpy import save_file

from socore import EngineArgs, Service
from socore._models.checkpoint import fetch_checkpoint
from socore._models.tokenizer import load_tokenizer
from socore_cpu.testing.tiny_models import TinyModel
from tests.models.test_tokenizers import byte_fallback
from tests.rehearsed import Rehearsed

pytestmark = pytest.mark.slow


def write_files(folder, config):
    """The tokenizer has 269 tokens."""
    byte_fallback("metaspace").save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("config", "rows"),
    [
        ({"text_config": {"model_type": "gemma3_text"}}, {"language_model.model.embed_tokens.weight": 400}),
        ({"vocab_size": 300, "text_config": {"hidden_size": 1}}, {"model.embed_tokens.weight": 400}),
        ({}, {"transformer.wte.weight": 400, "transformer.wpe.weight": 1024}),
        ({"vocab_size": None}, {"model.embed_tokens.weight": 408, "lm_head.weight": 400}),
    ],
)
def test_the_weights_give_the_width_that_the_config_lacks(tmp_path, config, rows):
    write_files(tmp_path, config)
    save_file(
        {name: np.zeros((n, 1), np.float32) for name, n in rows.items()}, tmp_path / "model.safetensors"
    )
    args = EngineArgs(model=str(tmp_path))
    assert len(load_tokenizer(args, fetch_checkpoint(args)).vocabulary.tokens) == 400


@pytest.mark.parametrize("platform", ["cpu", "native", "rehearsed"])
def test_such_a_model_keeps_to_a_constraint(tmp_path, platform):
    config = dict(TinyModel(tmp_path, "llama", vocab_size=32000).checkpoint.config)  # Llama's default
    del config["vocab_size"]
    write_files(tmp_path, config)
    settings = {"max_num_batched_tokens": 8, "max_num_seqs": 2, "kv_cache_memory_bytes": 2**20}
    args = EngineArgs(model=str(tmp_path), platform=platform, dtype="float16", **settings)
    body = {"prompt": ["a", "b"], "temperature": 0, "structured_outputs": {"regex": "[0-9]{3}"}}

    async def ask(service):
        return [choice["text"] for choice in (await service.call("/v1/completions", body))["choices"]]

    with closing(Service(args, plugins={"rehearsed": Rehearsed()})) as service:
        assert re.fullmatch(r"\d{3} \d{3}", " ".join(asyncio.run(ask(service))))
