"""Writes a GGUF file's config, tokenizer and chat template as the files that the core reads."""

import hashlib
import json
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import cached_assets_path

from socore.platform import Checkpoint, ConfigError, EngineArgs
from socore_llamacpp.files import parts_of
from socore_llamacpp.ggml import has_tensor, read_metadata
from socore_llamacpp.library import Model
from socore_llamacpp.tokenizer import build_tokenizer

_FORMAT = 2
"""Raise it when the same GGUF file unpacks differently, so that the cache is not used."""
_SAMPLING = {
    "temp": "temperature",
    "penalty_repeat": "repetition_penalty",
    "top_p": "top_p",
    "top_k": "top_k",
    "min_p": "min_p",
}


def unpack(path: Path, args: EngineArgs) -> Checkpoint:
    """The files are kept in Hugging Face's cache of assets, since making them takes seconds."""
    status = path.stat()
    identity = (path.resolve(), status.st_size, status.st_mtime_ns, _FORMAT, version("llama-cpp-python"))
    try:
        cache = cached_assets_path("socore", "gguf", assets_dir=args.download_dir)
        folder = cache / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                (made := Path(scratch, "files")).mkdir()
                _write_files(path, made)
                with suppress(OSError):  # Another process was quicker.
                    made.rename(folder)
        config = json.loads((folder / "config.json").read_text())
    except OSError as error:
        raise ConfigError(
            f"Cannot unpack {path}: {error}. --download-dir names another folder for that."
        ) from None
    if not (args.tokenizer or (folder / "tokenizer.json").is_file()):
        raise ConfigError(
            f"The tokenizer in {path} is of a kind that is not known. Name one with --tokenizer."
        )
    return Checkpoint(args.model, folder, {**config, "gguf_file": str(path)})


def _write_files(path: Path, folder: Path) -> None:
    model = Model(path, vocabulary_only=True)  # First, since it says best what is wrong with a file.
    metadata = read_metadata(path)
    vocabulary, templates = _under(metadata, "tokenizer.ggml"), _under(metadata, "tokenizer.chat_template")
    shape = _under(metadata, architecture := metadata["general.architecture"])
    if "context_length" not in shape or shape.get("attention.causal") is False:
        raise ConfigError(f"{path} is {architecture}, which is not a model that generates text.")
    ends = [vocabulary["eos_token_id"], *model.end_ids()] if "eos_token_id" in vocabulary else []
    sampling = _under(metadata, "general.sampling")
    files: dict[str, dict[str, Any]] = {
        "config": {
            "model_type": architecture,
            "vocab_size": model.width,
            "max_position_embeddings": shape["context_length"],
            "kv_bytes_per_token": _token_bytes(shape),
            "longrope_original_context": _longrope_original_context(path, shape),
            "eos_token_id": ends,
            "quantization_config": {"quant_method": "gguf"},
        },
        "generation_config": {name: sampling[key] for key, name in _SAMPLING.items() if key in sampling},
    }
    if "tokens" in vocabulary and (tokenizer := build_tokenizer(vocabulary, model)):
        tokenizer.save(str(folder / "tokenizer.json"))
        ids = {f"{name}_token": vocabulary.get(f"{name}_token_id") for name in ("bos", "eos")}
        if (start := model.start_id()) is not None:
            ids["bos_token"] = start
        files["tokenizer_config"] = {
            name: vocabulary["tokens"][id_] for name, id_ in ids.items() if id_ is not None
        }
        files["tokenizer_config"]["chat_starts_with_bos"] = start is not None
        if default := metadata.get("tokenizer.chat_template"):
            named = [
                {"name": name, "template": text} for name, text in {"default": default, **templates}.items()
            ]
            files["tokenizer_config"]["chat_template"] = named if templates else default
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    model.close()


def _under(metadata: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key[len(prefix) + 1 :]: value for key, value in metadata.items() if key.startswith(f"{prefix}.")}


def _longrope_original_context(path: Path, shape: Mapping[str, Any]) -> int | None:
    if not any(has_tensor(part, "rope_factors_long.weight") for part in parts_of(path)):
        return None
    return int(shape.get("rope.scaling.original_context_length", shape["context_length"]))


def _token_bytes(shape: Mapping[str, Any]) -> int:
    """Of 16-bit keys and values. A count of heads may be a list, with 0 for each recurrent layer."""
    heads = shape.get("attention.head_count", 0)
    kv_heads = np.broadcast_to(shape.get("attention.head_count_kv", heads), shape["block_count"])
    size = shape["embedding_length"] // max(np.max(heads), 1)
    widths = shape.get("attention.key_length", size) + shape.get("attention.value_length", size)
    return max(int(2 * kv_heads.sum() * widths / shape.get("full_attention_interval", 1)), 64)
