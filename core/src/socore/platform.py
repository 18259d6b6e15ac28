"""What a platform is written against. numpy and torch load only with the names that need them."""

from importlib import import_module
from typing import TYPE_CHECKING

from socore._config import EngineArgs
from socore._errors import ConfigError
from socore._plugins.abilities import DECODER_FAMILIES
from socore._plugins.hooks import Description, hookimpl
from socore._plugins.images import ImageSpan, Patches, Picture, Vision
from socore._plugins.runner import Batch, Checkpoint, Draw, Limits, Pick, Runner

if TYPE_CHECKING:
    from socore._models.image_inputs import ImageInputs
    from socore._models.loader import load_model
    from socore._models.memory import parameter_count, require_host_memory, size_cache, size_host_cache
    from socore._models.model import Model
    from socore._models.sampling import allowed_ids, pick
    from socore._models.spec import AttentionLayer, DecoderSpec
    from socore._models.tensor_sampling import TensorSampler
    from socore._models.vision import load_vision
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"socore._models.{_LAZY[name]}"), name)


_LAZY = {
    "AttentionLayer": "spec",
    "DecoderSpec": "spec",
    "ImageInputs": "image_inputs",
    "Model": "model",
    "TensorSampler": "tensor_sampling",
    "allowed_ids": "sampling",
    "load_model": "loader",
    "load_vision": "vision",
    "parameter_count": "memory",
    "pick": "sampling",
    "require_host_memory": "memory",
    "size_cache": "memory",
    "size_host_cache": "memory",
}

__all__ = [
    "DECODER_FAMILIES",
    "AttentionLayer",
    "Batch",
    "Checkpoint",
    "ConfigError",
    "DecoderSpec",
    "Description",
    "Draw",
    "EngineArgs",
    "ImageInputs",
    "ImageSpan",
    "Limits",
    "Model",
    "Patches",
    "Pick",
    "Picture",
    "Runner",
    "TensorSampler",
    "Vision",
    "allowed_ids",
    "hookimpl",
    "load_model",
    "load_vision",
    "parameter_count",
    "pick",
    "require_host_memory",
    "size_cache",
    "size_host_cache",
]
