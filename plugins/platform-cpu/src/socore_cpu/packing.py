"""Matrix products in float32 over packed weights. No other file touches torch's unstable FBGEMM operators."""

import logging
import math
import warnings
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from socore.platform import ConfigError, EngineArgs

from .model import Linear, MakeLinear

logger = logging.getLogger(__name__)

# Below this range, most of a matrix would fall among float16's subnormal numbers.
_FLOAT16_PEAKS = (2.0**-10, 65504.0)
_INPUT_LEVELS = 63  # AVX2 adds pairs of byte products in 16 bits, which leaves the input 7 bits


class Packer:
    """Stores matrices as `--dtype` and `--quantization` ask, as far as a probe shows that this torch can."""

    def __init__(self, args: EngineArgs) -> None:
        self._rounding = torch.bfloat16 if args.dtype == "bfloat16" else None
        self._pack: MakeLinear = _plain
        self.bytes_per_parameter = 4
        if args.quantization == "int8":
            if not _works(_int8):
                raise ConfigError(
                    "--quantization int8 on the cpu platform needs torch's FBGEMM operators, "
                    "which this machine lacks."
                )
            self._pack, self.bytes_per_parameter = _int8, 1
        elif args.dtype != "float32":
            if _works(_float16):
                self._pack, self.bytes_per_parameter = _float16, 2
            else:
                logger.warning("This torch has no packed 16-bit products, so weights are held in float32.")

    def __call__(self, weight: Tensor, bias: Tensor | None) -> Linear:
        weight = weight.to(self._rounding or weight.dtype).float().contiguous()
        return self._pack(weight, None if bias is None else bias.float())


def _works(pack: MakeLinear) -> bool:
    weight, rows = torch.arange(32.0 * 64).sin().view(32, 64), torch.arange(3.0 * 64).sin().view(3, 64)
    try:
        return torch.allclose(pack(weight, None)(rows), functional.linear(rows, weight), atol=1.0)
    except (AttributeError, RuntimeError):
        return False


def _plain(weight: Tensor, bias: Tensor | None) -> Linear:
    return lambda rows: functional.linear(rows, weight, bias)


def _float16(weight: Tensor, bias: Tensor | None) -> Linear:
    least, most = weight.aminmax()
    if not _FLOAT16_PEAKS[0] <= max(-float(least), float(most)) <= _FLOAT16_PEAKS[1]:
        return _plain(weight, bias)
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    product = torch.ops.quantized.linear_dynamic_fp16.default
    return lambda rows: product(rows, packed)


def _int8(weight: Tensor, bias: Tensor | None) -> Linear:
    """Both sides are rounded, each row on a scale of its own, so that no row depends on its batch.

    A few input channels dwarf the rest. Turning both sides by the same orthogonal matrix spreads them.
    """
    turn = _hadamard(math.gcd(weight.shape[1], 64))

    def turned(rows: Tensor) -> tuple[Tensor, Tensor]:
        rows = (rows.reshape(-1, len(turn)) @ turn).view_as(rows)
        return rows, rows.abs().amax(1, keepdim=True).clamp_(min=1e-12)

    weight, peaks = turned(weight)
    with warnings.catch_warnings(action="ignore"):  # torch calls its quantized tensors deprecated
        zeros = torch.zeros(len(weight), dtype=torch.int64)
        rounded = torch.quantize_per_channel(weight, peaks[:, 0] / 127, zeros, 0, torch.qint8)
        packed = torch.ops.quantized.linear_prepack(rounded, None)
    product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default

    def apply(rows: Tensor) -> Tensor:
        rows, peaks = turned(rows)
        result: Tensor = product(rows.div_(peaks), 1 / _INPUT_LEVELS, _INPUT_LEVELS, packed).mul_(peaks)
        return result if bias is None else result.add_(bias)

    return apply


def _hadamard(size: int) -> Tensor:
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2)
    return reduce(torch.kron, [pair] * int(math.log2(size)), torch.ones(1, 1))
