"""A GGUF file's tensors, under the names and in the form that Hugging Face's checkpoint has them."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from attrs import evolve
from gguf import MODEL_ARCH_NAMES, get_tensor_name_map
from numpy.typing import NDArray

from socore.platform import Checkpoint, ConfigError

from ..quantized import Quantized
from ..weights import FLOAT_TYPES, WeightFiles, widened
from .architectures import ARCHITECTURES
from .files import gguf_path, parts_of
from .header import Header, StoredTensor, read_header
from .tensors import kind_of, read_tensor, stored_bytes

_IN_THE_CONFIG = ("rope_freqs.", "rope_factors_")
_ARCHITECTURE_IDS = {name: id_ for id_, name in MODEL_ARCH_NAMES.items()}


class GgufWeights(WeightFiles):
    """`checkpoint` has the config that `translate` gives. `names` are the file's own."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        header = read_header(gguf_path(checkpoint))
        self._name, self._config = checkpoint.name, checkpoint.config
        self._table = _decoder_tensors(header, self._config)
        self._architecture = ARCHITECTURES[header.architecture]
        layers = self._config["num_hidden_layers"]
        self._names = get_tensor_name_map(_ARCHITECTURE_IDS[header.architecture], layers)
        self.paths, self.names = parts_of(header.path), self._table.keys()
        self.parameters = sum(math.prod(stored.shape) for stored in self._table.values())

    def loaded_bytes(self, bytes_per_parameter: int) -> int:
        return sum(
            math.prod(each.shape) * bytes_per_parameter
            if kind_of(each) in FLOAT_TYPES
            else stored_bytes(each)
            for each in self._table.values()
        )

    def shape(self, name: str) -> tuple[int, ...] | None:
        stored = self._table.get(self._stored_name(name))
        return stored.shape if stored else None

    def refuse_others(self, used: Collection[str], prefixes: tuple[str, ...]) -> None:
        stale = (f"{module}.weight" for module in self._names.mapping if module.startswith(prefixes))
        if rest := self._table.keys() - map(self._stored_name, (*used, *stale)):
            raise ConfigError(f"{self._name} has the tensor {min(rest)}, which its metadata has no use for.")

    def require(self, name: str, shape: tuple[int, ...]) -> None:
        if (stored := self.shape(name)) is None:
            raise ConfigError(f"{self._name} has no tensor {self._stored_name(name)}.")
        # The converter drops a convolution's axis of 1.
        if [size for size in stored if size != 1] != [size for size in shape if size != 1]:
            raise ConfigError(
                f"{self._stored_name(name)} in {self._name} has the shape {stored}, "
                f"but its metadata calls for {shape}."
            )

    def read(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        tensor = self.read_stored(name, shape)
        return tensor.floats() if isinstance(tensor, Quantized) else tensor

    def read_stored(self, name: str, shape: tuple[int, ...]) -> NDArray[Any] | Quantized:
        self.require(name, shape)
        stored_name = self._stored_name(name)
        tensor = read_tensor(stored_name, self._table[stored_name])
        if self._architecture.interleaved_rope and (".attn_q." in stored_name or ".attn_k." in stored_name):
            pairs = np.arange(len(tensor)).reshape(-1, self._config["head_dim"] // 2, 2)
            tensor = tensor[pairs.swapaxes(1, 2).ravel()]
        if isinstance(tensor, Quantized):
            return tensor if len(shape) == 2 else tensor.floats().reshape(shape)
        if (
            self._architecture.shifted_norms
            and stored_name.endswith("norm.weight")
            and ".ssm_" not in stored_name
        ):
            tensor = widened(tensor).astype(np.float32) - 1
        elif name.endswith(".A_log"):
            tensor = np.log(np.maximum(-widened(tensor).astype(np.float32), np.finfo(np.float32).tiny))
        return tensor.reshape(shape)

    def _stored_name(self, name: str) -> str:
        renamed = name.replace(".dt_bias", ".dt_proj.bias").replace(".layer_scalar", ".layer_scalar.weight")
        return self._names.get_name(renamed, try_suffixes=(".weight", ".bias")) or name


def _decoder_tensors(header: Header, config: Mapping[str, Any]) -> dict[str, StoredTensor]:
    """Without the layers that only draft tokens, and with the matrices that the converter stacks apart."""
    blocks = range(config["num_hidden_layers"], header.under(header.architecture)["block_count"])
    unused = (*_IN_THE_CONFIG, *(f"blk.{index}." for index in blocks))
    table = {name: stored for name, stored in header.tensors.items() if not name.startswith(unused)}
    if heads := config.get("linear_num_value_heads"):
        stacks = {
            "attn_qkv_gate": ("attn_qkv", "attn_gate", heads * config["linear_value_head_dim"]),
            "ssm_beta_alpha": ("ssm_beta", "ssm_alpha", heads),
        }
        for stack, (first, second, rows) in stacks.items():
            for name in [name for name in table if name.endswith(f".{stack}.weight")]:
                halves = _split(table.pop(name), rows)
                table[name.replace(stack, first)], table[name.replace(stack, second)] = halves
    return table


def _split(matrix: StoredTensor, last_rows: int) -> tuple[StoredTensor, StoredTensor]:
    first = evolve(matrix, shape=(matrix.shape[0] - last_rows, *matrix.shape[1:]))
    return first, evolve(
        matrix, offset=matrix.offset + stored_bytes(first), shape=(last_rows, *matrix.shape[1:])
    )
