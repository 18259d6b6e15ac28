"""Turning a file's bytes into text or data."""

import codecs
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TextIO

import charset_normalizer
import yaml

from socore import ConfigError

logger = logging.getLogger("socore.extract")

UNDECODED = "has bytes that are not text in its encoding. Name the right one with --encoding"
_SAMPLE_BYTES = 2**20
_SURROGATE = re.compile("[\ud800-\udfff]")


class RowError(Exception):
    """A fault that costs one document or row, and not the job."""


@contextmanager
def open_text(path: Path, encoding: str | None = None, newline: str | None = None) -> Iterator[TextIO]:
    """Bytes that do not decode are kept as surrogates, so that they cost only their own row."""
    encoding = encoding or _encoding_of(path)
    if codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"
    try:
        with path.open(encoding=encoding, errors="surrogateescape", newline=newline) as file:
            yield file
    except UnicodeError:
        raise ConfigError(f"{path} {UNDECODED}.") from None


def is_text(text: str) -> bool:
    return "\0" not in text and not _SURROGATE.search(text)


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    # A line ends between two characters, once UTF-16 has its second byte.
    sample += b"\0" * (sample.startswith(codecs.BOM_UTF16_LE) and len(sample) % 2)
    best = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    return best.encoding if best else "utf-8"


class _Yaml(yaml.SafeLoader):
    """YAML in which `no`, `on`, `012`, `12:30` and `2024-01-01` stay text, as an enum's options must."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?",
    "merge": "<<",
}.items():
    _Yaml.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def read_data(path: Path) -> Any:
    """Read a JSON file, or a YAML file as the JSON that it stands for."""
    with open_text(path) as file:
        text = file.read()
    if not is_text(text):
        raise ConfigError(f"{path} is not text. Save it as UTF-8.")
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            text = json.dumps(yaml.load(text, _Yaml))
        return json.loads(text)
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise ConfigError(f"Cannot read {path}: {error}") from None
