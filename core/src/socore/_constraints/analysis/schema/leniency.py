"""What other tools write in place of JSON Schema. It is understood in a schema that names no dialect."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from socore._constraints.analysis.schema.dialects import COUNTS, KEYWORDS, SCHEMA_MAP, TYPES

_MAPS = {"dependencies", "dependentRequired"} | {k for k, v in KEYWORDS.items() if v.value is SCHEMA_MAP}
_ABSENT: Any = object()


class Reading(NamedTuple):
    """The standard value that one keyword is taken to have."""

    keyword: str
    value: Any
    reason: str
    """Empty if the change is reported at another place."""


def standardised(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return one subschema with standard values. `nullable` stays, for the reader to apply."""
    changed = {**schema, **{each.keyword: each.value for each in readings(schema)}}
    return {keyword: value for keyword, value in changed.items() if value is not _ABSENT}


def readings(schema: Mapping[str, Any]) -> Iterator[Reading]:
    """Yield each keyword of one subschema that is not read as the specification says."""
    for keyword, value in schema.items():
        if reading := _reading(keyword, value):
            yield Reading(keyword, *reading)
    properties, listed = schema.get("properties"), _required(schema)
    if isinstance(properties, dict) and isinstance(listed, list):
        flagged = [
            key for key, one in properties.items() if isinstance(one, dict) and one.get("required") is True
        ]
        if flagged:
            yield Reading("required", [*listed, *(key for key in flagged if key not in listed)], "")


def _required(schema: Mapping[str, Any]) -> Any:
    return [] if "required" not in schema or _reading("required", schema["required"]) else schema["required"]


def standard_type(name: Any) -> Any:
    return name.lower() if isinstance(name, str) and name.lower() in TYPES else name


def _reading(keyword: str, value: Any) -> tuple[Any, str] | None:
    match keyword, value:
        case "nullable", True:
            return True, "null is allowed too, as in OpenAPI"
        case "required", bool():
            return _ABSENT, f"the property is {'required' if value else 'optional'}, as in draft 3"
        case "required", dict() if not value:
            return _ABSENT, "read as an empty list"
        case "type", _:
            # A null is left to be refused: YAML makes one of `type: null`, which does not mean "any type".
            names = [*map(standard_type, value)] if isinstance(value, list) else standard_type(value)
            return (names, "read in lower case") if names != value else None
        case _, None if keyword in KEYWORDS and keyword != "const":
            return _ABSENT, "null is read as absent"
        case _, [] if keyword in _MAPS:
            return {}, "read as an empty object"
        case _, str() if keyword in COUNTS and value.isdecimal() and len(value) < 20:
            return int(value), "read as a number"
    return None
