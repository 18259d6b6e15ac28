"""Reading the files that users write. Every error names the file and, where there is one, the line."""

import json
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from socore._errors import ConfigError


def read_text(path: str | PathLike[str]) -> str:
    """Return a UTF-8 file's text, without a BOM and with plain newlines."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: the file is not UTF-8. Save it as UTF-8.") from None


def read_json(path: str | PathLike[str]) -> Any:
    return _parse_json(read_text(path), path, first_line=1)


def read_json_lines(path: str | PathLike[str]) -> Iterator[tuple[int, Any]]:
    """Yield the number and the value of each line that is not blank."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            yield number, _parse_json(line, path, first_line=number)


def _parse_json(text: str, path: str | PathLike[str], first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{path}, line {first_line + error.lineno - 1}, column {error.colno}"
        raise ConfigError(f"{place}: not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError) as error:
        raise ConfigError(f"{path}: the JSON from line {first_line} on is too large: {error}.") from None
