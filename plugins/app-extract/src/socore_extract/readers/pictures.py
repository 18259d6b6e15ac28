"""Scans and photographs, and the pictures inside other documents."""

import base64
from functools import partial
from io import BytesIO

from PIL import Image, ImageOps

from socore_extract.files import RowError
from socore_extract.readers.ocr import NoOcrError, recognise
from socore_extract.readers.pages import Word, lay_out
from socore_extract.readers.reading import Reading

MAX_PIXELS = 64_000_000
TOO_MANY_PIXELS = f"has an image above the limit of {MAX_PIXELS // 10**6} million pixels"
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")
_SENT_AS_THEY_ARE = ("JPEG", "MPO", "PNG", "WEBP")
_LARGEST_SENT = 11 * 2**20
"""In Base64, more would pass a server's default limit on a body."""
_SMALLEST_SIDE = 12
"""In pixels. Less is a spacer or a rule."""
_SCAN_PIXELS = 300_000
"""A picture of this size may be a page, where a logo is not."""


def read_image(reading: Reading, data: bytes) -> None:
    with _open(data) as image:
        kind = image.format or ""
        pages = getattr(image, "n_frames", 1) if kind == "TIFF" else 1
    for number in range(1, pages + 1):
        place = f"has only images on page {number}: " if pages > 1 else "is an image: "
        if not reading.keeps_scans:
            page = _pixels(data, number)
            reading.add_page(number, recognise_page(reading, page, place), page.size)
        elif kind in _SENT_AS_THEY_ARE and len(data) <= _LARGEST_SENT:
            reading.add_scan(place, partial(_data_url, data, kind.replace("MPO", "JPEG")))
        else:
            reading.add_scan(place, partial(_page_url, data, number))


def recognise_page(reading: Reading, image: Image.Image, place: str) -> list[Word]:
    try:
        words, is_legible = recognise(image)
    except NoOcrError as error:
        reading.fail(f"{place}{error}, unless the model takes images and nothing is quoted")
        return []
    if not is_legible:
        reading.pass_over(f"{place}much of its text is illegible")
    return words


def picture_text(reading: Reading, data: bytes, name: str) -> str:
    """Return the text in a picture that is part of a document."""
    try:
        image = _pixels(data)
        if min(image.size) < _SMALLEST_SIDE:
            return ""
        if reading.keeps_scans and image.width * image.height >= _SCAN_PIXELS:
            reading.add_scan(f"has the picture {name}: ", partial(_page_url, data, 1))
            return ""
        words = recognise(image).words
    except RowError as error:
        reading.pass_over(f"has the picture {name}: {error}")
        return ""
    return "".join(piece if isinstance(piece, str) else piece.text for piece in lay_out(words))


def image_url(image: Image.Image) -> str:
    image.save(file := BytesIO(), "JPEG", quality=95, subsampling=0)
    return _data_url(file.getvalue(), "JPEG")


def _page_url(data: bytes, number: int) -> str:
    image = _pixels(data, number)
    image.thumbnail((3072, 3072))
    return image_url(image)


def _data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind.lower()};base64,{base64.b64encode(data).decode()}"


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise RowError(TOO_MANY_PIXELS) from None
    except OSError:
        raise RowError(f"is not an image in any of {', '.join(_FORMATS)}") from None


def _pixels(data: bytes, page: int = 1) -> Image.Image:
    """As a viewer shows it: upright, in RGB, and on white."""
    with _open(data) as stored:
        stored.seek(page - 1)
        if stored.width * stored.height > MAX_PIXELS:
            raise RowError(TOO_MANY_PIXELS)
        try:
            image = ImageOps.exif_transpose(stored)
        except (OSError, SyntaxError) as error:
            raise RowError(f"is a damaged image: {error}") from None
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda level: level / 256)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
