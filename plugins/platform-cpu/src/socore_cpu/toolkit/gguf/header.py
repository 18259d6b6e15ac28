"""A GGUF file's metadata and its table of tensors.

The `gguf` package's reader makes an array of each string, which takes many seconds for a large vocabulary.
"""

import mmap
import struct
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from attrs import frozen

from socore.platform import ConfigError

from .files import parts_of, stamp

_MAGIC, _VERSIONS, _ALIGNMENT = b"GGUF", (2, 3), 32
_STRING, _ARRAY = 8, 9
_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
"""struct's letter for each of the other types of value."""
_LENGTH = struct.Struct("<Q")


@frozen
class StoredTensor:
    path: Path
    offset: int
    ggml_type: int
    shape: tuple[int, ...]
    """In numpy's order."""


@frozen
class Header:
    path: Path
    metadata: Mapping[str, Any]
    tensors: Mapping[str, StoredTensor]
    """Of all the parts of a split file."""

    @property
    def architecture(self) -> str:
        return str(self.metadata.get("general.architecture", ""))

    def under(self, prefix: str) -> dict[str, Any]:
        """The values whose keys begin with `prefix` and a dot, by the rest of the key."""
        start = f"{prefix}."
        return {key[len(start) :]: value for key, value in self.metadata.items() if key.startswith(start)}


def read_header(path: Path, *, vocabulary: bool = False) -> Header:
    """`path` is a file, or the first of its parts. Strings in lists are blank unless `vocabulary` is set."""
    return _read(path, vocabulary=True) if vocabulary else _read_once(path, stamp(path))


@lru_cache(maxsize=4)
def _read_once(path: Path, _stamp: object) -> Header:
    return _read(path, vocabulary=False)


def _read(path: Path, *, vocabulary: bool) -> Header:
    parts = [_read_part(part, vocabulary) for part in parts_of(path)]
    if (count := parts[0].metadata.get("split.count") or 1) != len(parts):
        raise ConfigError(f"{path} says that its model has {count} parts, and its name says {len(parts)}.")
    return Header(
        path, parts[0].metadata, {name: one for part in parts for name, one in part.tensors.items()}
    )


def _read_part(path: Path, vocabulary: bool) -> Header:
    try:
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise ConfigError(f"{path} is not a GGUF file: it does not begin with that format's magic.")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _Parser(data, vocabulary).header(path)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except (struct.error, ArithmeticError, KeyError, TypeError):
        raise ConfigError(f"The header of {path} is corrupted or incomplete.") from None


class _Parser:
    def __init__(self, data: mmap.mmap, vocabulary: bool) -> None:
        self._data, self._at, self._vocabulary = data, len(_MAGIC), vocabulary

    def header(self, path: Path) -> Header:
        version, tensor_count, key_count = self._take("IQQ")
        if version not in _VERSIONS:
            raise ConfigError(f"{path} has GGUF version {version}. Only little-endian 2 and 3 are read.")
        metadata = {self._string(): self._value(*self._take("I")) for _ in range(key_count)}
        table = {self._string(): self._take(f"{self._take('I')[0]}QIQ") for _ in range(tensor_count)}
        start = self._at + -self._at % metadata.get("general.alignment", _ALIGNMENT)
        tensors = {
            name: StoredTensor(path, start + offset, ggml_type, tuple(reversed(sizes)))
            for name, (*sizes, ggml_type, offset) in table.items()
        }
        return Header(path, metadata, tensors)

    def _take(self, letters: str) -> tuple[Any, ...]:
        layout = struct.Struct(f"<{letters}")
        values = layout.unpack_from(self._data, self._at)
        self._at += layout.size
        return values

    def _string(self) -> str:
        return bytes(self._take(f"{self._take('Q')[0]}s")[0]).decode(errors="replace")

    def _value(self, kind: int) -> Any:
        if kind == _STRING:
            return self._string()
        if kind != _ARRAY:
            return self._take(_NUMBERS[kind])[0]
        kind, count = self._take("IQ")
        return self._strings(count) if kind == _STRING else list(self._take(f"{count}{_NUMBERS[kind]}"))

    def _strings(self, count: int) -> list[str]:
        """As `_string`, in a loop that is quick enough for the 800,000 of a large vocabulary."""
        data, at, keep, strings = self._data, self._at, self._vocabulary, []
        for _ in range(count):
            start = at + 8
            at = start + _LENGTH.unpack_from(data, at)[0]
            if keep:
                strings.append(data[start:at].decode(errors="replace"))
        self._at = at
        return strings if keep else [""] * count
