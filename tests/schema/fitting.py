"""Fit a schema to a backend that lacks some keywords, and judge values by the result, with no grammar."""

import jsonschema
from attrs import frozen

from socore._constraints.analysis import schema as schemas
from socore._constraints.analysis.schema.lowering import lower
from socore._plugins.matcher import Unsupported
from socore._plugins.subschemas import subschemas

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


@frozen
class Fitted:
    schema: dict
    notes: tuple
    check_tree: object

    @property
    def checked(self):
        return tuple(note for note in self.notes if note.tier == "checked")

    @property
    def refused(self):
        return tuple(note for note in self.notes if note.tier == "refused")

    @property
    def exact(self):
        """Whether the grammar alone keeps every invalid value out."""
        return not (self.checked or self.refused)


def fitted(raw, unsupported, *, closed):
    result = lower(raw, unsupported, close_objects=closed)
    return Fitted(result.written.schema, result.notes, result.check_tree)


def lowered(raw, *, closed=False, lacking=()):
    def unsupported(schema):
        found = ((pointer, key) for pointer, each in subschemas(schema) for key in each if key in lacking)
        return [Unsupported(key, f"{pointer}/{key}", "it lacks this") for pointer, key in found]

    return fitted(raw, unsupported, closed=closed)


def admits(result, value):
    return jsonschema.Draft202012Validator(result.schema).is_valid(value)


def checked(result):
    return [(note.keyword, note.pointer) for note in result.checked]


def failed_checks(raw, check_tree, value):
    """Yield the checks that fail as the parts of a value close, innermost first."""
    if check_tree is None:
        return
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, part in parts:
        yield from failed_checks(raw, check_tree.child(step), part)
    for check in check_tree.checks:
        applies = check.kind == KINDS.get(type(value), "number")
        if applies and not schemas.validator(raw, check.subschema).is_valid(value):
            yield check
