"""Image files and scanned pages, as data URLs."""

import base64
import mimetypes
import threading
from io import BytesIO
from pathlib import Path

from socore_extract.files import RowError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_PAGE_PIXELS = 2048
"""On a page's long side. That is about 180 dots to the inch, whatever size the page claims."""
_PDFIUM = threading.Lock()  # The library is not safe for threads.


def read_image(path: Path) -> str:
    try:
        return _data_url(path.read_bytes(), mimetypes.guess_type(path)[0] or "image/webp")
    except OSError as error:
        raise RowError(f"cannot be read: {error.strerror}") from None


def render_page(path: Path, number: int) -> str:
    """Pages count from 1."""
    try:
        import pypdfium2
    except ImportError:
        raise RowError("has no text, and rendering it needs app-extract's `images` extra") from None
    try:
        with _PDFIUM, pypdfium2.PdfDocument(path) as document:
            page = document[number - 1]
            image = page.render(scale=_PAGE_PIXELS / max(page.get_size())).to_pil().copy()
    except pypdfium2.PdfiumError as error:
        raise RowError(f"cannot be rendered: {error}") from None
    image.save(file := BytesIO(), "JPEG", quality=95, subsampling=0)
    return _data_url(file.getvalue(), "image/jpeg")


def _data_url(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
