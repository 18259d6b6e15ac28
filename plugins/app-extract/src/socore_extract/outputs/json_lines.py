"""JSON Lines. A row that does not change keeps its text."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from socore import ConfigError
from socore.app import read_json_lines
from socore_extract.outputs.table import ABSENT, NotAnOutputError, Row, Table
from socore_extract.schema import Json

_START = '{"_id": "row_'


class JsonLinesTable(Table):
    is_flat = False

    def __init__(self, path: Path, columns: Mapping[str, Json]) -> None:
        super().__init__(path, columns)
        self._texts: dict[Row, str] = {}

    def read(self) -> None:
        lines = list(read_json_lines(self.path))
        # Commit e382a01 appended to this file, so a kill could leave a part of a row at its end.
        if lines and lines[-1].problem and _START.startswith(lines[-1].text[: len(_START)]):
            is_released = lines[-1].text[len(_START) + 12 :][:1] != "_"
            if is_released and not self.path.read_bytes().endswith(b"\n"):
                self.backup_reason = "its last row was unfinished"
                lines.pop()
        for line in lines:
            self.rows.append(row := Row(line.value, line.number))
            self._texts[row] = line.text
        if lines and not any(row.id for row in self.rows) and _START not in lines[0].text:
            raise NotAnOutputError(self.path)
        if broken := next((line for line in lines if line.problem), None):
            raise ConfigError(f"{self.path}, line {broken.number}, {broken.problem}. Mend that line.")
        self.header = list({name: None for row in self.rows for name in row.cells})

    def write(self, file: BinaryIO) -> None:
        for row in self.current_rows():
            if row.changes:
                kept = {name: cell for name, cell in row.cells.items() if row.changes.get(name) is not ABSENT}
                self._texts[row] = json.dumps(kept, ensure_ascii=False)
            file.write(self._texts[row].encode(errors="backslashreplace") + b"\n")
