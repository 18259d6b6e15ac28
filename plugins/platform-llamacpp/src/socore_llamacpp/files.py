"""Finds the GGUF file that a model's name stands for."""

import logging
import re
from contextlib import suppress
from pathlib import Path

from huggingface_hub import errors, snapshot_download

from socore.platform import ConfigError, EngineArgs

logger = logging.getLogger("socore.llamacpp")

_ON_THE_HUB = re.compile(r"([\w.-]+/[\w.-]+):([\w.-]+)")
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf\Z")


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


def parts_of(path: Path) -> list[Path]:
    if not (part := _PART.search(path.name)):
        return [path]
    stem = path.name[: part.start()]
    return [path.with_name(f"{stem}-{number:05}-of-{part[2]}.gguf") for number in range(1, int(part[2]) + 1)]


def _from_hub(repository: str, quantization: str, args: EngineArgs) -> Path:
    tag = "".join(f"[{char.lower()}{char.upper()}]" for char in quantization)
    patterns = [f"*[-._]{tag}.gguf", f"*[-._]{tag}-?????-of-?????.gguf"]

    def fetch(*, offline: bool) -> Path | None:
        folder = snapshot_download(
            repository,
            revision=args.revision,
            cache_dir=args.download_dir,
            allow_patterns=patterns,
            ignore_patterns="*mmproj*",
            local_files_only=offline,
        )
        found = (path for each in patterns for path in Path(folder).rglob(each) if "mmproj" not in path.name)
        whole = [parts for parts in map(parts_of, found) if all(part.is_file() for part in parts)]
        # Of names such as `m-Q4_K_M` and `m-UD-Q4_K_M`, the shortest is the one that was asked for.
        return min((parts[0] for parts in whole), key=lambda path: (len(path.name), path), default=None)

    try:
        with suppress(errors.LocalEntryNotFoundError):
            if cached := fetch(offline=True):
                return cached
        logger.info("Downloading %s", args.model)
        path = fetch(offline=False)
    except Exception as error:  # The hub's HTTP client has errors of its own.
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"{args.model} is not in the cache, and could not be downloaded: {cause}"
        ) from error
    if path is None:
        raise ConfigError(f"{repository} has no GGUF file whose name ends in {quantization}.")
    return path
