"""LoRA adapters as peft saves them."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from socore.platform import Checkpoint, ConfigError, read_object

from .weights import WeightFiles, widened

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"

_PREFIX = "base_model.model."
_FACTOR = re.compile(rf"{re.escape(_PREFIX)}(.+)\.lora_[AB]\.weight")
_HEAD_COPY = f"{_PREFIX}lm_head.base_layer.weight"
"""peft saves the model's own head with an adapter that changes it."""
_HONOURED = {"peft_type", "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern"}
_INERT = {
    # These describe the adapter or its training.
    *("auto_mapping", "base_model_name_or_path", "revision", "task_type", "peft_version", "inference_mode"),
    *("lora_dropout", "init_lora_weights", "eva_config", "runtime_config", "megatron_core"),
    "qalora_group_size",
    # What these chose shows in the tensors.
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "fan_in_fan_out"),
    *("bias", "ensure_weight_tying"),
}
_PLAIN_INITS = (None, True, False, "gaussian", "eva", "orthogonal")
"""Others, such as PiSSA's, change the base model's weights."""
_MERGE = "Merge it into the model with peft's `merge_and_unload`, and serve that"


@frozen(eq=False)
class LowRank:
    """What an adapter adds to one matrix: `up @ down`, with its scale applied."""

    up: NDArray[np.float32]  # [outputs, rank]
    down: NDArray[np.float32]  # [rank, inputs]


class Adapter:
    """An adapter's folder. Whatever is not plain LoRA on linear layers raises `ConfigError`."""

    def __init__(self, name: str, path: str) -> None:
        self._name, self._path = name, path
        folder = Path(path).expanduser()
        if folder.suffix.lower() == ".gguf":
            self._refuse("a GGUF adapter needs a GGUF model. This model takes the folder that peft saves")
        if not (folder / CONFIG).is_file():
            self._refuse(f"it is not a folder that has {CONFIG}")
        if not (folder / WEIGHTS).is_file():
            pickled = (folder / "adapter_model.bin").is_file()
            remedy = ". adapter_model.bin is a pickle, which can run code: save it again as safetensors"
            self._refuse(f"it has no {WEIGHTS}{remedy * pickled}")
        self._config = read_object(folder / CONFIG)
        self._check_config()
        self._files = WeightFiles(f"the adapter {name}", [folder / WEIGHTS])

    def changes(self, module: str) -> bool:
        """Whether it has a tensor for anything inside `module`."""
        return any(name.startswith(f"{_PREFIX}{module}.") for name in self._files.names)

    def updates(
        self, checkpoint: Checkpoint, linears: Mapping[str, tuple[int, ...]], idle: tuple[str, ...] = ()
    ) -> dict[str, LowRank]:
        """Read what it adds to each module. `linears` gives the model's own, as [outputs, inputs].

        `idle` are the prefixes of modules that never run, whose factors change nothing.
        """
        modules = set()
        for name in self._files.names:
            if factor := _FACTOR.fullmatch(name):
                modules.add(factor[1])
            elif name != _HEAD_COPY or not self._has_head_of(checkpoint):
                self._refuse(f"its tensor {name} is not a LoRA factor of a linear layer. {_MERGE}")
        if not modules:
            self._refuse(f"its {WEIGHTS} has no LoRA factors")
        modules = {module for module in modules if not module.startswith(idle)} or modules
        if others := modules - linears.keys():
            self._mismatch(f"{min(others)} is not a linear layer in the decoder of {checkpoint.name}")
        return {module: self._update(module, *linears[module]) for module in sorted(modules)}

    def _check_config(self) -> None:
        config = self._config
        if (kind := config.get("peft_type", "LORA")) != "LORA":
            self._refuse(f"its peft_type is {kind}, and only LORA is served")
        if (init := config.get("init_lora_weights")) not in _PLAIN_INITS:
            self._refuse(
                f"with init_lora_weights={init} it may rely on changed base weights. Convert it to plain "
                "LoRA with `path_initial_model_for_weight_conversion` in peft's `save_pretrained`"
            )
        if others := [key for key, value in config.items() if value and key not in _HONOURED | _INERT]:
            self._refuse(f"its {CONFIG} sets {others[0]}, and only plain LoRA is served. {_MERGE}")

    def _update(self, module: str, outputs: int, inputs: int) -> LowRank:
        rank = self._setting(module, "r", "rank_pattern")
        alpha = self._setting(module, "lora_alpha", "alpha_pattern")
        up = self._factor(f"{_PREFIX}{module}.lora_B.weight", (outputs, rank))
        down = self._factor(f"{_PREFIX}{module}.lora_A.weight", (rank, inputs))
        return LowRank(up * (alpha / (math.sqrt(rank) if self._config.get("use_rslora") else rank)), down)

    def _setting(self, module: str, key: str, patterns_key: str) -> Any:
        """As in peft, the first pattern that matches the end of the module's name overrides `key`."""
        try:
            patterns = (self._config.get(patterns_key) or {}).items()
            found = [value for pattern, value in patterns if re.match(rf"(.*\.)?({pattern})$", module)]
        except (AttributeError, re.error):
            self._refuse(f"its {patterns_key} must map regular expressions to numbers")
        value: Any = found[0] if found else self._config.get(key)
        if type(value) not in (int, float) or not math.isfinite(value) or (key == "r" and value < 1):
            self._refuse(f"its {CONFIG} gives {module} no valid {key}")
        return value

    def _factor(self, name: str, shape: tuple[int, int]) -> NDArray[np.float32]:
        if (stored := self._files.shape(name)) is None:
            self._refuse(f"it has no {name}")
        if stored != shape:
            self._mismatch(f"{name} has the shape {stored}, where the model and the rank call for {shape}")
        return widened(self._files.read(name, stored)).astype(np.float32)

    def _has_head_of(self, checkpoint: Checkpoint) -> bool:
        model, shape = WeightFiles.of(checkpoint), self._files.shape(_HEAD_COPY) or ()
        copy = widened(self._files.read(_HEAD_COPY, shape))
        # A tied head is stored as the embedding. The copy may have been rounded to another type.
        tables = (name for name in model.names if model.shape(name) == shape)
        return any(np.allclose(copy, widened(model.read(name, shape)), 2**-8, 2**-24) for name in tables)

    def _mismatch(self, reason: str) -> NoReturn:
        base = self._config.get("base_model_name_or_path")
        self._refuse(f"{reason}. It was made for {base}" if base else reason)

    def _refuse(self, reason: str) -> NoReturn:
        raise ConfigError(f"The adapter {self._name} ({self._path}) cannot be served: {reason}.")


def open_adapters(paths: Mapping[str, str]) -> dict[str, Adapter]:
    return {name: Adapter(name, path) for name, path in paths.items()}
