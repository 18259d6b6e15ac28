"""The forward pass of BERT, RoBERTa and MPNet in NumPy, so that a task runs without torch."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from socore import ConfigError

Floats: TypeAlias = NDArray[np.float32]

_FAMILIES = ("bert", "roberta", "xlm-roberta", "mpnet")
_FILES = ["config.json", "tokenizer.json", "model.safetensors"]
_PREFIX = re.compile(r"^(base_model\.model\.)?((bert|roberta|mpnet)\.)?")
_AS_IN_BERT = {
    "attn.q": "self.query",
    "attn.k": "self.key",
    "attn.v": "self.value",
    "attn.o": "output.dense",
    "attention.LayerNorm": "attention.output.LayerNorm",
    "LayerNorm.gamma": "LayerNorm.weight",
    "LayerNorm.beta": "LayerNorm.bias",
}


def fetch(model: str, download_dir: str | None, revision: str | None = None) -> Path:
    """Return the folder of an encoder that `Network` can run. `model` is a folder or a Hugging Face name."""
    folder = Path(model)
    if not folder.is_dir():
        try:
            folder = Path(
                snapshot_download(model, revision=revision, allow_patterns=_FILES, cache_dir=download_dir)
            )
        except Exception as error:  # The hub's errors, its HTTP library's, and the disk's.
            raise ConfigError(f"Cannot fetch the encoder {model}: {str(error).splitlines()[0]}") from None
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise ConfigError(f"The encoder {model} has no {missing[0]}.")
    config = json.loads((folder / "config.json").read_bytes())
    if config.get("model_type") not in _FAMILIES or config.get("max_position_embeddings", 0) < 512:
        raise ConfigError(f"{model} is not an encoder of 512 tokens in the families {', '.join(_FAMILIES)}.")
    return folder.resolve()


class Network:
    def __init__(self, folder: Path, adapter: Path | None = None) -> None:
        """`adapter` is a folder in peft's format, which is merged into the weights."""
        self._config = json.loads((folder / "config.json").read_bytes())
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self._weights = _read(folder / "model.safetensors")
        if adapter:
            config = json.loads((adapter / "adapter_config.json").read_bytes())
            self._merge(_read(adapter / "adapter_model.safetensors"), config["lora_alpha"] / config["r"])

    def states(self, sequences: Sequence[Sequence[int]]) -> list[Floats]:
        """Return the last layer's [tokens, width] for each sequence. They share the matrix products."""
        weights, ends = self._weights, np.cumsum([len(each) for each in sequences])[:-1]
        first = 0 if self._config["model_type"] == "bert" else self._config["pad_token_id"] + 1
        positions = np.concatenate([np.arange(first, first + len(each)) for each in sequences])
        x = weights["embeddings.word_embeddings.weight"][np.concatenate(sequences)]
        x += weights["embeddings.position_embeddings.weight"][positions]
        if (types := weights.get("embeddings.token_type_embeddings.weight")) is not None:
            x += types[0]
        x = self._normalise(x, "embeddings")
        biases = [self._position_bias(len(each)) for each in sequences]
        for index in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            parts = (self.linear(x, f"{layer}.attention.self.{name}") for name in ("query", "key", "value"))
            mixed = np.concatenate(list(map(self._attend, *(np.split(each, ends) for each in parts), biases)))
            x += self.linear(mixed, f"{layer}.attention.output.dense")
            x = self._normalise(x, f"{layer}.attention.output")
            x += self.linear(_gelu(self.linear(x, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
            x = self._normalise(x, f"{layer}.output")
        return np.split(x, ends)

    def linear(self, x: Floats, name: str) -> Floats:
        result: Floats = x @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _merge(self, adapter: Mapping[str, Floats], scale: float) -> None:
        for name, tensor in adapter.items():
            if ".lora_A." in name:
                change = adapter[name.replace("lora_A", "lora_B")] @ tensor
                self._weights[name.replace(".lora_A", "")] += scale * change
            elif ".lora_B." not in name:
                self._weights[name] = tensor

    def _normalise(self, x: Floats, block: str) -> Floats:
        x -= x.mean(1, keepdims=True)
        x /= np.sqrt(np.einsum("ij,ij->i", x, x)[:, None] / x.shape[1] + self._config["layer_norm_eps"])
        x *= self._weights[f"{block}.LayerNorm.weight"]
        x += self._weights[f"{block}.LayerNorm.bias"]
        return x

    def _attend(self, query: Floats, key: Floats, value: Floats, bias: Floats | None) -> Floats:
        count, heads = len(query), self._config["num_attention_heads"]
        query, key, value = (each.reshape(count, heads, -1).swapaxes(0, 1) for each in (query, key, value))
        scores = (query * query.shape[2] ** -0.5) @ key.swapaxes(1, 2)  # [heads, tokens, tokens]
        if bias is not None:
            scores += bias
        scores -= scores.max(2, keepdims=True)
        np.exp(scores, out=scores)
        mixed: Floats = scores @ value / scores.sum(2, keepdims=True)
        return mixed.swapaxes(0, 1).reshape(count, -1)

    def _position_bias(self, count: int) -> Floats | None:
        """MPNet's: in each direction, eight exact distances and then eight that grow up to 128."""
        if (table := self._weights.get("encoder.relative_attention_bias.weight")) is None:
            return None
        ahead = np.arange(count) - np.arange(count)[:, None]
        distance = np.abs(ahead)
        far = np.minimum(2 + (2 * np.log2(np.maximum(distance, 8))).astype(int), 15)
        bias: Floats = table[16 * (ahead > 0) + np.where(distance < 8, distance, far)].transpose(2, 0, 1)
        return bias


def _read(path: Path) -> dict[str, Floats]:
    weights = {}
    for name, tensor in load_file(path).items():
        for theirs, ours in _AS_IN_BERT.items():
            name = name.replace(theirs, ours)
        weights[_PREFIX.sub("", name)] = tensor.astype(np.float32, copy=False)
    return weights


def _gelu(x: Floats) -> Floats:
    """By way of tanh, which is within 0.0005 of the exact form."""
    gate = x * x
    gate *= 0.0356774
    gate += 0.7978846
    gate *= x
    np.tanh(gate, out=gate)
    gate += 1
    gate *= x
    gate *= 0.5
    return gate
