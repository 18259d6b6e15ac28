"""A value that is not the model's own."""

from typing import NamedTuple

from socore._constraints.decoding.json_place import Path
from socore._errors import GenerationError
from socore._plugins.pointer import as_pointer


class Override(NamedTuple):
    document: int
    """Where its JSON document starts. A reply that is not JSON is one document, with only a root."""
    path: Path
    reason: str
    """For the error message."""
    omit_from: int | None = None
    """For a value that is to be left out if the schema allows, the first byte that this may change."""
    reported: bool = True
    """False for a value that is no override once it is left out."""
    filler: bool = False
    """The model had no say in it, so its confidence is 0."""


def refusal(override: Override) -> GenerationError:
    pointer = as_pointer(override.path)
    subject = f"the value at {pointer}" if pointer else "the answer"
    return GenerationError(
        f'The constraint would change {subject}, and `on_override` is "error": {override.reason}.',
        pointer=pointer,
        code="overridden",
    )
