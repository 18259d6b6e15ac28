"""Images through libmtmd, which has the processor and the vision tower of a projector file."""

import ctypes
import weakref
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from llama_cpp import mtmd_cpp
from numpy.typing import NDArray

from socore.platform import ConfigError, Patches, Picture, Vision
from socore_llamacpp.library import Model, log_callback, made
from socore_llamacpp.tiles import Tile
from socore_llamacpp.toolkit.gguf.header import read_header

if TYPE_CHECKING:
    from PIL.Image import Image

_lib: Any = mtmd_cpp
_lib.mtmd_log_set(log_callback, None)

_OPTIONS = ("image_min_tokens", "image_max_tokens")
_TYPE_KEYS = ("clip.projector_type", "clip.vision.projector_type")


class _Chunks:
    """What libmtmd makes of one image: runs of text, and tiles."""

    def __init__(self) -> None:
        self.pointer = _lib.mtmd_input_chunks_init()
        weakref.finalize(self, _lib.mtmd_input_chunks_free, self.pointer)

    def __iter__(self) -> Iterator[Any]:
        count = _lib.mtmd_input_chunks_size(self.pointer)
        return (_lib.mtmd_input_chunks_get(self.pointer, index) for index in range(count))


class Projector(Vision):
    def __init__(
        self, path: Path, model: Model, options: Mapping[str, Any], *, threads: int, use_gpu: bool
    ) -> None:
        settings = _lib.mtmd_context_params_default()
        settings.use_gpu, settings.n_threads = use_gpu, threads
        settings.print_timings = settings.warmup = False
        for name, value in options.items():
            if name not in _OPTIONS or type(value) is not int:
                raise ConfigError(f"With a projector, --mm-processor-kwargs takes {' and '.join(_OPTIONS)}.")
            setattr(settings, name, value)
        self._model = model
        self._pointer = made(f"load {path}", _lib.mtmd_init_from_file, bytes(path), model.pointer, settings)
        weakref.finalize(self, _lib.mtmd_free, self._pointer).atexit = False
        if not _lib.mtmd_support_vision(self._pointer):
            raise ConfigError(f"{path} is not a projector for images.")
        self.token = model.end_ids()[0]
        self.is_bidirectional: bool = _lib.mtmd_decode_use_non_causal(self._pointer, None)
        metadata = read_header(path).metadata
        self._counts_images = "hunyuanvl" in (metadata.get(key) for key in _TYPE_KEYS)

    def read(self, image: "Image") -> Picture:
        chunks, marker = _Chunks(), _lib.mtmd_default_marker()
        pixels = np.array(image)
        bitmap = _lib.mtmd_bitmap_init(*image.size, pixels.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8)))
        text = _lib.mtmd_input_text(marker, len(marker), False, True)
        status = _lib.mtmd_tokenize(self._pointer, chunks.pointer, text, (ctypes.c_void_p * 1)(bitmap), 1)
        _lib.mtmd_bitmap_free(bitmap)
        if status:
            raise ValueError(f"libmtmd gave the status {status}")
        return Picture([self._piece(chunk) for chunk in chunks], partial(self._encode, chunks))

    def _piece(self, chunk: Any) -> str | Patches:
        count = _lib.mtmd_input_chunk_get_n_tokens(chunk)
        if not (tile := _lib.mtmd_input_chunk_get_tokens_image(chunk)):
            return self._model.text(_lib.mtmd_input_chunk_get_tokens_text(chunk, ctypes.c_size_t())[:count])
        if not _lib.mtmd_decode_use_mrope(self._pointer):
            return Patches(count, self.is_bidirectional)
        # Positions are linear in the tile's start, so two starts tell the rule. Some count from start - 1.
        first, second = (_positions(tile, count, start) for start in (1, 2))
        per_position, per_image = second - first, np.zeros_like(first)
        if self._counts_images:
            per_image[3] = 1 - per_position[3]
        return Tile(
            count,
            self.is_bidirectional,
            origin=first - per_position,
            per_position=per_position,
            per_image=per_image,
            length=_lib.mtmd_input_chunk_get_n_pos(chunk),
        )

    def _encode(self, chunks: _Chunks) -> Iterator[NDArray[np.float32]]:
        for chunk in filter(_lib.mtmd_input_chunk_get_tokens_image, chunks):
            if status := _lib.mtmd_encode_chunk(self._pointer, chunk):
                raise RuntimeError(f"libmtmd failed on an image with the status {status}.")
            shape = (_lib.mtmd_input_chunk_get_n_tokens(chunk), self._model.embedding_width)
            yield np.ctypeslib.as_array(_lib.mtmd_get_output_embd(self._pointer), shape).copy()


def _positions(tile: Any, count: int, start: int) -> NDArray[np.int32]:
    """[4, count], in libllama's order of axes."""
    places = (_lib.mtmd_image_tokens_get_decoder_pos(tile, start, index) for index in range(count))
    return np.array([(place.t, place.y, place.x, place.z) for place in places], np.int32).T
