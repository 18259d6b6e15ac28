"""The images of a System One request, which placeholders in its texts stand for."""

import base64
import re
from collections.abc import Mapping
from io import BytesIO
from typing import Any, Literal

import msgspec
from multipart import MultipartError, MultipartParser, parse_options_header

from socore import RequestError
from socore_decisions.questions import Content, Image, as_text
from socore_decisions.wire import Closed, read, refuse

MAX_ASSETS = 64


class _Asset(Closed):
    type: Literal["image"] | None = None
    format: Literal["png", "jpg", "jpeg"] | None = None
    """Changes nothing: the bytes say what they are."""
    data_base64: str | None = None
    part: str | None = None


class Assets:
    def __init__(self, assets: Mapping[str, Any], parts: Mapping[str, str]) -> None:
        """`parts` has the other parts of a multipart request, in base64."""
        self._images: dict[str, Image] = {}
        for placeholder, given in assets.items():
            param = f"assets.{placeholder[:80]}"
            asset = read(given, _Asset, param)
            data = asset.data_base64 if asset.part is None else parts.get(asset.part)
            if not (data and placeholder):
                refuse(param, "needs a name, and `data_base64` or the name of a `part` of the request")
            self._images[placeholder] = Image(f"data:image/png;base64,{data}", param)
        # Placeholders are sought in text that has been written as JSON, too.
        self._images |= {as_text([name])[2:-2]: image for name, image in self._images.items()}
        self._placeholder = re.compile(
            f"({'|'.join(map(re.escape, sorted(self._images, key=len, reverse=True))) or '(?!)'})"
        )
        self._unused = {image.param: None for image in self._images.values()}

    def content(self, value: Any) -> Content:
        pieces = [] if value is None else self._placeholder.split(as_text(value))
        for placeholder in pieces[1::2]:
            self._unused.pop(self._images[placeholder].param, None)
        return tuple(self._images[piece] if at % 2 else piece for at, piece in enumerate(pieces) if piece)

    def check_all_used(self) -> None:
        for param in self._unused:
            refuse(param, "is named neither in the state nor in a question, so the model would not see it")


def inline_parts(headers: Mapping[str, str], body: bytes) -> bytes:
    """Turn a multipart body into the JSON of its `request` part, with the other parts under `parts`."""
    kind, options = parse_options_header(headers.get("content-type", ""))
    if kind != "multipart/form-data":
        return body
    size = len(body) + 1  # The server has bounded it, and so nothing goes to disk.
    try:
        parser = MultipartParser(
            BytesIO(body),
            options.get("boundary", ""),
            part_limit=MAX_ASSETS + 1,
            spool_limit=size,
            memory_limit=size,
        )
        parts = {part.name: part.raw for part in parser}
        fields = msgspec.json.decode(parts.pop("request", b""), type=dict[str, msgspec.Raw])
    except (MultipartError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        message = f"The body must be multipart, with a JSON object in the part `request`: {error}"
        raise RequestError(message) from None
    encoded = {name: base64.b64encode(data).decode() for name, data in parts.items()}
    return msgspec.json.encode({**fields, "parts": encoded})
