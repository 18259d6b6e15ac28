"""What the model is told."""

import json

from socore_extract.readers.pages import CELL_GAP
from socore_extract.schema import Json, Schema

_INSTRUCTIONS = "Copy the details of the user's text word for word, and leave out what it does not mention."
_IMAGE_INSTRUCTIONS = "Copy the details in the image word for word, and leave out what it does not show."


def make_messages(schema: Schema, instructions: str | None, text: str) -> list[Json]:
    """The text is the user's whole message, so offsets into the message are offsets into the text."""
    shown = json.dumps(schema.root, ensure_ascii=False)
    system = f"{instructions or _INSTRUCTIONS} Reply with JSON that follows this schema:\n{shown}"
    return [{"role": "system", "content": system}, {"role": "user", "content": text}]


def make_image_messages(schema: Schema, instructions: str | None, url: str) -> list[Json]:
    """Models for images are taught with the image first, and often with no system message."""
    system, _ = make_messages(schema, instructions or _IMAGE_INSTRUCTIONS, "")
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": system["content"]}]
    return [{"role": "user", "content": parts}]


def make_question(text: str, key: str, subschema: Json) -> list[Json]:
    """A small model that fills in any field it is given can still tell whether a text has that field."""
    described = f" ({subschema['description']})" if "description" in subschema else ""
    question = f'Does the text above state "{key}"{described}? Answer Yes or No.'
    return [{"role": "user", "content": f"{text.replace(CELL_GAP, ' ')}\n\n{question}"}]
