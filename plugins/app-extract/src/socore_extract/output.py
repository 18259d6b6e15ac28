"""The output file, which is also a job's only record of progress.

Rows are appended in the order of the input, each with an id made from its document and the job's settings.
Whenever the process dies, a later run keeps the documents that are whole and goes on from there.
"""

import codecs
import csv
import fcntl
import hashlib
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from socore import ConfigError
from socore_extract.documents import Document
from socore_extract.extractor import Extraction
from socore_extract.layout import ERROR, ID, RECORD, Layout
from socore_extract.schema import Json

# A spreadsheet runs a cell that begins with one of these signs, or with its full-width form.
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[-+]\d[\d.,]*(?:[eE][-+]?\d+)?")


def csv_cell(value: Any) -> str:
    if value is None or value == [] or value == {}:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class OutputFile:
    def __init__(self, path: Path, layout: Layout, columns: Sequence[str], settings: Any) -> None:
        self._path, self._layout = path, layout
        self._header = layout.header(columns)
        self._settings = json.dumps(settings, default=str).encode()
        self.documents = self.errors = self.conflicts = 0
        if path.exists() and not path.is_file():
            raise ConfigError(f"{path} must be a regular file, since a job resumes from its output.")
        try:
            self._file = path.open("a+b")
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            self._file.close()
            raise ConfigError(f"Another job is writing {path}.") from None

    def skip_finished(self, documents: Iterator[Document]) -> None:
        """Take from `documents` those that have all their rows, and cut off what follows those rows."""
        # Excel reads UTF-8 only after a byte order mark.
        opening = codecs.BOM_UTF8 + _csv_line(self._header) if self._layout.flat else b""
        self._file.seek(0)
        if not opening.startswith(found := self._file.read(len(opening))):
            raise self._foreign()
        if found != opening:
            return
        whole, rows = len(opening), list[Json]()
        for row in self._read_rows():
            rows.append(row)
            number, _, count = str(row.get(RECORD, "")).partition(" of ")
            if number == count:
                document = next(documents, None)
                if document is None or row.get(ID) != self._identity(document):
                    raise self._foreign()
                self._count(rows)
                whole, rows = self._file.tell(), []
        self._file.seek(whole)
        tail, start = self._file.read(64), b"row_" if self._layout.flat else b'{"_id": "row_'
        if not start.startswith(tail[: len(start)]):
            raise self._foreign()
        self._file.truncate(whole)

    def append(self, document: Document, extraction: Extraction) -> None:
        rows = list(self._layout.rows(self._identity(document), document, extraction))
        if self._layout.flat:
            lines = [_csv_line([row.get(name) for name in self._header]) for row in rows]
        else:
            lines = [_encode(json.dumps(row, ensure_ascii=False) + "\n") for row in rows]
        try:
            if self._layout.flat and not self.documents:
                self._file.truncate(0)
                lines.insert(0, codecs.BOM_UTF8 + _csv_line(self._header))
            self._file.write(b"".join(lines))
            self._file.flush()
        except OSError as error:
            raise ConfigError(f"Cannot write {self._path}: {error.strerror}.") from None
        self._count(rows)

    def close(self) -> None:
        # Going through the descriptor leaves out a row that the disk has already refused.
        with self._file.raw as raw:
            os.fsync(raw.fileno())

    def _read_rows(self) -> Iterator[Json]:
        """Yield rows up to the end, or up to a last one that was left unfinished."""
        lines = (line.decode(errors="replace") for line in self._file if line.endswith(b"\n"))
        try:
            if self._layout.flat:
                csv.field_size_limit(2**31 - 1)
                yield from csv.DictReader(lines, self._header, strict=True)
            else:
                yield from (dict(json.loads(line)) for line in lines)
        except (csv.Error, ValueError, TypeError, RecursionError):
            if self._file.read(1):
                raise self._foreign() from None

    def _identity(self, document: Document) -> str:
        digest = hashlib.sha256(b"%d %s %s" % (self.documents, self._settings, document.fingerprint()))
        return f"row_{digest.hexdigest()[:12]}"

    def _count(self, rows: list[Json]) -> None:
        self.documents += 1
        self.errors += bool(rows[0].get(ERROR))
        self.conflicts += any(row.get("_conflicts") for row in rows)

    def _foreign(self) -> ConfigError:
        return ConfigError(
            f"{self._path} is not the result of these inputs and settings, from document "
            f"{self.documents + 1} on. Name another output file, or delete this one to start afresh."
        )


def _csv_line(cells: Sequence[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(map(csv_cell, cells))
    return _encode(line.getvalue())


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
