"""The number formats on a real model, whose activations have outliers. Run with -s to see the figures."""

import numpy as np
import pytest
import torch
import transformers

import socore_native
from socore._models.checkpoint import fetch_checkpoint
from socore.platform import Draw, EngineArgs
from socore.testing import Chunk, make_batch
from tests.support import MODEL

pytestmark = pytest.mark.slow

REPORT = (
    "The ferry left the north pier at 06:40 with 212 passengers and nine lorries. Fog closed the channel "
    "an hour later, so the captain anchored off the lighthouse and served breakfast. Summarise this as JSON."
)
REPLY = '{"vessel": "ferry", "departed": "06:40", "passengers": 212, "lorries": 9, "delayed_by": "fog"}'


@pytest.mark.skipif(bool(socore_native.unavailable()), reason="the kernels do not run here")
def test_16_bits_are_closer_to_float32_than_float16_is():
    checkpoint = fetch_checkpoint(EngineArgs(model=MODEL))
    messages = [{"role": "user", "content": REPORT}, {"role": "assistant", "content": REPLY}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
    tokens = tokenizer.apply_chat_template(messages, return_dict=False)

    def from_transformers(dtype):
        model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint.folder, dtype=dtype)
        return model(torch.tensor([tokens])).logits[0].detach().double().log_softmax(1).numpy()

    exact = from_transformers(torch.float32)
    likeliest = exact.argmax(1)
    rows = np.arange(len(tokens))

    def from_native(quantization):
        options = {"threads": 0, "instructions": "auto", "keep_packed": False}
        runner = socore_native.make_runner(checkpoint, EngineArgs(quantization=quantization), options)
        handle = runner.forward(make_batch([Chunk(tokens, range(16), rows=len(tokens))], 16))
        picks = runner.sample(handle, None, [Draw(token=token, logprobs=0) for token in likeliest.tolist()])
        return np.array([pick.logprob for pick in picks])

    found = {
        "native": from_native(None),
        "native int8": from_native("int8"),
        "transformers float16": from_transformers(torch.float16)[rows, likeliest],
    }
    errors = {name: abs(logprobs - exact[rows, likeliest]).mean() for name, logprobs in found.items()}
    print(
        f"\nMean error over {len(tokens)} positions:",
        {name: f"{error:.2g}" for name, error in errors.items()},
    )
    assert errors["native"] < errors["transformers float16"]
    assert errors["native int8"] < 0.05
