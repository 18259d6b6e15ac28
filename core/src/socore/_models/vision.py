"""Which checkpoints take images. Their processors and towers come from the cpu platform."""

import logging
from pathlib import Path
from typing import Any

from socore._config import EngineArgs
from socore._plugins.images import Vision
from socore._plugins.runner import Checkpoint
from socore._plugins.toolkits import INSTALL_CPU, cpu_module, has_cpu_platform

logger = logging.getLogger(__name__)

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


def has_processor(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROCESSOR_FILES)


def missing_for_images(checkpoint: Checkpoint) -> str | None:
    """Say what a model that has a vision tower lacks in order to take images."""
    if "vision_config" not in checkpoint.config:
        return None
    if not has_cpu_platform():
        return f"Images need a family whose vision tower is supported, and torch. {INSTALL_CPU}"
    return None if has_processor(checkpoint.folder) else f"It has no {PROCESSOR_FILES[0]}."


def load_vision(
    checkpoint: Checkpoint, args: EngineArgs, *, device: Any = "cpu", dtype: Any = None, linear: Any = None
) -> Vision | None:
    """Load the processor and the vision tower, or return None if the model is to be served for text alone.

    The keywords are those of `load_model`. With none, it runs as on the cpu platform.
    """
    if "vision_config" not in checkpoint.config or not args.max_images:
        return None
    if missing := missing_for_images(checkpoint):
        logger.warning("%s is served for text alone. %s", checkpoint.name, missing)
        return None
    vision: Vision | None = cpu_module("vision").load_tower(checkpoint, args, device, dtype, linear)
    return vision
