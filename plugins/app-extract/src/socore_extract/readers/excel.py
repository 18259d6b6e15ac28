"""An Excel workbook as one document."""

import zipfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

from lxml import etree

from socore_extract.files import check_archive
from socore_extract.readers.pictures import picture_text
from socore_extract.readers.reading import Reading, table_row
from socore_extract.sheets import Formula, read_sheets

_MARGINS = [f"{{*}}{page}{edge}" for page in ("odd", "even", "first") for edge in ("Header", "Footer")]


def read_excel(reading: Reading, data: bytes) -> None:
    reading.count_unpacked(check_archive(BytesIO(data), "an Excel workbook"))
    sheets = []
    for title, rows in read_sheets(BytesIO(data), as_shown=True):
        if table := list(rows):
            sheets.append((title, table))
    for title, table in sheets:
        used = sorted({at for _, cells in table for at, cell in enumerate(cells) if cell != ""})
        lines, previous = [f"# {title}"] * (len(sheets) > 1), table[0][0]
        for number, cells in table:
            lines += [""] * (number > previous + 1)
            shown = [str(cells[at]) for at in used if at < len(cells)]
            lines.append(table_row(shown) if sum(map(bool, shown)) > 1 else "".join(shown))
            previous = number
        reading.add("\n".join(lines))
        if row := next((number for number, cells in table if any(type(c) is Formula for c in cells)), None):
            reading.fail(f"in sheet {title}, row {row}, {Formula.problem}")
    with zipfile.ZipFile(BytesIO(data)) as archive:
        for text in dict.fromkeys(_beside_the_cells(reading, archive)):
            reading.add(text)


def _beside_the_cells(reading: Reading, archive: zipfile.ZipFile) -> Iterator[str]:
    """Yield headers and footers, text boxes, comments and pictures, which openpyxl does not stream."""
    from openpyxl.worksheet.header_footer import HeaderFooterItem

    for name in archive.namelist():
        path = PurePosixPath(name)
        if name.startswith("xl/media/") and path.suffix:
            yield picture_text(reading, archive.read(name), path.name)
        elif path.match("xl/worksheets/*.xml"):
            for element in _elements(archive, name, [*_MARGINS, "{*}row"]):
                if element.text and (margin := HeaderFooterItem.from_tree(element)):
                    yield " ".join(
                        part.text for part in (margin.left, margin.center, margin.right) if part.text
                    )
        elif path.match("xl/drawings/*.xml") or (name.startswith("xl/comments") and path.suffix == ".xml"):
            for element in _elements(archive, name, ["{*}p", "{*}comment"]):
                yield "".join(text.text or "" for text in element.iter("{*}t"))


def _elements(archive: zipfile.ZipFile, name: str, tags: list[str]) -> Iterator[Any]:
    with archive.open(name) as file:
        for _, element in etree.iterparse(file, tag=tags, resolve_entities=False):
            yield element
            element.clear()
