"""Which keywords each dialect has, and what their values must look like."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from socore._config.suggest import nearest
from socore._constraints.analysis.schema.node import KINDS, schema_error

UNDECLARED = 9999
"""The dialect of a schema that names none: 2020-12, with the keywords of older dialects understood too."""

_DIALECT = re.compile(r"https?://json-schema\.org/(?:draft-0([0-7])|draft/(2019)-09|draft/(2020)-12)/")
TYPES = (*KINDS, "integer")


def dialect_of(schema: Any, pointer: str, outer: int = UNDECLARED) -> int:
    """Return 4, 6, 7, 2019 or 2020 if the schema declares one of them, else `outer`."""
    uri = schema.get("$schema") if isinstance(schema, dict) else None
    found = _DIALECT.match(uri) if isinstance(uri, str) else None
    if not found:
        return outer
    dialect = int(found[found.lastindex or 0])
    if dialect < 4:
        raise schema_error(f"{pointer}/$schema", f"draft {dialect} is not supported. Use draft 4 or later.")
    return 4 if dialect == 5 else dialect


def _is_number(value: Any) -> bool:
    return not isinstance(value, bool) and isinstance(value, int | float) and abs(value) < math.inf


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        return False
    return True


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and (value.isascii() or _is_json(value))


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_map(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_text, value))


class Syntax(NamedTuple):
    """What the value of a keyword must look like."""

    description: str
    fits: Callable[[Any], bool]


SCHEMA = Syntax("a schema: an object or a boolean", lambda value: isinstance(value, dict | bool))
SCHEMAS = Syntax("a list of one or more schemas", lambda value: isinstance(value, list) and bool(value))
SCHEMA_MAP = Syntax("an object whose values are schemas", _is_map)
FLAG = Syntax("true or false", lambda value: isinstance(value, bool))
_NUMBER = Syntax("a number", _is_number)
_COUNT = Syntax("a whole number, 0 or more", lambda v: _is_number(v) and v >= 0 and v == int(v))
_TEXT = Syntax("a string", _is_text)


class Keyword(NamedTuple):
    value: Syntax
    since: int = 4
    until: int = UNDECLARED


COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
KEYWORDS = {
    "type": Keyword(Syntax("a type or a list of types", lambda v: _is_text(v) or (_is_names(v) and bool(v)))),
    "enum": Keyword(Syntax("a list of JSON values", lambda v: isinstance(v, list) and _is_json(v))),
    "const": Keyword(Syntax("a JSON value", _is_json), 6),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), Keyword(_NUMBER)),
    "multipleOf": Keyword(Syntax("a number above 0", lambda value: _is_number(value) and value > 0)),
    **dict.fromkeys(COUNTS, Keyword(_COUNT)),
    **dict.fromkeys(("minContains", "maxContains"), Keyword(_COUNT, 2019)),
    **dict.fromkeys(("pattern", "format", "$ref"), Keyword(_TEXT)),
    **dict.fromkeys(("contentEncoding", "contentMediaType"), Keyword(_TEXT, 6, until=7)),
    "$recursiveRef": Keyword(_TEXT, 2019),
    "$dynamicRef": Keyword(_TEXT, 2020),
    "uniqueItems": Keyword(FLAG),
    "required": Keyword(Syntax("a list of property names, given beside `properties`", _is_names)),
    "dependentRequired": Keyword(
        Syntax("an object of lists of names", lambda v: _is_map(v) and all(map(_is_names, v.values()))), 2019
    ),
    "dependencies": Keyword(Syntax("an object of schemas or lists of names", _is_map)),
    "dependentSchemas": Keyword(SCHEMA_MAP, 2019),
    **dict.fromkeys(("properties", "patternProperties"), Keyword(SCHEMA_MAP)),
    **dict.fromkeys(("additionalProperties", "additionalItems", "items", "not"), Keyword(SCHEMA)),
    **dict.fromkeys(("contains", "propertyNames"), Keyword(SCHEMA, 6)),
    **dict.fromkeys(("if", "then", "else"), Keyword(SCHEMA, 7)),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), Keyword(SCHEMA, 2019)),
    **dict.fromkeys(("allOf", "anyOf", "oneOf"), Keyword(SCHEMAS)),
    "prefixItems": Keyword(SCHEMAS, 2020),
}
NEEDS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
"""Keywords that count only beside another, and are enforced with it."""
STRUCTURE = frozenset(
    {"$schema", "$vocabulary", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor"}
    | {"$defs", "definitions", "x-quote"}
)
"""Keywords that have an effect although they validate nothing."""
ANNOTATIONS = frozenset(
    {
        "title",
        "description",
        "$comment",
        "default",
        "examples",
        "example",
        "deprecated",
        "readOnly",
        "writeOnly",
    }
)


def check(value: Any, expected: Syntax, pointer: str) -> None:
    if not expected.fits(value):
        raise schema_error(pointer, f"expected {expected.description}, not {_brief(value)}.")


def check_types(names: list[str], pointer: str) -> None:
    for name in names:
        if name not in TYPES:
            raise schema_error(pointer, f"{_brief(name)} is not a type. {nearest(name, TYPES)}".strip())


def _brief(value: Any) -> str:
    text = json.dumps(value, default=repr, skipkeys=True)
    return text if len(text) <= 60 else text[:57] + "..."
