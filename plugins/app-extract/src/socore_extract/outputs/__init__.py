"""A job's output as people have left it, in each format, to be changed in place."""

from collections.abc import Mapping
from pathlib import Path

from socore import ConfigError
from socore_extract.outputs.delimited import DelimitedTable
from socore_extract.outputs.json_lines import JsonLinesTable
from socore_extract.outputs.table import NotAnOutputError, Row, Table
from socore_extract.outputs.workbook import WorkbookTable
from socore_extract.schema import Json

__all__ = ["FORMATS", "NotAnOutputError", "Row", "Table", "open_table"]

FORMATS: dict[str, type[Table]] = {
    ".xlsx": WorkbookTable,
    ".csv": DelimitedTable,
    ".tsv": DelimitedTable,
    ".jsonl": JsonLinesTable,
    ".ndjson": JsonLinesTable,
}


def open_table(path: Path, columns: Mapping[str, Json]) -> Table:
    """`columns` has the subschema of each that we write. A missing or empty file is a table with no rows."""
    if path.exists() and not path.is_file():
        raise ConfigError(f"{path} must be a regular file, since a job resumes from its output.")
    table = FORMATS[path.suffix.lower()](path, columns)
    if path.exists() and path.stat().st_size:
        table.read()
    return table
