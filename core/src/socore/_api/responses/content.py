"""The parts of a Responses message or of a tool's output, as chat's content."""

from contextlib import suppress
from typing import Literal

from attrs import frozen

from socore._api.images import is_data_url, read_data_url
from socore._api.wire import Json, refuse
from socore._errors import RequestError


@frozen(kw_only=True)
class Part:
    type: Literal[
        "input_text", "output_text", "text", "reasoning_text", "refusal", "input_image", "input_file"
    ]
    image_url: str = ""
    detail: str = "auto"
    text: str = ""
    refusal: str = ""
    file_data: str = ""


def read_content(
    content: str | list[Part], param: str, omitted: list[Json] | None = None
) -> str | list[Json]:
    """Given `omitted`, a part that cannot be read is added to it, and the model is told so in its place."""
    if isinstance(content, str):
        return content
    parts = []
    for index, part in enumerate(content):
        try:
            parts.append(_part(part, f"{param}[{index}]"))
        except RequestError as error:
            if omitted is None:
                raise
            parts.append(omit(f"{param}[{index}]", "file", error.message, omitted))
    return "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts


def omit(param: str, kind: str, reason: str, omitted: list[Json]) -> Json:
    """Record a part of a tool's output as left out, and return the text that stands in for it."""
    omitted.append({"param": param, "type": f"input_{kind}", "reason": reason})
    return {"type": "text", "text": f"[The {kind} is left out: it cannot be shown to you.]"}


def _part(part: Part, param: str) -> Json:
    if part.type not in ("input_image", "input_file"):
        return {"type": "text", "text": part.text or part.refusal}
    key, url = ("image_url", part.image_url) if part.type == "input_image" else ("file_data", part.file_data)
    if not url:
        refuse(f"{param}.{key}", "is required: this server stores and fetches no files")
    if part.type == "input_image" or url.startswith("data:image/"):
        return {"type": "image_url", "image_url": {"url": url, "detail": part.detail}}
    with suppress(UnicodeDecodeError):
        data = read_data_url(url if is_data_url(url) else f"data:;base64,{url}", f"{param}.{key}")
        if not data.startswith(b"%PDF-") and b"\0" not in data:
            return {"type": "text", "text": data.decode("utf-8-sig")}
    problem = "is neither UTF-8 text nor an image. Send its text, or read it with `core extract`"
    return refuse(f"{param}.{key}", problem, "unsupported_file")
