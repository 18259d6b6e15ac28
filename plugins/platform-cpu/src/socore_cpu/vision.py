"""Loading a model's image processor and vision tower."""

import torch

from socore.platform import Checkpoint, EngineArgs, Vision

from .model import MakeLinear, Placement
from .packing import Packer
from .vision_families import VISION_FAMILIES


def load_tower(
    checkpoint: Checkpoint,
    args: EngineArgs,
    device: torch.device | str,
    dtype: torch.dtype | None,
    linear: MakeLinear | None,
) -> Vision | None:
    """The part of `socore.platform.load_vision` that needs torch. None for a family that is not known."""
    if (family := VISION_FAMILIES.get(checkpoint.config.get("model_type", ""))) is None:
        return None
    from .tower import Tower  # importing transformers' models takes seconds

    linear = linear or (None if dtype else Packer(args))
    placement = Placement(device=torch.device(device), dtype=dtype or torch.float32, make_linear=linear)
    return Tower(checkpoint, family, args.mm_processor_kwargs, placement)
