"""What xgrammar would not enforce."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from socore.backend import (
    Constraint,
    Grammar,
    StructuralTag,
    Unsupported,
    nodes,
    read_grammar,
    rules,
    subschemas,
)

# A schema inside a tag that the core could not translate goes through the library's own converter, which
# ignores what it does not know. It is trusted with these keywords, each in a subschema of that type.
_TRUSTED = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "minItems", "maxItems"},
    "integer": {"minimum", "maximum"},
}
_ALONE = {"$ref", "anyOf", "const", "enum"}
_HARMLESS = {"$defs", "$schema", "$comment", "title", "description", "default", "examples"}

_LARK_TEXT = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?://|#)[^\n]*|/(?:[^/\\]|\\.)+/')
_LARK_REFUSED = re.compile(r"%json|\b(?:max_tokens|stop|temperature)\s*=|<[^<>\s]+>")


def unsupported(constraint: Constraint) -> Iterator[Unsupported]:
    yield from rules.unspellable(constraint)
    for node in nodes(constraint):
        match node:
            case StructuralTag(format):
                yield from _in_format(format)
            case Grammar(_, "lark"):
                yield from _in_lark(node)


def _in_lark(grammar: Grammar) -> Iterator[Unsupported]:
    try:
        read_grammar(grammar)
    except NotImplementedError:  # so the library would read it
        if found := _LARK_REFUSED.search(_LARK_TEXT.sub(" ", grammar.source)):
            yield Unsupported("lark", reason=f"{found[0]} is not honoured in a grammar")


def _in_format(part: Any) -> Iterator[Unsupported]:
    if isinstance(part, list):
        for child in part:
            yield from _in_format(child)
    elif isinstance(part, Mapping):
        for key, child in part.items():
            yield from _in_tag_schema(child) if key == "json_schema" else _in_format(child)


def _in_tag_schema(root: Any) -> Iterator[Unsupported]:
    for pointer, schema in subschemas(root):
        keywords = schema.keys() - _HARMLESS
        if len(keywords) == 1 and keywords <= _ALONE:
            continue
        trusted = {"type", *_TRUSTED.get(str(schema.get("type")), ())}
        if schema.get("type") == "string" and all(isinstance(value, str) for value in schema.get("enum", ())):
            trusted.add("enum")
        if not set(schema.get("required", ())) <= schema.get("properties", {}).keys():
            trusted.discard("required")
        for keyword in sorted(keywords - trusted):
            yield Unsupported(
                "structural_tag", reason=f"{pointer}/{keyword} is not enforced inside this format"
            )
