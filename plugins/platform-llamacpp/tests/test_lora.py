"""Adapters are chosen by `model`, run side by side, and share no cached prefix."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import save_file

from socore import LLM, ConfigError
from tests.live import running_server
from tests.support import MODEL

from .converting import run_script


@pytest.fixture(scope="module")
def adapter(original, tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("adapter"), torch.Generator().manual_seed(0)
    tensors = {
        f"base_model.model.model.layers.{layer}.self_attn.v_proj.lora_{side}.weight": (
            torch.randn(shape, generator=generator) * 0.1
        )
        for layer in range(30)
        for side, shape in (("A", (4, 576)), ("B", (192, 4)))
    }
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"lora_alpha": 4, "r": 4}))
    run_script("convert_lora_to_gguf.py", folder, "--base", original, "--outfile", folder / "odd.gguf")
    return folder / "odd.gguf"


def test_an_adapter_is_chosen_by_its_name(real_gguf, adapter):
    flags = ["--served-model-name", "base", "--enable-lora", "--lora-modules", f"odd={adapter}"]
    with running_server(*flags, model=real_gguf) as server:

        def ask(model):
            body = {"model": model, "prompt": "One, two, three, four. " * 6, "max_tokens": 1, "logprobs": 0}
            reply = server.request("/v1/completions", body | {"temperature": 0}).json()
            logprob = reply["choices"][0]["logprobs"]["token_logprobs"][0]
            return logprob, reply["usage"]["prompt_tokens_details"]

        assert [each["id"] for each in server.request("/v1/models").json()["data"]] == ["base", "odd"]
        (base, _), (odd, cache) = ask("base"), ask("odd")
        together = list(ThreadPoolExecutor().map(ask, ["odd", "base"] * 2))
    assert abs(base - odd) > 0.05
    assert cache["cached_tokens"] == 0 < min(details["cached_tokens"] for _, details in together)
    assert [logprob for logprob, _ in together] == pytest.approx([odd, base] * 2, abs=0.02)


def test_a_safetensors_model_refuses_a_gguf_adapter(adapter):
    with pytest.raises(ConfigError, match="a GGUF adapter needs a GGUF model"):
        LLM(MODEL, enable_lora=True, lora_modules=[f"odd={adapter}"])
