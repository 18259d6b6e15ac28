"""A checkpoint's safetensors files, whole or sharded."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from socore._errors import ConfigError
from socore._models.checkpoint import weight_paths
from socore._plugins.runner import Checkpoint


class WeightFiles:
    """Reads tensors by name. No file stays mapped, so a weight that was converted is not held twice."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._name = checkpoint.name
        self._paths: dict[str, Path] = {}
        self.parameters = 0
        for path in weight_paths(checkpoint.folder):
            with _opened(path) as file:
                names = file.keys()
                self._paths |= dict.fromkeys(names, path)
                self.parameters += sum(math.prod(file.get_slice(name).get_shape()) for name in names)

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if name not in self._paths:
            raise ConfigError(f"The weights of {self._name} have no {name}.")
        with _opened(self._paths[name]) as file:
            stored = file.get_slice(name)
            kind, found = stored.get_dtype(), tuple(stored.get_shape())
            if kind not in ("F32", "F16", "BF16") or found != shape:
                raise ConfigError(
                    f"{name} in {self._paths[name]} is {kind} of shape {found}, "
                    f"but config.json calls for 16- or 32-bit floats of shape {shape}."
                )
            array: NDArray[Any] = file.get_tensor(name)
        return array


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise ConfigError(f"Cannot read the weights in {path}: {error}") from None
