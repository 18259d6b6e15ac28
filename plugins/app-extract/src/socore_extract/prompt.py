"""What the model is told."""

import json

from socore_extract.schema import Json, Schema

_INSTRUCTIONS = "Copy the details of the user's text word for word, and leave out what it does not mention."


def make_messages(schema: Schema, instructions: str | None, text: str) -> list[Json]:
    """The text is the user's whole message, so offsets into the message are offsets into the text."""
    shown = json.dumps(schema.root, ensure_ascii=False)
    system = f"{instructions or _INSTRUCTIONS} Reply with JSON that follows this schema:\n{shown}"
    return [{"role": "system", "content": system}, {"role": "user", "content": text}]
