"""Choosing the definition that runs a checkpoint."""

from collections.abc import Mapping

import torch

from socore.platform import Checkpoint

from .decoder import Decoder
from .model import MakeLinear, Model, Placement
from .toolkit.lora import open_adapters
from .toolkit.spec import DecoderSpec


def load_model(
    checkpoint: Checkpoint,
    *,
    device: torch.device | str = "cpu",
    dtype: torch.dtype = torch.float32,
    linear: MakeLinear | None = None,
    adapters: Mapping[str, str] | None = None,
) -> Model:
    """Load a model that computes in `dtype` on `device`, or raise `ConfigError` naming its architecture.

    `linear(weight, bias)` is given each stored matrix, [outputs, inputs], and returns the function that
    applies it to [rows, inputs]. The default is `torch.nn.functional.linear`.

    `adapters` is as `EngineArgs.adapters`. The model applies the one that `model.adapters.active` names.
    """
    placement = Placement(device=torch.device(device), dtype=dtype, make_linear=linear)
    opened = open_adapters(adapters or {})
    if spec := DecoderSpec.from_checkpoint(checkpoint):
        return Decoder(spec, placement, opened)
    from .adapted import AdaptedModel  # importing transformers' models takes seconds

    return AdaptedModel(checkpoint, placement, opened)
