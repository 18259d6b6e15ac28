"""A value that is not the model's own."""

from typing import NamedTuple

from socore._config.settings import OnOverride
from socore._constraints.decoding.json_place import Path
from socore._errors import GenerationError
from socore._plugins.pointer import as_pointer


class Override(NamedTuple):
    document: int
    """Where its JSON document starts. A reply that is not JSON is one document, with only a root."""
    path: Path
    reason: str
    """A sentence."""
    model_text: str = ""
    """What the model wrote for the value, as far as that is known."""
    omit_from: int | None = None
    """For a value that is to be left out if the schema allows, the first byte that this may change."""
    exact_if_omitted: bool = False
    kept_if_copied: bool = False
    """It is not left out if the prompt has the value that takes its place."""
    may_be_same: bool = False
    """It is no override if the model goes on to write the same words in the form that the schema wants."""
    misleading: bool = False
    """Any other value in its place would be false to the prompt, so by default the request is refused."""


def is_refused(override: Override, mode: OnOverride, *, omitted: bool) -> bool:
    if mode == "error":
        return not (omitted and override.exact_if_omitted)
    return mode == "auto" and override.misleading and not omitted


def refusal(override: Override) -> GenerationError:
    pointer = as_pointer(override.path)
    subject = f"the value at {pointer}" if pointer else "the answer"
    wrote = f", where the model wrote {override.model_text}" if override.model_text else ""
    return GenerationError(
        f"The constraint would change {subject}{wrote}. {override.reason} "
        'To get an answer all the same, set `on_override` to "report".',
        pointer=pointer,
        code="overridden",
    )
