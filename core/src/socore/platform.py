"""What a platform is written against.

`load_model`, `Model` and `TensorSampler` are torch code, and need platform-cpu to be installed. The other
tools for building a runner come with any of our platforms.
"""

from typing import TYPE_CHECKING

from socore._config import EngineArgs
from socore._errors import ConfigError
from socore._models.files import read_object, weight_paths
from socore._models.vision import load_vision
from socore._plugins.hooks import Description, hookimpl
from socore._plugins.images import ImageSpan, Patches, Picture, Vision
from socore._plugins.runner import Batch, Checkpoint, Draw, Limits, Pick, Runner
from socore._plugins.toolkits import cpu_module, toolkit_module

if TYPE_CHECKING:
    from socore_cpu.loader import load_model
    from socore_cpu.model import Model
    from socore_cpu.tensor_sampling import TensorSampler
    from socore_cpu.toolkit.families import DECODER_FAMILIES
    from socore_cpu.toolkit.image_inputs import ImageInputs
    from socore_cpu.toolkit.memory import parameter_count, require_host_memory, size_cache, size_host_cache
    from socore_cpu.toolkit.rope import longest_context
    from socore_cpu.toolkit.sampling import allowed_ids, pick
    from socore_cpu.toolkit.shape import AttentionLayer
    from socore_cpu.toolkit.spec import DecoderSpec
    from socore_cpu.toolkit.weights import unused_weights
else:

    def __getattr__(name: str) -> object:
        if name in _IN_TOOLKIT:
            return getattr(toolkit_module(_IN_TOOLKIT[name]), name)
        if name in _NEED_TORCH:
            return getattr(cpu_module(_NEED_TORCH[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Every command imports every plugin, so these are imported only when they are used.
_IN_TOOLKIT = {
    "DECODER_FAMILIES": "families",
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
    "read_object",
    "require_host_memory",
    "size_cache",
    "size_host_cache",
    "unused_weights",
    "weight_paths",
]
