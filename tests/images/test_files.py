"""Files as phones and scanners save them."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from socore import RequestError
from socore._api.images import read_data_url
from socore_cpu.toolkit.images.decoding import decode
from tests.images.pictures import data_url, saved, sign

CLEAN = sign("TOTAL 42")
GREY = CLEAN.convert("L")


def turned(kind, orientation, method):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(CLEAN.transpose(method), kind, exif=exif, quality=100)


def ink_on_nothing():
    image = Image.new("RGBA", CLEAN.size)
    image.putalpha(ImageOps.invert(GREY))
    return image


def palette_with_clear_black():
    image = Image.frombytes("P", GREY.size, GREY.tobytes())
    image.putpalette([level for level in [*range(255), 0] for _ in range(3)])
    return saved(image, transparency=255)


VARIANTS = {
    "JPEG": lambda: saved(CLEAN, "JPEG", quality=100),
    "progressive": lambda: saved(CLEAN, "JPEG", quality=100, progressive=True),
    "with a preview": lambda: saved(CLEAN, "MPO", quality=100, save_all=True, append_images=[sign("x")]),
    "CMYK": lambda: saved(CLEAN.convert("CMYK"), "JPEG", quality=100),
    "WebP": lambda: saved(CLEAN, "WEBP", lossless=True),
    "grey": lambda: saved(GREY),
    "16 bits": lambda: saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)),
    "alpha": lambda: saved(ink_on_nothing()),
    "grey and alpha": lambda: saved(ink_on_nothing().convert("LA")),
    "WebP with alpha": lambda: saved(ink_on_nothing(), "WEBP", lossless=True),
    "palette": palette_with_clear_black,
    "held upright": lambda: turned("JPEG", 6, Image.Transpose.ROTATE_90),
    "upside down": lambda: turned("PNG", 3, Image.Transpose.ROTATE_180),
    "mirrored": lambda: turned("WEBP", 2, Image.Transpose.FLIP_LEFT_RIGHT),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_each_gives_the_pixels_of_a_clean_file(name):
    image = decode(VARIANTS[name](), "url", max_pixels=10**6)
    assert np.abs(np.asarray(image, int) - np.asarray(CLEAN)).max() <= 4


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "not a JPEG, PNG or WebP"),
        (saved(CLEAN, "TIFF"), "not a JPEG, PNG or WebP"),
        (saved(CLEAN, "JPEG")[:3000], "damaged"),
        (saved(CLEAN)[:-300], "damaged"),
        (saved(Image.new("1", (2000, 1000)))[:100], "limit of 1000000 pixels"),
        (saved(Image.new("1", (1, 999))), "times as long"),
        (saved(CLEAN, save_all=True, append_images=[sign("x")]), "animation"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_cause(data, words):
    with pytest.raises(RequestError, match=f"`url`.*{words}"):
        decode(data, "url", max_pixels=10**6)


def test_low_detail_fits_the_image_within_512_pixels():
    assert decode(saved(CLEAN.resize((2048, 1024))), "url", max_pixels=10**7, low_detail=True).size == (
        512,
        256,
    )


def test_base64_may_be_wrapped_or_escaped_but_not_damaged():
    url = data_url(CLEAN)
    assert read_data_url(f"{url[:90]}\r\n{url[90:]}\n".replace("+", "%2B"), "url") == saved(CLEAN)
    with pytest.raises(RequestError, match="not valid base64"):
        read_data_url(f"{url[:90]}****{url[90:]}", "url")
