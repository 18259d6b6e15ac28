"""From an image's file to the RGB pixels that a viewer would show."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from socore import RequestError

from .refusal import refuse

_FORMATS = ("JPEG", "PNG", "WEBP")
_LOW_DETAIL = (512, 512)
_MOST_ELONGATED = 200
"""Processors scale the short side, so a sliver would take any amount of memory."""


def decode(data: bytes, param: str, *, max_pixels: int, low_detail: bool = False) -> Image.Image:
    too_large = f"has more than the limit of {max_pixels} pixels (--max-image-pixels)"
    try:
        with Image.open(BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > max_pixels:
                refuse(param, too_large, "limit_exceeded")
            if max(image.size) > _MOST_ELONGATED * min(image.size):
                refuse(param, f"is more than {_MOST_ELONGATED} times as long as it is wide", "limit_exceeded")
            if image.format != "MPO" and getattr(image, "is_animated", False):  # Phones add previews as MPO.
                refuse(param, "is an animation. Send the frames that you want as images", "invalid_image")
            shown = _as_rgb(ImageOps.exif_transpose(image))
    except RequestError:
        raise
    except Image.DecompressionBombError:
        refuse(param, too_large, "limit_exceeded")
    except UnidentifiedImageError:
        refuse(param, "is not a JPEG, PNG or WebP image", "invalid_image")
    except Exception as error:  # A damaged file can raise nearly anything.
        refuse(param, f"is a damaged image: {error}", "invalid_image")
    if low_detail:
        shown.thumbnail(_LOW_DETAIL)
    return shown


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
        levels = np.asarray(image)
        clear = levels == image.info.get("transparency", -1)
        image = Image.fromarray(np.where(clear, 255, levels >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
