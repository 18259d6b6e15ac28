"""List the keywords of a schema that are read leniently or ignored, and the likely mistakes."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from socore._constraints.analysis.schema.dialects import ANNOTATIONS, KEYWORDS, NEEDS, STRUCTURE, UNDECLARED
from socore._constraints.analysis.schema.formats import FORMATS
from socore._constraints.analysis.schema.leniency import readings
from socore._constraints.analysis.schema.node import Node
from socore._constraints.analysis.schema.own_keywords import OWN_KEYWORDS
from socore._constraints.analysis.schema.reader import read
from socore._constraints.analysis.schema.references import Target
from socore._plugins.pointer import joined, steps
from socore._regex.parser import POSIX_CLASS

_KIND_OF = {keyword: kind for kind, keywords in OWN_KEYWORDS.items() for keyword in keywords}
_NAMES = frozenset({*KEYWORDS, *ANNOTATIONS, *STRUCTURE})
_NO_OPS: tuple[tuple[str, Any], ...] = (
    *((keyword, False) for keyword in ("uniqueItems", "nullable", "exclusiveMinimum", "exclusiveMaximum")),
    ("items", []),
    ("dependencies", {}),
)
_SYNONYMS = {
    "min": "minimum",
    "max": "maximum",
    "regex": "pattern",
    "choices": "enum",
    "unique": "uniqueItems",
    "divisibleby": "multipleOf",
    "extends": "allOf",
    "url": "uri",
    "guid": "uuid",
}
"""Other libraries' words for keywords and formats, where the spelling gives no hint."""


class Remark(NamedTuple):
    keyword: str
    pointer: str
    kind: Literal["lenient", "ignored", "advice"]
    reason: str
    suggestion: str | None = None
    """The keyword or format that was probably meant."""


def remarks(raw: bool | Mapping[str, Any]) -> list[Remark]:
    """Cover the subschemas that the root can reach. Raise ConstraintError for a malformed schema."""
    sources = read(raw).sources
    holders = {
        node.pointer[:at] for node in sources for at, mark in enumerate(f"{node.pointer}/") if mark == "/"
    }
    found = (remark for node, target in sources.items() for remark in _about(node, target))
    # A reference may lead into an unknown keyword, such as OpenAPI's `components`.
    return list(dict.fromkeys(one for one in found if one.kind != "ignored" or one.pointer not in holders))


def _about(node: Node, target: Target) -> Iterator[Remark]:
    if target.schema == []:
        yield Remark(steps(node.pointer)[-1], node.pointer, "lenient", "read as an empty schema")
        return
    schema, dialect = target.schema, target.resource.dialect
    lenient = {
        each.keyword: each.reason for each in readings(schema) if each.reason and dialect == UNDECLARED
    }
    used = {node.place(keyword)[0] for keyword in node.keywords}
    used |= {
        f"exclusive{name.title()}" for name in used & {"minimum", "maximum"} if dialect in (4, UNDECLARED)
    }
    kinds = ["number" if name == "integer" else name for name in node.keywords.get("type", OWN_KEYWORDS)]
    is_property = steps(node.pointer)[-2:-1] == ["properties"]
    for keyword, value in schema.items():
        place = (keyword, joined(node.pointer, keyword))
        if keyword == "required" and value is True and keyword in lenient and not is_property:
            yield Remark(*place, "ignored", "as a flag, it counts only directly under `properties`")
        elif keyword in lenient:
            yield Remark(*place, "lenient", lenient[keyword])
        elif keyword not in used:
            if keyword not in ANNOTATIONS | STRUCTURE and (keyword, value) not in _NO_OPS:
                yield Remark(*place, "ignored", *_why_unused(keyword, schema, dialect))
        elif keyword in _KIND_OF and _KIND_OF[keyword] not in kinds:
            yield Remark(
                *place, "ignored", f"it applies only to {_KIND_OF[keyword]}s, which `type` rules out"
            )
        elif keyword in ("pattern", "patternProperties") and _has_posix_class(value):
            yield Remark(*place, "lenient", "a POSIX class stands for its ASCII characters")
        elif keyword == "anyOf" and _is_decimal(node.under("anyOf")):
            reason = "any string is valid here. If this is Pydantic's Decimal, give the string a pattern"
            yield Remark(*place, "advice", reason)


def _why_unused(keyword: str, schema: Mapping[str, Any], dialect: int) -> tuple[str, str | None]:
    known, value = KEYWORDS.get(keyword), schema[keyword]
    if keyword == "nullable":
        return 'it counts only as `true` and with no `$schema`. List "null" under `type`', None
    if known is None:
        return "it is not a keyword", _likely(keyword, _NAMES)
    if not known.since <= dialect <= known.until:
        return "this dialect of JSON Schema does not enforce it", None
    if dialect <= 7 and "$ref" in schema:
        return "up to draft 7, nothing counts beside `$ref`", None
    if keyword == "format":
        return f"{value[:60]!r} is not a format that is enforced", _likely(value, frozenset(FORMATS))
    if keyword in NEEDS:
        return f"it needs `{NEEDS[keyword]}` beside it", None
    if keyword == "additionalItems":
        return "it needs a list of `items` beside it", None
    return "it has no effect with this value", None


@lru_cache(maxsize=1024)
def _likely(word: str, names: frozenset[str]) -> str | None:
    by_letters = {_letters(name): name for name in names}
    by_letters |= {other: name for other, name in _SYNONYMS.items() if name in names}
    close = get_close_matches(_letters(word[:100]), by_letters, n=1, cutoff=0.8)
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _has_posix_class(patterns: str | Iterable[str]) -> bool:
    return any(map(POSIX_CLASS.search, [patterns] if isinstance(patterns, str) else patterns))


def _is_decimal(options: list[Node]) -> bool:
    """Pydantic writes `Decimal` and `float | str` alike, so this is only a guess."""
    first, second = ({}, {}) if len(options) < 2 else (options[0].keywords, options[1].keywords)
    return first.get("type") == ["number"] and second == {"type": ["string"]}
