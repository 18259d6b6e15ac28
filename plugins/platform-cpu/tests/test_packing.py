"""Packed weights, their fallbacks, and the head's short cut."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from socore.platform import ConfigError, Draw, EngineArgs
from socore.testing import Chunk, make_batch
from socore_cpu.packing import Packer
from socore_cpu.runner import CpuRunner
from socore_cpu.testing.tiny_models import TinyModel

fbgemm = pytest.mark.skipif("fbgemm" not in torch.backends.quantized.supported_engines, reason="needs FBGEMM")


@pytest.fixture
def operands():
    torch.manual_seed(0)
    return torch.randn(5, 192), torch.randn(40, 192), torch.randn(40)


@pytest.fixture(params=[AttributeError, NotImplementedError])
def without_operators(request, monkeypatch):
    def missing(*_):
        raise request.param

    for name in ("linear_prepack_fp16", "linear_prepack"):
        monkeypatch.setattr(torch.ops.quantized, name, missing)


def assert_product(packer, rows, weight, bias, *, rounded_to):
    expected = functional.linear(rows, weight.to(rounded_to).float(), bias)
    torch.testing.assert_close(packer(weight, bias)(rows), expected, rtol=0, atol=2e-6 * expected.abs().max())


@fbgemm
@pytest.mark.parametrize(
    ("dtype", "stored"),
    [
        ("auto", torch.float16),
        ("half", torch.float16),
        ("bfloat16", torch.bfloat16),
        ("float32", torch.float32),
    ],
)
def test_dtype_is_the_precision_of_the_weights(operands, dtype, stored):
    assert_product(Packer(EngineArgs(dtype=dtype)), *operands, rounded_to=stored)


@pytest.mark.parametrize("scale", [1e5, 1e-7])
def test_a_weight_that_does_not_fit_float16_stays_float32(operands, scale):
    rows, weight, _ = operands
    assert_product(Packer(EngineArgs()), rows, weight * scale, None, rounded_to=torch.float32)


@pytest.mark.usefixtures("without_operators")
def test_without_the_operators_weights_stay_float32(operands, caplog):
    assert_product(Packer(EngineArgs()), *operands, rounded_to=torch.float32)
    assert "held in float32" in caplog.text


@pytest.mark.usefixtures("without_operators")
def test_without_the_operators_int8_is_refused():
    with pytest.raises(ConfigError, match="--quantization int8"):
        Packer(EngineArgs(quantization="int8"))


@fbgemm
def test_int8_is_close_and_no_row_depends_on_its_batch(operands):
    rows, weight, bias = operands
    rows[0] *= 1000
    rows[1, 7] = 300  # one channel that dwarfs the rest, as real models have
    rows[2] = 0
    product, expected = (
        Packer(EngineArgs(quantization="int8"))(weight, bias),
        functional.linear(rows, weight, bias),
    )
    found = product(rows)
    errors = (found - expected).norm(dim=1) / expected.norm(dim=1)
    assert 1e-4 < errors.max() < 0.03
    torch.testing.assert_close(product(rows[3:]), found[3:])


def test_the_head_runs_only_for_sampled_rows_and_few_allowed_tokens(tmp_path, monkeypatch):
    runner = CpuRunner(TinyModel(tmp_path, "llama").checkpoint, EngineArgs())
    logits, shapes = runner._model.logits, []

    def recording(*args):
        shapes.append(tuple((result := logits(*args)).shape))
        return result

    monkeypatch.setattr(runner._model, "logits", recording)
    masks = np.zeros((3, 7), np.int32)
    masks[0, 0], masks[1], masks[2, 0] = 0b0110, -1, 0b1100
    runner.sample(runner.forward(make_batch([Chunk([5] * 9, [0], rows=3)], 16)), masks, [Draw()] * 3)
    assert shapes == [(2, 3), (1, 203)]
