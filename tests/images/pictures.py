"""Images to ask about."""

import base64
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
ONE_TILE = ("--mm-processor-kwargs", '{"do_image_splitting": false}')


def sign(text):
    image = Image.new("RGB", (512, 256), "white")
    ImageDraw.Draw(image).text((30, 80), text, "black", font_size=72)
    return image


def noise(seed, size):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8))


def saved(image, kind="PNG", **options):
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def data_url(image):
    return (
        "data:image/png;base64,"
        + base64.b64encode(image if isinstance(image, bytes) else saved(image)).decode()
    )


def user(*items):
    """A message of texts and images. A dictionary is an `image_url` as it is."""

    def part(item):
        if isinstance(item, str):
            return {"type": "text", "text": item}
        return {"type": "image_url", "image_url": item if isinstance(item, dict) else {"url": data_url(item)}}

    return {"role": "user", "content": list(map(part, items))}
