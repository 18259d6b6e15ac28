"""Reading the JSON files of a checkpoint, and listing its weights."""

from pathlib import Path
from typing import Any

from socore._config.files import read_json
from socore._errors import ConfigError


def read_object(path: Path) -> dict[str, Any]:
    """Read a JSON object, or raise `ConfigError` with the cause and the place."""
    content = read_json(path)
    if not isinstance(content, dict):
        raise ConfigError(f"{path} must hold a JSON object.")
    return content


def read_optional(path: Path) -> dict[str, Any]:
    """A file that is absent counts as an empty object."""
    return read_object(path) if path.is_file() else {}


def weight_paths(folder: Path) -> list[Path]:
    """The safetensors files of a checkpoint, whole or sharded."""
    names = set(read_optional(folder / "model.safetensors.index.json").get("weight_map", {}).values())
    return [folder / name for name in sorted(names) or ["model.safetensors"]]
