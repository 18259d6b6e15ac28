"""Word documents, through docx2python."""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

from docx2python import docx2python
from lxml import etree

from socore_extract.files import check_archive
from socore_extract.readers.pictures import picture_text
from socore_extract.readers.reading import Reading, table_row

_PICTURE = re.compile(r"----(\S+?\.\w{3,4})----")
_NOTE = re.compile(r"----((?:foot|end)note-?\d+)----")
_HEADING = re.compile(r"Heading([1-6])")
_UNREAD = {"chart": "a chart", "relIds": "SmartArt", "OLEObject": "an object", "altChunk": "another file"}
_BOXES = {"F0FE": "[x]", "F0FD": "[x]", "F078": "[x]", "F0FC": "[x]", "F0A8": "[ ]", "F06F": "[ ]"}
"""In Wingdings."""


def read_word(reading: Reading, data: bytes) -> None:
    reading.count_unpacked(check_archive(BytesIO(data), "a Word document"))
    with docx2python(BytesIO(data), duplicate_merged_cells=False) as document:
        for file in document.docx_reader.content_files():
            _simplify(reading, file.root_element)
        images = document.images

        def picture(found: re.Match[str]) -> str:
            name = PurePosixPath(found[1]).name
            return picture_text(reading, images[name], name) if name in images else found[0]

        # Sections repeat their headers and footers.
        headers, footers = (
            dict.fromkeys(_blocks(each)) for each in (document.header_pars, document.footer_pars)
        )
        notes = _blocks(document.footnotes_pars + document.endnotes_pars)
        for block in (*headers, *_blocks(document.body_pars), *notes, *footers):
            reading.add(_NOTE.sub(r" (\1)", _PICTURE.sub(picture, block)))
        for comment in document.docx_reader.comments:
            paragraphs = (
                "".join(text.text or "" for text in each.iter("{*}t")) for each in comment.iter("{*}p")
            )
            reading.add(f"Comment: {' '.join(paragraphs)}")


def _simplify(reading: Reading, root: Any) -> None:
    """Leave what Word shows, in a shape that docx2python reads as plain text."""
    unshown = [*root.iter("{*}Fallback", "{*}moveFrom", "{*}docPr")]
    unshown += [mark.getparent().getparent() for mark in root.iterfind(".//{*}trPr/{*}del")]
    for mark in root.iterfind(".//{*}r/{*}rPr/{*}vanish"):
        if not {"0", "false"} & set(mark.attrib.values()):
            unshown.append(mark.getparent().getparent())
    for element in unshown:
        if element.getparent() is not None:
            element.getparent().remove(element)
    for tag, name in _UNREAD.items():
        if root.find(f".//{{*}}{tag}") is not None:
            reading.pass_over(f"has {name} in it, which is not read")
    # Templates wrap cells and rows in content controls, which would pass for further levels of the table.
    etree.strip_elements(root, "{*}sdtPr", "{*}sdtEndPr", "{*}customXmlPr")
    etree.strip_tags(root, "{*}sdt", "{*}sdtContent", "{*}customXml", "{*}hyperlink")
    for box in reversed(list(root.iter("{*}txbxContent"))):
        anchor = next(box.iterancestors("{*}p"))
        for paragraph in reversed(box):
            anchor.addnext(paragraph)
    for element in list(root.iter("{*}sym", "{*}noBreakHyphen", "{*}ptab")):
        namespace, _, name = element.tag.rpartition("}")
        symbol = _BOXES.get(element.get(namespace + "}char", "").upper(), " ")
        element.tag, element.text = namespace + "}t", {"ptab": "\t", "noBreakHyphen": "-"}.get(name, symbol)


def _blocks(tables: list[list[list[list[Any]]]]) -> Iterator[str]:
    """docx2python gives paragraphs outside tables as a table with one cell."""
    for table in tables:
        lines = []
        for row in table:
            cells = ["\n".join(map(_paragraph, cell)) for cell in row]
            if filled := list(filter(str.strip, cells)):
                lines.append(table_row(cells) if len(filled) > 1 else filled[0])
        yield "\n".join(lines)


def _paragraph(paragraph: Any) -> str:
    text, heading = "".join(paragraph.run_strings), _HEADING.fullmatch(paragraph.style)
    text = re.sub(r"^(\t*)(--|\w{1,4}\))\t", r"\2 ", text)  # A tab after a bullet would pass for a table's.
    return f"{'#' * int(heading[1])} {text}" if heading and text.strip() else text
