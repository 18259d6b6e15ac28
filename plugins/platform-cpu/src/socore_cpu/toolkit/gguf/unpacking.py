"""Writes a GGUF file's config, tokenizer and chat template as the files that the core reads."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import cached_assets_path
from tokenizers import processors

from socore.platform import Checkpoint, ConfigError, EngineArgs

from .files import stamp
from .header import Header, read_header
from .tokenizer import Tokenization

_FORMAT = 3
"""Raise it when the same GGUF file unpacks differently, so that the cache is not used."""
_SAMPLING = {
    "temp": "temperature",
    "penalty_repeat": "repetition_penalty",
    "top_p": "top_p",
    "top_k": "top_k",
    "min_p": "min_p",
}


def unpack(
    path: Path, args: EngineArgs, tokenization: Callable[[Header], Tokenization], *, source: str
) -> Checkpoint:
    """The files are kept in Hugging Face's cache of assets, since making them takes seconds.

    `source` names `tokenization` and its version there.
    """
    identity = (stamp(path), _FORMAT, source)
    try:
        cache = cached_assets_path("socore", "gguf", assets_dir=args.download_dir)
        folder = cache / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                (made := Path(scratch, "files")).mkdir()
                _write_files(read_header(path, vocabulary=True), tokenization, made)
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


def _write_files(header: Header, tokenization: Callable[[Header], Tokenization], folder: Path) -> None:
    vocabulary, shape = header.under("tokenizer.ggml"), header.under(header.architecture)
    if "context_length" not in shape or shape.get("attention.causal") is False:
        raise ConfigError(
            f"{header.path} is {header.architecture}, which is not a model that generates text."
        )
    for key in ("bos_token_id", "eos_token_id"):
        if "tokens" in vocabulary and vocabulary.get(key, 0) not in range(len(vocabulary["tokens"])):
            del vocabulary[key]  # as libllama does
    tokens, sampling = tokenization(header), header.under("general.sampling")
    ends = [vocabulary["eos_token_id"], *tokens.end_ids] if "eos_token_id" in vocabulary else []
    files: dict[str, dict[str, Any]] = {
        "config": {
            "model_type": header.architecture,
            "vocab_size": len(vocabulary.get("tokens", ())) or shape.get("vocab_size"),
            "max_position_embeddings": shape["context_length"],
            "kv_bytes_per_token": _token_bytes(shape),
            "longrope_original_context": _longrope_original_context(header, shape),
            "eos_token_id": ends,
            "quantization_config": {"quant_method": "gguf"},
        },
        "generation_config": {name: sampling[key] for key, name in _SAMPLING.items() if key in sampling},
    }
    if tokenizer := tokens.tokenizer:
        if (start := tokens.start_id) is not None:
            tokenizer.post_processor = processors.TemplateProcessing(
                single="start $A",
                special_tokens=[{"id": "start", "ids": [start], "tokens": [vocabulary["tokens"][start]]}],
            )
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        files["tokenizer_config"] = _tokenizer_config(header, vocabulary, start)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def _tokenizer_config(header: Header, vocabulary: Mapping[str, Any], start: int | None) -> dict[str, Any]:
    templates = header.under("tokenizer.chat_template")
    ids = {f"{name}_token": vocabulary.get(f"{name}_token_id") for name in ("bos", "eos")}
    if start is not None:
        ids["bos_token"] = start
    config = {name: vocabulary["tokens"][id_] for name, id_ in ids.items() if id_ is not None}
    config["chat_starts_with_bos"] = start is not None
    if default := header.metadata.get("tokenizer.chat_template"):
        named = [{"name": name, "template": text} for name, text in {"default": default, **templates}.items()]
        config["chat_template"] = named if templates else default
    return config


def _longrope_original_context(header: Header, shape: Mapping[str, Any]) -> int | None:
    if "rope_factors_long.weight" not in header.tensors:
        return None
    return int(shape.get("rope.scaling.original_context_length", shape["context_length"]))


def _token_bytes(shape: Mapping[str, Any]) -> int:
    """Of 16-bit keys and values. A count of heads may be a list, with 0 for each recurrent layer."""
    heads = shape.get("attention.head_count", 0)
    kv_heads = np.broadcast_to(shape.get("attention.head_count_kv", heads), shape["block_count"])
    size = shape["embedding_length"] // max(np.max(heads), 1)
    widths = shape.get("attention.key_length", size) + shape.get("attention.value_length", size)
    return max(int(2 * kv_heads.sum() * widths / shape.get("full_attention_interval", 1)), 64)
