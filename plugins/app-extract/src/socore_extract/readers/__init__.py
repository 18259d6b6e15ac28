"""From a file of any kind to the text that it shows."""

import csv
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable
from io import StringIO
from pathlib import PurePath

from socore_extract.files import RowError
from socore_extract.readers.excel import read_excel
from socore_extract.readers.html import read_html
from socore_extract.readers.mail import read_mail
from socore_extract.readers.pdf import read_pdf
from socore_extract.readers.pictures import read_image
from socore_extract.readers.reading import Reading, table_row
from socore_extract.readers.word import read_word
from socore_extract.sheets import EXCEL_SUFFIXES

_IMAGES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif")
_TEXT = (".txt", ".text", ".md", ".markdown")
_MAIL = (".eml", ".mht", ".mhtml")
_HTML = (".html", ".htm", ".xhtml")
PAGED_SUFFIXES = (".pdf", *_IMAGES, *_MAIL)
"""Those whose quotes may have a page and a box."""
_READERS: dict[str, Callable[[Reading, bytes], None]] = {
    ".pdf": read_pdf,
    **dict.fromkeys(_IMAGES, read_image),
    **dict.fromkeys((".docx", ".docm"), read_word),
    **dict.fromkeys(EXCEL_SUFFIXES, read_excel),
}
_REMEDIES = {
    **dict.fromkeys((".doc", ".rtf", ".odt", ".pages"), "Save it as .docx or PDF"),
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save it as .xlsx"),
    **dict.fromkeys((".ppt", ".pptx", ".odp", ".xps", ".ps", ".eps", ".svg", ".epub"), "Save it as PDF"),
    **dict.fromkeys((".heic", ".heif", ".avif"), "Save it as JPEG"),
    **dict.fromkeys((".msg", ".mbox", ".pst"), "Save each message as .eml"),
    **dict.fromkeys((".zip", ".gz", ".tgz", ".tar", ".7z", ".rar", ".bz2", ".xz", ".zst"), "Unpack it"),
}


def read_file(reading: Reading, name: str, data: bytes, charset: str | None = None) -> None:
    """Add a file to `reading`. An unknown kind is taken for text. `charset` is what its email declares."""
    suffix = ".pdf" if data.startswith(b"%PDF-") else PurePath(name).suffix.lower()
    if suffix in _REMEDIES:
        raise RowError(f"is a {suffix} file, which is not read. {_REMEDIES[suffix]}")
    try:
        if suffix in _READERS:
            _READERS[suffix](reading, data)
        elif suffix in _MAIL:
            read_mail(reading, data, read_file)
        elif suffix == ".csv":  # Only an attachment: a file of its own is a table.
            reading.add(_with_bars(reading.decode(data, charset)))
        elif suffix in _HTML:
            read_html(reading, data, charset)
        elif (
            suffix not in _TEXT and b"\0" in data[:1024] and not data.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
        ):
            raise RowError("is not a kind of file that is read: text, PDF, Word, Excel, HTML, email or image")
        else:
            reading.add_plain(reading.decode(data, charset))
    except RowError:
        raise
    except Exception as error:  # A damaged file can make its library raise nearly anything.
        raise RowError(f"is not a {suffix} file that can be read: {type(error).__name__}: {error}") from None


def _with_bars(text: str) -> str:
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    return "\n".join(map(table_row, csv.reader(StringIO(text, newline=""), delimiter=delimiter)))
