"""Finds the GGUF file that a model's name stands for."""

import glob
import logging
import re
from collections.abc import Iterable
from pathlib import Path

from huggingface_hub import HfApi, errors, snapshot_download

from socore.platform import Checkpoint, ConfigError, EngineArgs

logger = logging.getLogger("socore.gguf")

_ON_THE_HUB = re.compile(r"([\w.-]+/[\w.-]+):([\w.-]+)")
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf\Z")
_NOT_A_MODEL = re.compile(r"mmproj|imatrix|mtp-|dflash-|dspark-|eagle3-")
"""Projectors, importance matrices and draft models, by the words that llama.cpp knows them by."""
_VARIANT = "UD-"
"""Unsloth's dynamic quantisations have this before the name of a plain one, in the same repository."""


def find_gguf(args: EngineArgs) -> Path | None:
    """Return the file, or the first of its parts. None if the name is that of another format."""
    if named := _ON_THE_HUB.fullmatch(args.model):
        return _from_hub(named[1], named[2], args)
    if not args.model.lower().endswith(".gguf"):
        return None
    parts = parts_of(Path(args.model).expanduser().absolute())
    for part in parts:
        if not part.is_file():
            raise ConfigError(f"There is no file {part}.")
    return parts[0]


def gguf_path(checkpoint: Checkpoint) -> Path:
    return Path(checkpoint.config["gguf_file"])


def parts_of(path: Path) -> list[Path]:
    if not (part := _PART.search(path.name)):
        return [path]
    stem = path.name[: part.start()]
    return [path.with_name(f"{stem}-{number:05}-of-{part[2]}.gguf") for number in range(1, int(part[2]) + 1)]


def stamp(path: Path) -> tuple[object, ...]:
    """What changes when any part of the file is replaced."""
    return tuple((part.resolve(), part.stat().st_size, part.stat().st_mtime_ns) for part in parts_of(path))


def _from_hub(repository: str, quantization: str, args: EngineArgs) -> Path:
    cached = _cached_files(repository, args)
    variant = _choose(cached, _VARIANT + quantization)
    # Only the hub knows whether there is a plain file beside a cached variant.
    if (parts := _choose(cached, quantization)) and parts != variant:
        return parts[0]
    try:
        listed = HfApi().list_repo_files(repository, revision=args.revision)
        if parts := _choose(map(Path, listed), quantization):
            logger.info("Downloading %s from %s", parts[0], repository)
            patterns = [glob.escape(part.as_posix()) for part in parts]
            folder = snapshot_download(
                repository, revision=args.revision, cache_dir=args.download_dir, allow_patterns=patterns
            )
            return Path(folder, parts[0])
    except Exception as error:  # The hub's HTTP client has errors of its own.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        hint = f" The cache has {repository}:{_VARIANT}{quantization}." if variant else ""
        raise ConfigError(
            f"{args.model} is not in the cache, and could not be downloaded: {cause}.{hint}"
        ) from error
    raise ConfigError(f"{repository} has no GGUF model whose name ends in {quantization}.")


def _cached_files(repository: str, args: EngineArgs) -> list[Path]:
    try:
        folder = snapshot_download(
            repository,
            revision=args.revision,
            cache_dir=args.download_dir,
            ignore_patterns="*",
            local_files_only=True,
        )
    except (errors.LocalEntryNotFoundError, errors.HFValidationError):
        return []
    return [path for path in Path(folder).rglob("*.gguf") if path.is_file()]


def _choose(files: Iterable[Path], quantization: str) -> list[Path]:
    """The parts of the model in this quantisation, or nothing if `files` lack any of them."""
    ending = re.compile(rf"(\A|[-._]){re.escape(quantization)}(\.gguf\Z|{_PART.pattern})", re.IGNORECASE)
    found = {path for path in files if ending.search(path.name) and not _NOT_A_MODEL.search(path.name)}
    whole = [parts for parts in map(parts_of, found) if found.issuperset(parts)]
    # Of names such as `m-Q4_K_M` and `m-UD-Q4_K_M`, the shortest is the one that was asked for.
    return min(whole, key=lambda parts: (len(_PART.sub(".gguf", parts[0].name)), parts), default=[])
