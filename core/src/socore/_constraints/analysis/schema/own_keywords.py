"""The shapes that a node's own keywords describe, leaving aside those that apply other schemas to it."""

import math
from collections.abc import Hashable
from fractions import Fraction
from typing import Any

from socore._constraints.analysis import regex
from socore._constraints.analysis.schema.formats import BASE64, FORMATS, tree
from socore._constraints.analysis.schema.node import KINDS, Node, identity, kind_of
from socore._constraints.analysis.schema.shapes import (
    EVERY,
    Arrays,
    Bound,
    Contains,
    KeyRule,
    Numbers,
    Objects,
    Shape,
    Strings,
    common_multiple,
    decimal,
)
from socore._regex.tree import Expr

OWN_KEYWORDS = {
    "object": {"properties", "patternProperties", "additionalProperties", "propertyNames", "required"}
    | {"minProperties", "maxProperties"},
    "array": {"prefixItems", "items", "contains", "uniqueItems", "minItems", "maxItems"},
    "string": {"pattern", "format", "contentEncoding", "contentMediaType", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_COUNTED = {"object": "Properties", "array": "Items", "string": "Length"}


def own_shapes(node: Node) -> dict[str, Shape]:
    """Return a shape for each kind of value that the node may admit."""
    keywords = node.keywords
    kinds = ["number" if name == "integer" else name for name in keywords.get("type", KINDS)]
    values = _values(keywords)
    found = {}
    for kind in kinds if values is None else [kind for kind in values if kind in kinds]:
        if (
            values is None
            and "type" not in keywords
            and keywords.keys().isdisjoint(OWN_KEYWORDS.get(kind, ()))
        ):
            found[kind] = EVERY[kind]
            continue
        shape = _shape(node, kind, values=values and values[kind], sources=frozenset((node,)))
        if not shape.is_contradictory():
            found[kind] = shape
    return found


def _values(keywords: dict[str, Any]) -> dict[str, dict[Hashable, Any]] | None:
    listed = keywords.get("enum")
    if "const" in keywords:
        allowed = listed is None or identity(keywords["const"]) in map(identity, listed)
        listed = [keywords["const"]] if allowed else []
    if listed is None:
        return None
    by_kind: dict[str, dict[Hashable, Any]] = {}
    for value in listed:
        by_kind.setdefault(kind_of(value), {}).setdefault(identity(value), value)
    return by_kind


def _shape(node: Node, kind: str, **common: Any) -> Shape:
    if noun := _COUNTED.get(kind):
        common["least"], common["most"] = _counts(node, noun, least=0)
    match kind:
        case "object":
            return _objects(node, common)
        case "array":
            return _arrays(node, common)
        case "string":
            return _strings(node, common)
        case "number":
            return _numbers(node.keywords, common)
    return Shape(kind=kind, **common)


def _counts(node: Node, noun: str, *, least: int) -> tuple[int, float]:
    most = node.keywords.get("max" + noun)
    return int(node.keywords.get("min" + noun, least)), math.inf if most is None else int(most)


def _objects(node: Node, common: dict[str, Any]) -> Objects:
    keywords = node.keywords
    properties = keywords.get("properties", {})
    patterns, other = keywords.get("patternProperties", {}), keywords.get("additionalProperties")
    return Objects(
        properties={key: (child,) for key, child in properties.items()},
        required=tuple(dict.fromkeys(keywords.get("required", ()))),
        rules=(KeyRule(frozenset(properties), patterns, other),) if patterns or other else (),
        names=tuple(node.under("propertyNames")),
        **common,
    )


def _arrays(node: Node, common: dict[str, Any]) -> Arrays:
    return Arrays(
        prefix=tuple((child,) for child in node.under("prefixItems")),
        items=tuple(node.under("items")),
        unique="uniqueItems" in node.keywords,
        contains=tuple(
            Contains(child, *_counts(node, "Contains", least=1), node.origin("contains", "array"))
            for child in node.under("contains")
        ),
        **common,
    )


def _strings(node: Node, common: dict[str, Any]) -> Strings:
    patterns: tuple[Expr, ...] = ()
    loose = []
    if "pattern" in node.keywords:
        language = regex.language(node.keywords["pattern"], search=True)
        patterns = language.factors or (language.expr,)
        if not (language.exact or language.factors):
            loose.append(node.origin("pattern", "string"))
    if "contentEncoding" in node.keywords:
        patterns += (tree(BASE64),)
    if "contentMediaType" in node.keywords:
        loose.append(node.origin("contentMediaType", "string"))
    name = node.keywords.get("format")
    if name and not FORMATS[name].written:
        loose.append(node.origin("format", "string"))
    return Strings(patterns=patterns, formats=(name,) if name else (), loose=frozenset(loose), **common)


def _numbers(keywords: dict[str, Any], common: dict[str, Any]) -> Numbers:
    def tightest(inclusive: str, exclusive: str, sign: int) -> Bound:
        given = [
            (sign * keywords[key], key == exclusive) for key in (inclusive, exclusive) if key in keywords
        ]
        value, is_exclusive = max(given, default=(-math.inf, False))
        return Bound(sign * value, is_exclusive)

    whole = "number" not in keywords.get("type", KINDS)
    step = decimal(keywords["multipleOf"]) if "multipleOf" in keywords else None
    return Numbers(
        low=tightest("minimum", "exclusiveMinimum", 1),
        high=tightest("maximum", "exclusiveMaximum", -1),
        step=common_multiple(step, Fraction(1) if whole else None),
        **common,
    )
