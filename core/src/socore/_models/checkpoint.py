"""Finding a model's files: in a folder, in the Hugging Face cache, or on the hub."""

import logging
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from huggingface_hub import errors, snapshot_download
from safetensors import SafetensorError, safe_open

from socore._config import EngineArgs
from socore._errors import ConfigError
from socore._models.files import read_object, weight_paths
from socore._models.vision import PROCESSOR_FILES, has_processor
from socore._plugins.abilities import stored_quantization
from socore._plugins.registry import Registry
from socore._plugins.runner import Checkpoint

logger = logging.getLogger(__name__)

_GGUF_NAME = re.compile(r".*\.gguf|[\w.-]+/[\w.-]+:[\w.-]+", re.IGNORECASE)
_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json")
_SMALL_FILES = (
    *_VOCABULARIES,
    *("config.json", "generation_config.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "merges.txt", "chat_template.jinja", "additional_chat_templates/*.jinja"),
    *("chat_template.json", *PROCESSOR_FILES),
)
_VOCABULARY_TABLES = ("lm_head", "embed_out", "embed_tokens", "wte", "word_embeddings", "tok_embeddings")
_WEIGHT_FILES = ("model*.safetensors", "model.safetensors.index.json")


def open_checkpoint(args: EngineArgs, registry: Registry, *, weights: bool = True) -> Checkpoint:
    """Fetch a model in a platform's own format, or else in Hugging Face's."""
    refusal = None
    for platform in registry.platforms():
        try:
            checkpoint = platform.call("open_checkpoint", args=args)
        except ConfigError as error:  # Another platform may read the same format.
            checkpoint, refusal = None, error
        if isinstance(checkpoint, Checkpoint):
            if args.hf_overrides:
                raise ConfigError(f"--hf-overrides is for a config.json, and {args.model} has none.")
            return checkpoint
    if refusal:
        raise refusal
    abilities = {name for platform in registry.platforms() for name in platform.description.abilities}
    return fetch_checkpoint(args, weights=weights, abilities=abilities)


def fetch_checkpoint(
    args: EngineArgs, *, weights: bool = True, abilities: Collection[str] = ()
) -> Checkpoint:
    """Bring the model's files to this machine. A cached model is used without asking the hub.

    `abilities` are those that any platform declares. Weights that none of them reads are not downloaded.
    """

    def described(folder: Path) -> bool:
        return (folder / "config.json").is_file() and (bool(args.tokenizer) or _has_vocabulary(folder))

    if _GGUF_NAME.fullmatch(args.model) and not os.path.isdir(args.model):  # noqa: PTH112
        raise ConfigError(
            f"{args.model} is in the GGUF format, which needs platform-native or platform-llamacpp."
        )
    folder = _fetch(args.model, args.revision, args, _SMALL_FILES, described)
    if not (folder / "config.json").is_file():
        raise ConfigError(
            f"{args.model} has no config.json, so it is not a model in Hugging Face's format. "
            "Name a GGUF file as FILE.gguf or OWNER/REPO:Q4_K_M."
        )
    config = _overridden(read_object(folder / "config.json"), args.hf_overrides)
    if weights and "vision_config" in config:
        with suppress(ConfigError):  # A cache that was filled for text alone still serves text.
            _fetch(args.model, args.revision, args, _SMALL_FILES, has_processor)
    if weights:
        stored = stored_quantization(Checkpoint(args.model, folder, config))
        if stored and stored not in abilities:
            raise ConfigError(
                f"{args.model} is stored quantized, and no platform declares `{stored}`. Use the model that "
                "it was made from, with --quantization int8 if memory is short, or a GGUF file of it."
            )
        folder = _fetch(args.model, args.revision, args, _SMALL_FILES + _WEIGHT_FILES, _has_weights)
        if not _has_weights(folder):
            missing = next(path for path in weight_paths(folder) if not path.is_file())
            raise ConfigError(f"{args.model} has no {missing.name}. Weights are read from safetensors only.")
        config = _with_vocab_size(Checkpoint(args.model, folder, config))
    return Checkpoint(args.model, folder, config, args.trust_remote_code)


def fetch_tokenizer(args: EngineArgs, checkpoint: Checkpoint) -> Path:
    """Return the folder of the tokenizer's files."""
    folder = checkpoint.folder
    if args.tokenizer and args.tokenizer != args.model:
        folder = _fetch(args.tokenizer, None, args, _SMALL_FILES, _has_vocabulary)
    if not _has_vocabulary(folder):
        raise ConfigError(f"{args.tokenizer or args.model} has no tokenizer.json. Name one with --tokenizer.")
    return folder


def _overridden(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """As in vLLM, a value is replaced whole unless it is a config of its own, such as `text_config`."""
    changed = dict(config)
    for key, value in overrides.items():
        inner = key.endswith("_config") and isinstance(value, dict) and isinstance(config.get(key), dict)
        changed[key] = _overridden(config[key], value) if inner else value
    # Launch scripts use the older name, and newer configs keep the base frequency with the scaling.
    if isinstance(rope := config.get("rope_parameters"), dict) and "rope_theta" in rope:
        if "rope_scaling" in overrides:
            kept = {key: rope[key] for key in ("rope_theta", "partial_rotary_factor") if key in rope}
            changed["rope_parameters"] = kept | (changed.pop("rope_scaling") or {"rope_type": "default"})
        if "rope_theta" in overrides:
            changed["rope_parameters"] = changed["rope_parameters"] | {
                "rope_theta": changed.pop("rope_theta")
            }
    return changed


def _with_vocab_size(checkpoint: Checkpoint) -> dict[str, Any]:
    """A config may leave it to its family's default. Masks are sized by it, so the weights must tell."""
    config = deepcopy(dict(checkpoint.config))
    text = config.get("text_config") or config
    if not text.get("vocab_size") and (size := _table_rows(checkpoint.folder)):
        text["vocab_size"] = size
    return config


def _table_rows(folder: Path) -> int | None:
    """The rows of the head, or else of the embedding, if they have any of the usual names."""
    shapes: dict[str, list[int]] = {}
    for path in weight_paths(folder):
        try:
            with safe_open(path, "numpy") as file:
                shapes |= {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise ConfigError(f"Cannot read the weights in {path}: {error}") from None
    tables = (name for end in _VOCABULARY_TABLES for name in shapes if name.endswith(f"{end}.weight"))
    return next((shapes[name][0] for name in tables), None)


def _has_vocabulary(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _VOCABULARIES)


def _has_weights(folder: Path) -> bool:
    return all(path.is_file() for path in weight_paths(folder))


def _fetch(
    name: str,
    revision: str | None,
    args: EngineArgs,
    files: tuple[str, ...],
    complete: Callable[[Path], bool],
) -> Path:
    with suppress(OSError, RuntimeError):  # a name too long for a path, or the home of an unknown user
        if (folder := Path(name).expanduser()).is_dir():
            return folder

    def snapshot(*, offline: bool) -> Path:
        patterns = [*files, "*.py"] if args.trust_remote_code else list(files)
        return Path(
            snapshot_download(
                name,
                revision=revision,
                cache_dir=args.download_dir,
                allow_patterns=patterns,
                local_files_only=offline,
            )
        )

    try:
        with suppress(errors.LocalEntryNotFoundError):
            if complete(cached := snapshot(offline=True)):
                return cached
        logger.info("Downloading %s", name)
        return snapshot(offline=False)
    except Exception as error:  # the hub's HTTP client has errors of its own
        raise ConfigError(_explain(error, name, revision)) from error


def _explain(error: Exception, name: str, revision: str | None) -> str:
    match error:
        case errors.GatedRepoError():
            return f"{name} is gated. Accept its terms on its Hugging Face page, and set HF_TOKEN."
        case errors.HFValidationError():
            return f"{name} is neither a folder nor a Hugging Face model's name."
        case errors.RepositoryNotFoundError():
            return f"{name} is neither a folder nor a model on Hugging Face. If it is private, set HF_TOKEN."
        case errors.RevisionNotFoundError():
            return f"{name} has no revision {revision!r}."
    cause = str(error.__cause__ or error).strip().partition("\n")[0]
    return f"{name} is not a folder, is not in the cache, and could not be downloaded: {cause}"
