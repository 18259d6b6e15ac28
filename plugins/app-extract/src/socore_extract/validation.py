"""Running the validators of the user's Pydantic model on a document's whole record."""

import json
from typing import Any

from attrs import evolve

from socore_extract.doubts import Doubt
from socore_extract.extractor import Extraction
from socore_extract.schema import Schema


def validated(extraction: Extraction, schema: Schema | None) -> Extraction:
    """Add an error for each complaint, and mark the value that it is about. The record keeps its values."""
    if not (schema and schema.model and extraction.value):
        return extraction
    errors = []
    for location, message in _complaints(schema.model, extraction.value.plain()):
        value = extraction.value
        for step in location:  # A step that is no member names the branch of a union.
            value = dict(value.members()).get(step, value)
        value.doubts.append(Doubt("invalid", f"invalid: {message}"))
        errors.append(f"fails validation{' at ' * bool(location)}{'.'.join(map(str, location))}: {message}")
    return evolve(extraction, errors=[*extraction.errors, *errors])


def _complaints(model: Any, record: Any) -> list[tuple[tuple[str | int, ...], str]]:
    from pydantic import ValidationError  # It is there if the user's model is.

    try:
        model.model_validate_json(json.dumps(record))
    except ValidationError as error:
        return [(each["loc"], each["msg"].removeprefix("Value error, ")) for each in error.errors()]
    except Exception as error:  # The user's own code may raise anything.
        return [((), f"a validator raised {type(error).__name__}: {error}")]
    return []
