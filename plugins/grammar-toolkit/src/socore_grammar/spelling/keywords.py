"""Which keywords can be spelt out, and beside which others."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from socore.backend import Constraint, JsonSchema, Unsupported, nodes, subschemas

from .numbers import BOUNDS, WHOLE_DIGITS
from .strings import is_anchored, listed_by

_ALWAYS = {"$defs", "type", "properties", "required", "additionalProperties"}
_ALWAYS |= {"items", "prefixItems", "minItems", "maxItems"}


def unspellable(constraint: Constraint) -> Iterator[Unsupported]:
    """Yield each schema keyword in the tree that `spell` would not enforce."""
    for node in nodes(constraint):
        if isinstance(node, JsonSchema):
            for pointer, schema in subschemas(node.schema):
                for keyword in schema:
                    if reason := _objection(keyword, schema):
                        yield Unsupported(keyword, f"{pointer}/{keyword}", reason)


def _objection(keyword: str, schema: Mapping[str, Any]) -> str | None:
    value = schema[keyword]
    match keyword:
        case "$ref" | "anyOf":
            return "it has other keywords beside it" if schema.keys() - {keyword, "$defs"} else None
        case "enum":
            return "it has other keywords beside it" if schema.keys() - {"enum", "type", "$defs"} else None
        case "pattern":
            return None if is_anchored(value) else "it is not in portable form"
        case "minLength" | "maxLength":
            return "it stands beside a pattern" if "pattern" in schema else None
        case "minProperties" | "maxProperties":
            has_optional = schema.get("properties", {}).keys() - set(schema.get("required", ()))
            return "some of the properties are optional" if has_optional else None
        case "patternProperties":
            if not all(map(is_anchored, value)):
                return "it is not in portable form"
            if schema.get("additionalProperties") is not False and listed_by(value) is None:
                return "the object takes other keys too"
            names = [*schema.get("properties", ()), *schema.get("required", ())]
            overlap = any(re.fullmatch(pattern, name) for pattern in value for name in names)
            return "a listed key matches one of the patterns" if overlap else None
        case _ if keyword in BOUNDS:
            inward = value if keyword.endswith("inimum") else -value
            return f"it needs over {WHOLE_DIGITS} digits" if inward >= 10 ** (WHOLE_DIGITS - 1) else None
    return None if keyword in _ALWAYS else "a grammar does not express this keyword"
