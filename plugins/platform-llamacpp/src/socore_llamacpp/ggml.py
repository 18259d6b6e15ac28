"""What ggml, the library under libllama, tells of the GPUs."""

from ctypes import POINTER, c_int, c_size_t, c_void_p
from typing import Any

from llama_cpp._ctypes_extensions import load_shared_library
from llama_cpp._ggml import libggml, libggml_base_path

_base = load_shared_library("ggml-base", libggml_base_path)

_GPU_WITH_OWN_MEMORY = 1


def _bind(function: Any, result: Any, *arguments: Any) -> Any:
    function.restype, function.argtypes = result, arguments
    return function


_device_count = _bind(libggml.ggml_backend_dev_count, c_size_t)
_device = _bind(libggml.ggml_backend_dev_get, c_void_p, c_size_t)
_device_type = _bind(_base.ggml_backend_dev_type, c_int, c_void_p)
_device_memory = _bind(_base.ggml_backend_dev_memory, None, c_void_p, POINTER(c_size_t), POINTER(c_size_t))


def gpu_memory() -> list[tuple[int, int]]:
    """The free and the total bytes of each GPU. An integrated one uses main memory, and is left out."""
    sizes = []
    for device in map(_device, range(_device_count())):
        if _device_type(device) == _GPU_WITH_OWN_MEMORY:
            free, total = c_size_t(), c_size_t()
            _device_memory(device, free, total)
            sizes.append((free.value, total.value))
    return sizes
