"""Reading the files that users write. Every error names the file and, where there is one, the line."""

import json
import re
import sys
from collections.abc import Generator, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from socore._errors import ConfigError

_ARRAY = re.compile(r"\s*\[\s*(\{|\]|$)")
_YAML_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?",
    "merge": "<<",
}


class JsonLine(NamedTuple):
    """A line's object, or in `problem` why it has none, worded to follow "line 3"."""

    number: int
    text: str
    value: dict[str, Any]
    problem: str | None = None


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
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        place = f"{path}, line {error.lineno}, column {error.colno}"
        raise ConfigError(f"{place}: not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError) as error:
        raise ConfigError(f"{path}: the JSON is too large: {error}.") from None


def read_data(path: str | PathLike[str]) -> Any:
    """Read JSON, or by the name YAML in which `no`, `012` and `2024-01-01` stay text, as an enum's must."""
    if Path(path).suffix.lower() not in (".yaml", ".yml"):
        return read_json(path)
    import yaml

    loader: Any = type("Loader", (yaml.SafeLoader,), {"yaml_implicit_resolvers": {}})
    for tag, pattern in _YAML_SCALARS.items():
        loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{pattern})\Z"), None)
    try:
        return json.loads(json.dumps(yaml.load(read_text(path), loader)))
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise ConfigError(f"{path} is not valid YAML: {error}") from None


def read_json_lines(
    path: str | PathLike[str], limit: int = sys.maxsize - 1
) -> Generator[JsonLine, None, None]:
    """Read a file in UTF-8 or UTF-16. A line of more than `limit` characters is cut just past them."""
    try:
        with Path(path).open("rb") as raw:  # UTF-16 is what `>` writes in Windows PowerShell.
            encoding = json.detect_encoding(raw.read(4))
        # A byte that is not UTF-8 must cost its own line alone, so it is carried along as a surrogate.
        with Path(path).open(encoding=encoding, errors="surrogateescape") as file:
            yield from parse_json_lines(_bounded_lines(file, limit), path)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{path} begins as {encoding.upper()}, but is damaged. Save it as UTF-8.") from None


def parse_json_lines(lines: Iterable[str], path: str | PathLike[str], **options: Any) -> Iterator[JsonLine]:
    """Yield each line that is not blank. `options` go to `json.loads`."""
    for rank, (number, text) in enumerate(each for each in enumerate(lines, 1) if each[1].strip()):
        if not rank and _ARRAY.match(text):  # Its last item alone, with no comma, would pass for a line.
            raise ConfigError(f"{path} is a JSON array. Put one object on each line, as `jq -c '.[]'` does.")
        try:
            value = json.loads(text.strip().encode(), **options)
            problem = None if isinstance(value, dict) else "is not a JSON object"
        except UnicodeError:
            problem = "is not UTF-8"
        except json.JSONDecodeError as error:
            problem = f"is not valid JSON: {error.msg} at column {error.colno}"
        except (RecursionError, ValueError):
            problem = "is nested too deeply, or has a number that is too long"
        yield JsonLine(number, text.removesuffix("\n"), {} if problem else value, problem)


def _bounded_lines(file: TextIO, limit: int) -> Iterator[str]:
    while line := file.readline(limit + 1):
        yield line
        while line and not line.endswith("\n"):
            line = file.readline(2**16)
