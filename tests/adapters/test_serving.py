"""Adapters on a real model, over HTTP. Run with -s to see the errors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import transformers

import socore_native
from socore._models.checkpoint import fetch_checkpoint
from socore.platform import EngineArgs
from tests.adapters.making import logprobs, make_adapter
from tests.live import running_server
from tests.support import MODEL

pytestmark = pytest.mark.slow

TEXT = (
    "The ferry left the north pier at 06:40 with 212 passengers and nine lorries. Fog closed the channel "
    "an hour later, so the captain anchored off the lighthouse and served breakfast."
)
ADAPTERS = {
    "wide": {"r": 16, "lora_alpha": 32, "spread": 0.04},
    "narrow": {"r": 4, "use_rslora": True, "target_modules": ["q_proj", "v_proj"], "spread": 0.05},
}
NAMES = ["base", *ADAPTERS]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The adapters' folder, the text's tokens, and peft's log-probabilities of them for each name."""
    folder, base = tmp_path_factory.mktemp("adapters"), fetch_checkpoint(EngineArgs(model=MODEL)).folder
    tokens, exact = transformers.AutoTokenizer.from_pretrained(base).encode(TEXT), {}
    for name, config in ADAPTERS.items():
        model = make_adapter(base, folder / name, **config)
        exact[name] = logprobs(model, tokens)
    with model.disable_adapter():
        exact["base"] = logprobs(model, tokens)
    return folder, tokens, exact


@pytest.mark.parametrize(
    ("platform", "flags", "tolerance"),
    [("native", [], 0.003), ("native", ["--quantization", "int8"], 0.1), ("cpu", [], 0.003)],
)
def test_each_name_gets_its_own_weights(made, platform, flags, tolerance):
    if platform == "native" and (reason := socore_native.unavailable()):
        pytest.skip(reason)
    folder, tokens, exact = made
    modules = [f"{name}={folder / name}" for name in ADAPTERS]
    flags = [*flags, "--platform", platform, "--served-model-name", "base", "--enable-lora"]
    ends = range(20, len(tokens), 2)
    questions = [(name, end) for end in ends for name in NAMES]
    with running_server(*flags, "--lora-modules", *modules) as server:

        def ask(question):
            name, end = question
            body = {"model": name, "prompt": tokens[:end], "max_tokens": 3, "temperature": 0, "logprobs": 0}
            choice = server.request("/v1/completions", body).json()["choices"][0]
            return choice["text"], choice["logprobs"]["token_logprobs"][0]

        assert [each["id"] for each in server.request("/v1/models").json()["data"]] == NAMES
        with ThreadPoolExecutor(9) as pool:
            together = list(pool.map(ask, questions))
        alone = list(map(ask, questions[:6]))

    if platform == "native":
        assert alone == together[:6]
    assert [text for text, _ in alone] == [text for text, _ in together[:6]]
    found = np.array([logprob for _, logprob in together]).reshape(-1, len(NAMES)).T
    for name, own in zip(NAMES, found, strict=True):
        errors = {other: abs(own - exact[other][np.array(ends) - 1].max(1)).mean() for other in NAMES}
        print(f"\n{name}: mean error against peft's", {key: f"{error:.2g}" for key, error in errors.items()})
        assert errors.pop(name) < min(tolerance, min(errors.values()) / 2)
