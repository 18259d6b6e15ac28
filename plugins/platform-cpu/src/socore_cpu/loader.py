"""Choosing the definition that runs a checkpoint."""

import torch

from socore.platform import Checkpoint, DecoderSpec

from .decoder import Decoder
from .model import MakeLinear, Model, Placement


def load_model(
    checkpoint: Checkpoint,
    *,
    device: torch.device | str = "cpu",
    dtype: torch.dtype = torch.float32,
    linear: MakeLinear | None = None,
) -> Model:
    """Load a model that computes in `dtype` on `device`, or raise `ConfigError` naming its architecture.

    `linear(weight, bias)` is given each stored matrix, [outputs, inputs], and returns the function that
    applies it to [rows, inputs]. The default is `torch.nn.functional.linear`.
    """
    placement = Placement(device=torch.device(device), dtype=dtype, make_linear=linear)
    if spec := DecoderSpec.from_checkpoint(checkpoint):
        return Decoder(spec, placement)
    from .adapted import AdaptedModel  # importing transformers' models takes seconds

    return AdaptedModel(checkpoint, placement)
