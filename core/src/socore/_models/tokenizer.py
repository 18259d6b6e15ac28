"""A model's tokenizer, end tokens and sampling defaults."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizers
from attrs import field, frozen

from socore._config import EngineArgs
from socore._config.files import read_text
from socore._errors import ConfigError
from socore._models.checkpoint import fetch_tokenizer, open_checkpoint, read_object
from socore._models.vocabulary import make_vocabulary
from socore._plugins.registry import Registry
from socore._plugins.runner import Checkpoint
from socore._plugins.vocabulary import Vocabulary

__all__ = ["ModelTokenizer", "load_tokenizer", "load_vocabulary", "make_vocabulary"]

_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


@frozen(kw_only=True)
class ModelTokenizer:
    hf: Any = field(repr=False)
    """The transformers tokenizer, for its chat template and special tokens."""
    backend: tokenizers.Tokenizer = field(repr=False)
    vocabulary: Vocabulary
    generation_defaults: Mapping[str, Any]
    adds_leading_space: bool
    """Whether a text's first token carries a space that is not part of the text, as in SentencePiece."""


def load_tokenizer(args: EngineArgs, checkpoint: Checkpoint) -> ModelTokenizer:
    folder = fetch_tokenizer(args, checkpoint)
    loader = _tokenizer_class(folder)
    try:
        hf = loader.from_pretrained(folder, trust_remote_code=args.trust_remote_code)
        backend: tokenizers.Tokenizer = hf.backend_tokenizer
    except Exception as error:  # tokenizers raises plain Exception
        raise _unreadable(folder, error) from error
    # An older processor keeps its own template, and only that one is sure to know of images.
    hf.chat_template = _optional(folder / "chat_template.json").get("chat_template", hf.chat_template)
    backend.no_truncation()
    backend.no_padding()
    vocabulary = _describe(backend, checkpoint, folder)
    generation = _generation_config(args.generation_config, checkpoint)
    word = b"".join(vocabulary.tokens[id_] for id_ in backend.encode("a", add_special_tokens=False).ids)
    return ModelTokenizer(
        hf=hf,
        backend=backend,
        vocabulary=vocabulary,
        generation_defaults={
            key: generation[key] for key in _SAMPLING_KEYS if generation.get(key) is not None
        },
        adds_leading_space=word.startswith(b" "),
    )


def load_vocabulary(args: EngineArgs) -> Vocabulary:
    """Load the vocabulary alone: no weights, and no transformers where there is a tokenizer.json."""
    checkpoint = open_checkpoint(args, Registry.discover(), weights=False)
    folder = fetch_tokenizer(args, checkpoint)
    if not (folder / "tokenizer.json").is_file():
        return load_tokenizer(args, checkpoint).vocabulary
    text = read_text(folder / "tokenizer.json")
    try:
        backend = tokenizers.Tokenizer.from_str(text)
    except Exception as error:
        raise _unreadable(folder, error) from error
    return _describe(backend, checkpoint, folder)


def _generation_config(source: str, checkpoint: Checkpoint) -> dict[str, Any]:
    """Only sampling defaults are taken from `source`. End tokens are always the model's own."""
    if source in ("auto", "vllm"):
        return _optional(checkpoint.folder / "generation_config.json") if source == "auto" else {}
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


def _tokenizer_class(folder: Path) -> Any:
    """`AutoTokenizer` imports torch, which takes seconds. It is needed only to fill gaps in the files."""
    import transformers

    config = _optional(folder / "tokenizer_config.json")
    whole = (folder / "tokenizer.json").is_file() and config.get("eos_token") and "auto_map" not in config
    return transformers.PreTrainedTokenizerFast if whole else transformers.AutoTokenizer


def _describe(backend: tokenizers.Tokenizer, checkpoint: Checkpoint, folder: Path) -> Vocabulary:
    config = {**checkpoint.config, **(checkpoint.config.get("text_config") or {})}
    width = config.get("vocab_size") or backend.get_vocab_size()
    if backend.get_vocab_size(with_added_tokens=False) > width:
        raise ConfigError(
            f"The tokenizer in {folder} has {backend.get_vocab_size()} tokens, and the model only {width}."
        )
    # The tokenizer's end token comes first, since it is the one that closes a turn.
    named = _optional(folder / "tokenizer_config.json").get("eos_token")
    named = named.get("content") if isinstance(named, dict) else named
    ends = [backend.token_to_id(named)] if named else []
    for source in (_optional(checkpoint.folder / "generation_config.json"), config):
        listed = source.get("eos_token_id")
        ends += listed if isinstance(listed, list) else [listed]
    usable = [id_ for id_ in ends if id_ is not None and 0 <= id_ < width]
    if not usable:
        raise ConfigError(
            f"{checkpoint.name} names no end token. Set eos_token_id in generation_config.json."
        )
    return make_vocabulary(backend, usable, width)


def _optional(path: Path) -> dict[str, Any]:
    return read_object(path) if path.is_file() else {}


def _unreadable(folder: Path, error: Exception) -> ConfigError:
    return ConfigError(f"Cannot load the tokenizer in {folder}: {' '.join(str(error).split())}")
