"""What a platform is written against.

`load_model`, `Model` and `TensorSampler` are torch code, and need platform-cpu to be installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from socore._config import EngineArgs
from socore._errors import ConfigError
from socore._models.families import DECODER_FAMILIES
from socore._models.vision import load_vision
from socore._plugins.cpu import cpu_module
from socore._plugins.hooks import Description, hookimpl
from socore._plugins.images import ImageSpan, Patches, Picture, Vision
from socore._plugins.runner import Batch, Checkpoint, Draw, Limits, Pick, Runner

if TYPE_CHECKING:
    from socore._models.image_inputs import ImageInputs
    from socore._models.memory import parameter_count, require_host_memory, size_cache, size_host_cache
    from socore._models.rope import longest_context
    from socore._models.sampling import allowed_ids, pick
    from socore._models.shape import AttentionLayer
    from socore._models.spec import DecoderSpec
    from socore._models.weights import unused_weights
    from socore_cpu.loader import load_model
    from socore_cpu.model import Model
    from socore_cpu.tensor_sampling import TensorSampler
else:

    def __getattr__(name: str) -> object:
        if name in _NEED_NUMPY:
            return getattr(import_module(f"socore._models.{_NEED_NUMPY[name]}"), name)
        if name in _NEED_TORCH:
            return getattr(cpu_module(_NEED_TORCH[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Every command imports every plugin, so these are imported only when they are used.
_NEED_NUMPY = {
    "AttentionLayer": "shape",
    "DecoderSpec": "spec",
    "ImageInputs": "image_inputs",
    "allowed_ids": "sampling",
    "longest_context": "rope",
    "parameter_count": "memory",
    "pick": "sampling",
    "require_host_memory": "memory",
    "size_cache": "memory",
    "size_host_cache": "memory",
    "unused_weights": "weights",
}
_NEED_TORCH = {"Model": "model", "TensorSampler": "tensor_sampling", "load_model": "loader"}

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
    "longest_context",
    "parameter_count",
    "pick",
    "require_host_memory",
    "size_cache",
    "size_host_cache",
    "unused_weights",
]
