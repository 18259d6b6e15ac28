"""Turning a file's bytes into text."""

import codecs
import logging
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

import chardet

from socore import ConfigError

logger = logging.getLogger("socore.extract")

UNDECODED = "has bytes that are not text in its encoding. Name the right one with --encoding"
MAX_FILE_BYTES = 2**28
"""For a document, both as it is stored and once it is unpacked."""
UNPACKS_TOO_FAR = f"unpacks to more than the limit of {MAX_FILE_BYTES >> 20} MiB"
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1250", "cp1251")
"""Each further candidate would make short Western texts likelier to be misread."""
_SURROGATE = re.compile("[\ud800-\udfff]")


class RowError(Exception):
    """A fault that costs one document or row, and not the job."""


def encoding_of(data: bytes | Path) -> str:
    if isinstance(data, Path):
        with data.open("rb") as file:
            data = file.read(MAX_FILE_BYTES)
    if _is_mostly_utf8(data):
        return "utf-8"
    return chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _is_mostly_utf8(data: bytes) -> bool:
    """chardet rules UTF-8 out for one damaged byte, which would garble every other letter of the file."""
    text = data.decode(errors="ignore")
    return len(text) - len(text.encode("ascii", "ignore")) >= max(len(data) - len(text.encode()), 1)


def encoding_notes(encoding: str) -> list[str]:
    """What a job's summary says of a text in this encoding."""
    return [] if _codec(encoding) == "utf-8-sig" else [f"read as {encoding}"]


def _codec(encoding: str) -> str:
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name in ("ascii", "utf-8") else name


def decode(data: bytes, encoding: str) -> str:
    """Return a whole document's text, with its line ends as they are."""
    try:
        text = data.decode(_codec(encoding))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RowError(f"is not {encoding} on line {line}. Mend that line, or name its --encoding") from None
    if not is_text(text := text.rstrip("\0")):
        raise RowError(UNDECODED)
    return text


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Bytes that do not decode are kept as surrogates, so that they cost only their own row."""
    try:
        with path.open(encoding=_codec(encoding or encoding_of(path)), errors="surrogateescape") as file:
            yield file
    except UnicodeError:
        raise ConfigError(f"{path} {UNDECODED}.") from None


def is_text(text: str) -> bool:
    return "\0" not in text and not _SURROGATE.search(text)


def check_archive(file: Path | BinaryIO, kind: str) -> int:
    """Return the unpacked size of the ZIP archive that Office saves. Refuse one that is past the limit."""
    try:
        with zipfile.ZipFile(file) as archive:
            # zipfile reads no more of a member than its stated size, so a false size gains nothing.
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise RowError(f"is not {kind} that can be read: it is damaged, or needs a password") from None
    if size > MAX_FILE_BYTES:
        raise RowError(UNPACKS_TOO_FAR)
    return size
