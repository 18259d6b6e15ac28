"""An output of `core extract`, as people have corrected it, read as labelled documents."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import define, evolve, field

from socore import ConfigError
from socore_extract.documents import FILE, Document, Inputs
from socore_extract.layout import Layout
from socore_extract.outputs import FORMATS, NotAnOutputError, Row, Table, open_table
from socore_extract.planning import file_digest
from socore_extract.schema import Json, Keys, Schema, field_name, types_of
from socore_extract.tables import find_name
from socore_extract.written import Written, canonical

_ID = re.compile(rb"row_[0-9a-f]{12}", re.IGNORECASE)
_ADDITIONS = (".confidence", ".start", ".end", ".page", ".box")


@define
class LabelledRows:
    document: Document
    rows: list[Json]
    is_output: bool = False
    corrected: set[tuple[int, str]] = field(factory=set)
    """The index of the row, and the column, of each cell that a person typed in an output."""


def read_corrected(path: Path, schema: Schema, column: str | None) -> list[LabelledRows] | None:
    """Return None for a file that is not an output. `column` has the text, unless the rows name files."""
    if not path.is_file() or path.suffix.lower() not in FORMATS or not (table := _open(path, schema)):
        return None
    source = find_name(f"input.{column}", table.header) or find_name(column or FILE, table.header)
    if source is None:
        raise ConfigError(
            f"{path} has no column {column or FILE!r}. --column names the one that has the text."
        )
    documents = table.documents()
    by_source = {canonical(rows[0].cells.get(source)): rows for rows in documents.values()}
    for row in table.rows:  # One that a person has added belongs to the document that it names.
        if not row.id and any(canonical(row.cells.get(name)) for name in table.columns):
            name = canonical(row.cells.get(source))
            if not name or name not in by_source:
                by_source[name] = documents[f"line {row.number}"] = []
            by_source[name].append(row)
    return [_group(table, schema, rows, source) for rows in documents.values()]


def with_file(document: Document, name: str, folder: Path) -> Document:
    """Return the document of the file `name`, which is sought from here and from `folder`."""
    for path in (Path(name), folder / name):
        with suppress(ConfigError, OSError):
            if path.is_file():
                return evolve(next(iter(Inputs([path], column=None))), cells=document.cells)
    return evolve(document, problem=f"names the file {name!r}, which is not there")


def _open(path: Path, schema: Schema) -> Table | None:
    # Any other table may be in an encoding, or have faults, that an output must not.
    if path.suffix.lower() != ".xlsx" and not _ID.search(path.read_bytes().replace(b"\0", b"")):
        return None
    columns = dict(Layout(schema).field_columns)
    for keys in schema.lists().values():
        columns = {field_name(item): each for item, each in schema.item_fields(keys).items()} | columns
    try:
        table = open_table(path, columns)
    except NotAnOutputError:
        return None
    table.calculate()
    return table if any(row.id for row in table.rows) else None


def _group(table: Table, schema: Schema, rows: list[Row], source: str) -> LabelledRows:
    text, written = canonical(rows[0].cells.get(source)), [Written(table, row) for row in rows]
    document = Document(place=table.place(rows[0]), content=text)
    if not text:
        document = evolve(document, problem=f"has nothing in {source!r}")
    elif source == FILE:
        document = with_file(document, text, table.path.parent)
        contents = rows[0].id.split("_")[2:3]
        if not document.problem and contents and contents != [file_digest(Path(document.content))]:
            document = evolve(
                document, problem="has changed since its row was written. Run `core extract` again"
            )
    elif table.longest_cell and len(text) >= table.longest_cell - 1:
        document = evolve(document, problem="has a text that was cut short to fit its cell")
    group = LabelledRows(document, [], is_output=True)
    for rank, (row, known) in enumerate(zip(rows, written, strict=True)):
        group.rows.append(cells := dict(_labels(table, schema, row, known, source)))
        tops = {name: name if table.is_flat else name.partition(".")[0] for name in cells}
        typed = (name for name in cells if not known.is_ours(tops[name]))
        group.corrected |= {(rank, name) for name in typed if known.is_known}
    if written[0].error and not any(name in table.columns for _, name in group.corrected):
        group.document = evolve(
            document, problem=document.problem or "failed, and nobody has corrected its row"
        )
    return group


def _labels(
    table: Table, schema: Schema, row: Row, written: Written, source: str
) -> Iterator[tuple[str, Any]]:
    """Yield the row's cells by the columns of a spreadsheet, without those that are only about the job."""
    if not table.is_flat:
        for keys in schema.fields:
            value = _at(row.cells, keys or ("value",))
            is_item = keys in schema.lists().values() and "_record" in row.cells
            for inner in schema.item_fields(keys) if is_item else [keys]:
                yield field_name(inner), _at(value, inner[len(keys) :])
        return
    for name in table.header:
        cell = row.cells.get(name)
        if name not in table.columns:
            if (
                not name.startswith(("_", "input."))
                and not name.endswith((*_ADDITIONS, "\0"))
                and name != source
            ):
                yield name, cell
        elif "number" in types_of(table.columns[name]) and isinstance(cell, str) and written.is_ours(name):
            value = written.value(name)  # 1.234 is ambiguous, unless it is just what we wrote.
            with suppress(ValueError):
                value = json.loads(value) if isinstance(value, str) else value
            yield name, value
        else:
            yield name, cell


def _at(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
