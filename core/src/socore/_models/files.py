"""Reading the JSON files of a checkpoint."""

from pathlib import Path
from typing import Any

from socore._config.files import read_json
from socore._errors import ConfigError


def read_object(path: Path) -> dict[str, Any]:
    content = read_json(path)
    if not isinstance(content, dict):
        raise ConfigError(f"{path} must hold a JSON object.")
    return content


def read_optional(path: Path) -> dict[str, Any]:
    """A file that is absent counts as an empty object."""
    return read_object(path) if path.is_file() else {}
