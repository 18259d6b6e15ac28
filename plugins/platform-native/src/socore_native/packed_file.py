"""A model's packed weights on disk, so that a later start only reads them.

Its first line names all that the weights depend on. Then each weight has a line of JSON, and its bytes.
"""

import hashlib
import json
import logging
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ctypes import CDLL, c_uint8
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray

from socore.platform import Checkpoint, EngineArgs
from socore_native.library import Matrix
from socore_native.memory import Arena
from socore_native.packing import Packed
from socore_native.toolkit.weights import WeightFiles

logger = logging.getLogger("socore.native")

_LEAST_PARAMETERS = 10**7
"""Fewer are packed in no time."""
_UNUSED_SECONDS = 30 * 24 * 3600
_SPARE_BYTES = 2**30
"""To leave free on the disk."""
_END = b"end\n"


class PackedFile:
    """There is one for each model and quantization. It is replaced when the model or this package changes."""

    def __init__(self, checkpoint: Checkpoint, args: EngineArgs, kernels: CDLL, arena: Arena) -> None:
        self._kernels, self._arena, self._download_dir = kernels, arena, args.download_dir
        files = WeightFiles.of(checkpoint)
        self._worthwhile = files.parameters >= _LEAST_PARAMETERS
        paths = [path.resolve() for path in files.paths]
        self._name = _digest(paths, args.quantization, Path(kernels._name).name)
        changes = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(os.stat, paths)]
        package = Path(__file__).parent
        code = [Path(kernels._name), *sorted({*package.glob("*.py"), *(package / "toolkit").rglob("*.py")})]
        self._version = f"{_digest(changes, checkpoint.config, *map(Path.read_bytes, code))}\n".encode()

    def read_or_write(self, packing: Iterator[Packed]) -> Iterator[Packed]:
        """Give the file's weights if it is whole and current, and otherwise those of `packing`, saved."""
        if not self._worthwhile:
            return packing
        with suppress(OSError, ValueError), self._path().open("rb") as file:
            if file.readline(len(self._version)) == self._version:
                weights = list(self._read(file))
                with suppress(OSError):  # A read-only folder still serves.
                    os.utime(file.name)
                return iter(weights)
        weights = list(packing)
        try:
            self._write(weights)
        except (OSError, ValueError) as error:  # The latter, for a file in the place of the folder.
            logger.info("The packed weights are not kept for the next start: %s", error)
        return iter(weights)

    def _path(self) -> Path:
        return cached_assets_path("socore", "packed", assets_dir=self._download_dir) / self._name

    def _bytes_of(self, matrix: Matrix) -> NDArray[np.uint8]:
        size = self._kernels.matrix_bytes(matrix)
        return np.frombuffer((c_uint8 * size).from_address(matrix.memory), np.uint8)

    def _read(self, file: BufferedReader) -> Iterator[Packed]:
        for line in iter(file.readline, _END):
            checked, _, text = line.partition(b" ")
            if checked.decode() != _digest(text):
                raise ValueError("damaged")
            name, shape, parts, sums = json.loads(text)
            matrices = [Matrix.from_buffer_copy(bytes.fromhex(part)) for part in parts]
            for matrix in matrices:
                matrix.memory = self._arena.take(self._kernels.matrix_bytes(matrix))
            packed = Packed(name, matrices or np.empty(shape, np.float32))
            for array, expected in zip(self._arrays(packed), sums, strict=True):
                if file.readinto(array.data) != array.nbytes or _checksum(array) != expected:
                    raise ValueError("damaged")
            yield packed

    def _write(self, weights: list[Packed]) -> None:
        path = self._path()
        for other in path.parent.glob("[0-9a-f]" * len(path.name)):
            if other == path or other.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                other.unlink(missing_ok=True)
        size = sum(array.nbytes for packed in weights for array in self._arrays(packed))
        if shutil.disk_usage(path.parent).free < size + _SPARE_BYTES:
            raise OSError(f"{path.parent} has too little room")
        # A file that is cut short is never used, so it can be written in place.
        try:
            with path.open("xb") as file:
                file.writelines([self._version, *self._lines(weights), _END])
        except OSError:
            path.unlink(missing_ok=True)
            raise

    def _lines(self, weights: Iterable[Packed]) -> Iterator[Any]:
        for packed in weights:
            name, value, _ = packed
            shape, parts = ((), value) if isinstance(value, list) else (value.shape, [])
            arrays = self._arrays(packed)
            fields = [name, shape, [bytes(part).hex() for part in parts], list(map(_checksum, arrays))]
            text = f"{json.dumps(fields)}\n".encode()
            yield from (_digest(text).encode(), b" ", text, *arrays)

    def _arrays(self, packed: Packed) -> list[NDArray[Any]]:
        if isinstance(packed.value, list):
            return [self._bytes_of(matrix) for matrix in packed.value]
        return [np.ascontiguousarray(packed.value, np.float32)]


def _digest(*things: object) -> str:
    digest = hashlib.sha256()
    for thing in things:
        digest.update(thing if isinstance(thing, bytes) else repr(thing).encode())
    return digest.hexdigest()[:32]


def _checksum(array: NDArray[Any]) -> int:
    """As quick as memory, and enough to find what a crash has left unwritten."""
    return int(array.reshape(-1).view(np.uint32).sum(dtype=np.uint32))
