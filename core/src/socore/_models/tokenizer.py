"""A model's tokenizer, end tokens and sampling defaults."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizers
from attrs import field, frozen

from socore._config import EngineArgs
from socore._errors import ConfigError
from socore._models.checkpoint import fetch_tokenizer, open_checkpoint
from socore._models.files import read_object, read_optional
from socore._models.tokenizer_files import read_tokenizer
from socore._models.vocabulary import make_vocabulary
from socore._plugins.registry import Registry
from socore._plugins.runner import Checkpoint
from socore._plugins.vocabulary import Vocabulary

__all__ = ["ModelTokenizer", "load_tokenizer", "load_vocabulary", "make_vocabulary"]

_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


@frozen(kw_only=True)
class ModelTokenizer:
    backend: tokenizers.Tokenizer = field(repr=False)
    special_tokens: Mapping[str, str]
    chat_templates: Mapping[str, str] = field(repr=False)
    vocabulary: Vocabulary
    generation_defaults: Mapping[str, Any]
    adds_leading_space: bool
    """Whether a text's first token carries a space that is not part of the text, as in SentencePiece."""
    chat_start: str = ""
    """The BOS token, if a chat prompt begins with it whether or not the template writes it, as for GGUF."""


def load_tokenizer(args: EngineArgs, checkpoint: Checkpoint) -> ModelTokenizer:
    folder = fetch_tokenizer(args, checkpoint)
    files = read_tokenizer(folder, trust_remote_code=args.trust_remote_code)
    backend = files.backend
    vocabulary = _describe(backend, checkpoint, folder)
    generation = _generation_config(args.generation_config, checkpoint)
    config = read_optional(folder / "tokenizer_config.json")
    word = b"".join(vocabulary.tokens[id_] for id_ in backend.encode("a", add_special_tokens=False).ids)
    return ModelTokenizer(
        backend=backend,
        special_tokens=files.special_tokens,
        chat_templates=files.chat_templates,
        vocabulary=vocabulary,
        generation_defaults={
            key: generation[key] for key in _SAMPLING_KEYS if generation.get(key) is not None
        },
        adds_leading_space=word.startswith(b" "),
        chat_start=files.special_tokens.get("bos_token", "") if config.get("chat_starts_with_bos") else "",
    )


def load_vocabulary(args: EngineArgs) -> Vocabulary:
    """Load the vocabulary alone, with no weights."""
    checkpoint = open_checkpoint(args, Registry.discover(), weights=False)
    return load_tokenizer(args, checkpoint).vocabulary


def _generation_config(source: str, checkpoint: Checkpoint) -> dict[str, Any]:
    """Only sampling defaults are taken from `source`. End tokens are always the model's own."""
    if source in ("auto", "vllm"):
        return read_optional(checkpoint.folder / "generation_config.json") if source == "auto" else {}
    path = Path(source).expanduser() / "generation_config.json"
    if not path.is_file():
        raise ConfigError(f"--generation-config must be auto, vllm or a folder, and there is no {path}.")
    config = read_object(path)
    if config.get("max_new_tokens") is not None:
        raise ConfigError(f"{path}: max_new_tokens is not supported. Set `max_tokens` in requests.")
    for key in _SAMPLING_KEYS:
        if type(value := config.get(key) or 0) not in (int, float) or value < -(key == "top_k"):
            raise ConfigError(f"{path}: {key} must be a number of at least 0, not {value!r}.")
    return config


def _describe(backend: tokenizers.Tokenizer, checkpoint: Checkpoint, folder: Path) -> Vocabulary:
    config = {**checkpoint.config, **(checkpoint.config.get("text_config") or {})}
    width = config.get("vocab_size") or backend.get_vocab_size()
    if backend.get_vocab_size(with_added_tokens=False) > width:
        raise ConfigError(
            f"The tokenizer in {folder} has {backend.get_vocab_size()} tokens, and the model only {width}."
        )
    # The tokenizer's end token comes first, since it is the one that closes a turn.
    named = read_optional(folder / "tokenizer_config.json").get("eos_token")
    named = named.get("content") if isinstance(named, dict) else named
    ends = [backend.token_to_id(named)] if named else []
    for source in (read_optional(checkpoint.folder / "generation_config.json"), checkpoint.config, config):
        listed = source.get("eos_token_id")
        ends += listed if isinstance(listed, list) else [listed]
    usable = [id_ for id_ in ends if id_ is not None and 0 <= id_ < width]
    if not usable:
        raise ConfigError(
            f"{checkpoint.name} names no end token. Set eos_token_id in generation_config.json."
        )
    return make_vocabulary(backend, usable, width)
