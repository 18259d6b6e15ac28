"""Which checkpoints take images."""

from __future__ import annotations

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from socore._config import EngineArgs
from socore._plugins.images import Vision
from socore._plugins.runner import Checkpoint

if TYPE_CHECKING:
    import torch

    from socore._models.model import MakeLinear

logger = logging.getLogger(__name__)

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


@frozen(kw_only=True)
class VisionFamily:
    processor: str
    """The class in transformers."""
    frame: str
    """The text that the processor expands into an image's tokens."""
    decoder: str = "language_model"
    """The attribute of the base model."""
    bidirectional: bool = False


_IDEFICS = VisionFamily(processor="Idefics3Processor", frame="<image>", decoder="text_model")
_QWEN = VisionFamily(processor="Qwen2VLProcessor", frame="<|vision_start|><|image_pad|><|vision_end|>")
VISION_FAMILIES = {
    "idefics3": _IDEFICS,
    "smolvlm": _IDEFICS,
    "gemma3": VisionFamily(processor="Gemma3Processor", frame="<start_of_image>", bidirectional=True),
    "qwen2_vl": _QWEN,
    "qwen2_5_vl": _QWEN,
}


def has_processor(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROCESSOR_FILES)


def load_vision(
    checkpoint: Checkpoint,
    args: EngineArgs,
    *,
    device: torch.device | str = "cpu",
    dtype: torch.dtype | None = None,
    linear: MakeLinear | None = None,
) -> Vision | None:
    """Load the processor and the vision tower, or return None if the model is to be served for text alone.

    The keywords are those of `load_model`. With none, it runs as on the cpu platform.
    """
    family = VISION_FAMILIES.get(checkpoint.config.get("model_type", ""))
    if family is None or not args.max_images:
        return None
    if not find_spec("PIL"):
        logger.warning("%s takes images only with the core's `images` extra installed.", checkpoint.name)
        return None
    if not has_processor(checkpoint.folder):
        logger.warning("%s has no %s, so it takes no images.", checkpoint.name, PROCESSOR_FILES[0])
        return None
    import torch

    from socore._models.model import Placement
    from socore._models.packing import Packer
    from socore._models.tower import Tower

    linear = linear or (None if dtype else Packer(args))
    placement = Placement(device=torch.device(device), dtype=dtype or torch.float32, make_linear=linear)
    return Tower(checkpoint, family, args.mm_processor_kwargs, placement)
