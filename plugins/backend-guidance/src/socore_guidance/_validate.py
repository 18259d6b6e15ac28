"""What llguidance would not enforce: by a list where that is known, and by asking it where it is not."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import attrs
from llguidance import LLMatcher

from socore.backend import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    Grammar,
    JsonSchema,
    Literal,
    Repeat,
    StructuralTag,
    Unsupported,
    nodes,
    read_grammar,
    subschemas,
)
from socore_guidance._matcher import brief, parser_limits
from socore_guidance._tree import translate

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_COUNTS = ("minProperties", "maxProperties")
_ENFORCED = frozenset(
    {"$defs", "$ref", "type", "const", "enum", "allOf", "anyOf", "multipleOf", *_BOUNDS}
    | {"pattern", "minLength", "maxLength", "items", "prefixItems", "minItems", "maxItems"}
    | {"properties", "patternProperties", "additionalProperties", "required", *_COUNTS}
)
_EXACT = 2**53
"""The library holds numbers as doubles, in which every integer below this is exact."""

_MAX_DIVISOR = 100_000
_COUNTED_GROUP = re.compile(r"\)\{\d*,?([5-9]|\d\d+),?\}")

# Words in an error, and the keywords that may be behind it when it arises only as subschemas are merged.
_SUSPECTS = {
    "min/maxProperties": _COUNTS,
    "patternProperties": ("patternProperties",),
    "regex is empty": ("allOf",),
}

_RUNS_ON: dict[type, str] = {
    FreeText: "free text must end at a marker before JSON or a grammar",
    JsonSchema: "two JSON values or grammars need text between them",
}

_LARK_TEXT = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?://|#)[^\n]*|/(?:[^/\\]|\\.)+/')
_LARK_REFUSED = {
    re.compile(
        r"\b(max_tokens|stop|temperature)\s*="
    ): "rule attributes that steer sampling are not honoured",
    re.compile(r"(<[^<>\s]+>)"): "a grammar cannot name special tokens",
}


def unsupported(constraint: Constraint, options: Mapping[str, Any]) -> list[Unsupported]:
    found: list[Unsupported] = []
    for node in nodes(constraint):
        match node:
            case JsonSchema(whitespace_pattern=str(blank)) if not re.fullmatch(blank, ""):
                found.append(
                    Unsupported("whitespace_pattern", reason="llguidance cannot insist on whitespace")
                )
            case JsonSchema():
                # The library stops at a keyword it lacks, so it is asked only once those are gone.
                found += list(_by_list(node.schema)) or _Inquiry(node, options).run()
            case Grammar():
                found += _in_grammar(node)
            case StructuralTag(format):
                found.append(Unsupported("structural_tag", reason=f"no {format.get('type')!r} format"))
    _last_leaves(constraint, set(), found)
    return list(dict.fromkeys(found))


def _in_grammar(grammar: Grammar) -> Iterator[Unsupported]:
    try:
        read_grammar(grammar)
    except NotImplementedError as error:
        if grammar.syntax == "lark":
            yield from _in_lark(grammar.source)
        else:
            yield Unsupported("gbnf", reason=str(error))


def _in_lark(source: str) -> Iterator[Unsupported]:
    if "x-guidance" in source:
        yield Unsupported("lark", reason="x-guidance: a grammar cannot set the library's options")
    syntax = _LARK_TEXT.sub(" ", source)
    for pattern, reason in _LARK_REFUSED.items():
        if match := pattern.search(syntax):
            yield Unsupported("lark", reason=f"{match[1]}: {reason}")


def _last_leaves(node: Constraint, before: set[type], found: list[Unsupported]) -> set[type]:
    """Return the kinds of leaf that `node` may end with, and report those that run into the next one."""
    match node:
        case JsonSchema() | Grammar():
            found += (Unsupported("compose", reason=_RUNS_ON[kind]) for kind in before)
            return {JsonSchema}
        case FreeText(markers):
            return set() if {"{", "["} & set(markers) else {FreeText}
        case Literal(""):
            return before
        case Concat(parts):
            for part in parts:
                before = _last_leaves(part, before, found)
            return before
        case Choice(options):
            return set().union(*(_last_leaves(option, before, found) for option in options))
        case Repeat(part, least, most):
            after = _last_leaves(part, before, found)
            if most != 1 and after - before:
                _last_leaves(part, after, found)
            return after if least else after | before
    return set()


def _by_list(schema: Mapping[str, Any]) -> Iterator[Unsupported]:
    for pointer, subschema in subschemas(schema):
        for keyword in subschema:
            if reason := _objection(keyword, subschema):
                yield Unsupported(keyword, f"{pointer}/{keyword}", reason)


def _objection(keyword: str, schema: Mapping[str, Any]) -> str | None:
    value = schema[keyword]
    if keyword not in _ENFORCED:
        return "llguidance does not have this keyword"
    if keyword in ("const", "enum", *_BOUNDS) and _inexact(value):
        is_int64 = keyword == "maximum" and value == 2**63 - 1 and schema.get("type") == "integer"
        return None if is_int64 else "llguidance rounds numbers this large"
    if (
        keyword == "multipleOf"
        and int(f"{Decimal(str(value)).normalize():f}".replace(".", "")) > _MAX_DIVISOR
    ):
        return "llguidance takes a state for each remainder"
    if keyword in ("minLength", "maxLength") and _COUNTED_GROUP.search(schema.get("pattern", "")):
        return "beside a pattern that counts a group, llguidance runs out of fuel"
    if keyword.startswith("exclusive") and value == int(value):
        others = [schema[bound] for bound in _BOUNDS if bound in schema and bound != keyword]
        if any(0 < abs(other - value) < 1 for other in others):
            return "llguidance admits the bound itself when the other bound is less than 1 away"
    return None


def _inexact(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_inexact, value.values()))
    if isinstance(value, list):
        return any(map(_inexact, value))
    return isinstance(value, int | float) and abs(value) >= _EXACT


class _Inquiry:
    """Asks the library about a schema. Its errors name no place, so each suspect is then tried alone."""

    def __init__(self, leaf: JsonSchema, options: Mapping[str, Any]) -> None:
        self._leaf = leaf
        self._options = options

    def run(self) -> list[Unsupported]:
        error = self._error(self._leaf.schema)
        if not error:
            return []
        return (
            list(self._alone()) or list(self._by_message(error)) or [Unsupported("json_schema", reason=error)]
        )

    def _error(self, schema: Mapping[str, Any]) -> str:
        grammar = translate(attrs.evolve(self._leaf, schema=schema), self._options)
        error = LLMatcher.validate_grammar(grammar, limits=parser_limits(self._options))
        # A part that nothing satisfies is enforced by leaving it out; for the whole, `compile` says so.
        return "" if "Unsatisfiable" in error else brief(error)

    def _alone(self) -> Iterator[Unsupported]:
        for pointer, schema in subschemas(self._leaf.schema):
            for suspects, probe in _probes(schema):
                present = [keyword for keyword in suspects if keyword in schema]
                if present and (error := self._error(probe | {k: _hollow(k, schema[k]) for k in present})):
                    yield from (Unsupported(keyword, f"{pointer}/{keyword}", error) for keyword in present)

    def _by_message(self, error: str) -> Iterator[Unsupported]:
        keywords = next((keywords for words, keywords in _SUSPECTS.items() if words in error), ())
        for pointer, schema in subschemas(self._leaf.schema):
            yield from (Unsupported(k, f"{pointer}/{k}", error) for k in keywords if k in schema)


def _probes(schema: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    """Yield keywords that the library takes only in some cases, with the siblings that decide."""

    def siblings(*keywords: str) -> dict[str, Any]:
        return {keyword: _hollow(keyword, schema[keyword]) for keyword in keywords if keyword in schema}

    yield ("pattern",), siblings("type", "minLength", "maxLength")
    yield ("multipleOf",), siblings("type")
    yield _BOUNDS, siblings("type")
    yield ("patternProperties",), siblings("type")
    yield _COUNTS, siblings("type", "properties", "required", "additionalProperties", "patternProperties")


def _hollow(keyword: str, value: Any) -> Any:
    """Replace the subschemas under an object keyword with booleans."""
    if keyword in ("properties", "patternProperties"):
        return {name: subschema is not False for name, subschema in value.items()}
    return value is not False if keyword == "additionalProperties" else value
