"""HTML as a browser shows it, through inscriptis. Nothing that it links to is fetched."""

import base64
import re
from contextlib import suppress
from typing import Any

import lxml.html
from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig

from socore_extract.files import RowError
from socore_extract.readers.pictures import picture_text
from socore_extract.readers.reading import Reading

_CHARSET = re.compile(rb"<meta[^>]*charset=[\"']?([\w-]+)", re.IGNORECASE)
_BLOCKS = ("br", "p", "div", "ul", "ol", "li", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "address")
_MAX_SPAN = 100


def read_html(reading: Reading, data: bytes, charset: str | None = None) -> None:
    if not charset and (declared := _CHARSET.search(data[:4096])):
        charset = declared[1].decode()
    if not (text := reading.decode(data, charset).strip()):
        return
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    root: Any = lxml.html.document_fromstring(text.encode(), parser=parser)
    if fault := next((each for each in parser.error_log if each.level_name == "FATAL"), None):
        raise RowError(f"is not HTML that can be read, from line {fault.line}: {fault.message}")
    for element in root.xpath("//*[@hidden] | //template"):
        element.drop_tree()
    for element in list(root.iter("img", "input", "select", "iframe", "embed")):
        element.text, element.tag = f" {_shown(reading, element)} ", "span"
        del element[:]
    for level in range(1, 7):
        for heading in root.iter(f"h{level}"):
            if heading.text_content().strip() and next(heading.iterancestors("td", "th"), None) is None:
                heading.text = f"{'#' * level} {heading.text or ''}"
    for table in list(root.iter("table")):
        _flatten(table)
        table.insert(0, root.makeelement("p"))  # For a blank line before and after it.
        table.append(root.makeelement("p"))
    for element in root.iter("table", "thead", "tbody", "tfoot", "caption", "tr", "td", "th"):
        element.tag = "div"
    shown = Inscriptis(root, ParserConfig(css=CSS_PROFILES["strict"])).get_text()
    lines = "\n".join(line.strip() for line in shown.replace("\xa0", " ").split("\n"))
    reading.add(re.sub(r"\n{3,}", "\n\n", lines))


def _shown(reading: Reading, element: Any) -> str:
    kind, source = element.get("type", "").lower(), element.get("src", "")
    if element.tag == "select":
        chosen = element.xpath(".//option[@selected]") or element.xpath(".//option")[:1]
        return ", ".join(option.text_content() for option in chosen)
    if element.tag == "input":
        if kind in ("checkbox", "radio"):
            return "[x]" if "checked" in element.attrib else "[ ]"
        return "" if kind in ("hidden", "password") else str(element.get("value", ""))
    if element.tag != "img":
        reading.pass_over("has a frame that shows another file, which is not read")
    elif source.startswith("data:"):
        with suppress(ValueError):
            data = base64.b64decode(source.partition(";base64,")[2])
            if text := picture_text(reading, data, f"on line {element.sourceline}"):
                return text
    elif not source.startswith("cid:"):  # The email has that one as a part.
        reading.notes.append("with linked pictures, which are not fetched")
    return str(element.get("alt", ""))


def _flatten(table: Any) -> None:
    """Make each row one line. A row with one cell, or with a table in it, only arranges the page."""
    spanned: dict[int, int] = {}  # The last row that a cell from above fills, by column.
    rows = table.xpath("./tr | ./*/tr")
    if len(rows) == 1 and table.find(".//br") is not None:  # Addresses, side by side.
        return
    for number, row in enumerate(rows):
        cells = row.xpath("./td | ./th")
        if len(cells) < 2 or row.find(".//table") is not None:
            continue
        column = previous = 0
        for cell in cells:
            while spanned.get(column, -1) >= number:
                column += 1
            cell.tag, cell.text = "span", " | " * (column - previous) + (cell.text or "")
            for block in cell.iter(*_BLOCKS):
                block.tag, block.text, block.tail = "span", f" {block.text or ''}", f" {block.tail or ''}"
            previous, column = column, column + _span(cell, "colspan")
            spanned |= dict.fromkeys(range(previous, column), number + _span(cell, "rowspan") - 1)


def _span(cell: Any, name: str) -> int:
    written = cell.get(name, "").strip()
    return min(max(int(written), 1), _MAX_SPAN) if written.isdecimal() else 1
