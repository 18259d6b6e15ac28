"""What ggml, the library under libllama, tells of a GGUF file and of the GPUs."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from llama_cpp._ctypes_extensions import load_shared_library
from llama_cpp._ggml import libggml, libggml_base_path

from socore_llamacpp.library import made

_base = load_shared_library("ggml-base", libggml_base_path)

_STRING, _ARRAY = 8, 9
_NUMBERS = dict(enumerate(("u1", "i1", "u2", "i2", "u4", "i4", "f4", "?"))) | {10: "u8", 11: "i8", 12: "f8"}
"""numpy's name for each of the other values of `enum gguf_type`."""
_GPU_WITH_OWN_MEMORY = 1


class _OpenSettings(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("ctx", c_void_p))


def _bind(function: Any, result: Any, *arguments: Any) -> Any:
    function.restype, function.argtypes = result, arguments
    return function


_open = _bind(_base.gguf_init_from_file, c_void_p, c_char_p, _OpenSettings)
_close = _bind(_base.gguf_free, None, c_void_p)
_find_tensor = _bind(_base.gguf_find_tensor, c_int64, c_void_p, c_char_p)
_key_count = _bind(_base.gguf_get_n_kv, c_int64, c_void_p)
_key = _bind(_base.gguf_get_key, c_char_p, c_void_p, c_int64)
_type = _bind(_base.gguf_get_kv_type, c_int, c_void_p, c_int64)
_string = _bind(_base.gguf_get_val_str, c_char_p, c_void_p, c_int64)
_data = _bind(_base.gguf_get_val_data, c_void_p, c_void_p, c_int64)
_array_type = _bind(_base.gguf_get_arr_type, c_int, c_void_p, c_int64)
_array_length = _bind(_base.gguf_get_arr_n, c_size_t, c_void_p, c_int64)
_array_string = _bind(_base.gguf_get_arr_str, c_char_p, c_void_p, c_int64, c_size_t)
_array_data = _bind(_base.gguf_get_arr_data, c_void_p, c_void_p, c_int64)
_device_count = _bind(libggml.ggml_backend_dev_count, c_size_t)
_device = _bind(libggml.ggml_backend_dev_get, c_void_p, c_size_t)
_device_type = _bind(_base.ggml_backend_dev_type, c_int, c_void_p)
_device_memory = _bind(_base.ggml_backend_dev_memory, None, c_void_p, POINTER(c_size_t), POINTER(c_size_t))


def read_metadata(path: Path) -> dict[str, Any]:
    with _opened(path) as file:
        return {_text(_key(file, index)): _value(file, index) for index in range(_key_count(file))}


def has_tensor(path: Path, name: str) -> bool:
    with _opened(path) as file:
        return bool(_find_tensor(file, name.encode()) >= 0)


def gpu_memory() -> list[tuple[int, int]]:
    """The free and the total bytes of each GPU. An integrated one uses main memory, and is left out."""
    sizes = []
    for device in map(_device, range(_device_count())):
        if _device_type(device) == _GPU_WITH_OWN_MEMORY:
            free, total = c_size_t(), c_size_t()
            _device_memory(device, free, total)
            sizes.append((free.value, total.value))
    return sizes


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    file = made(f"read {path}", _open, bytes(path), _OpenSettings(no_alloc=True))
    try:
        yield file
    finally:
        _close(file)


def _value(file: int, index: int) -> Any:
    if (kind := _type(file, index)) == _STRING:
        return _text(_string(file, index))
    if kind != _ARRAY:
        return _numbers(_data(file, index), kind, 1)[0]
    kind, length = _array_type(file, index), _array_length(file, index)
    if kind == _STRING or not length:
        return [_text(_array_string(file, index, item)) for item in range(length)]
    return _numbers(_array_data(file, index), kind, length)


def _numbers(address: int, kind: int, count: int) -> list[Any]:
    dtype = np.dtype(_NUMBERS[kind])
    numbers: list[Any] = np.frombuffer(ctypes.string_at(address, count * dtype.itemsize), dtype).tolist()
    return numbers


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
