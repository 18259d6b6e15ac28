"""Validators, for the checks on the text and for sifting the values of an `enum`."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import quote

import idna
import jsonschema_rs
from jsonschema_rs import Validator

from socore._constraints.analysis import regex
from socore._constraints.analysis.schema.dialects import dialect_of
from socore._constraints.analysis.schema.formats import FORMATS
from socore._constraints.analysis.schema.node import IN_PLACE, INSIDE, Node, Term, is_false, schema_error
from socore._constraints.analysis.schema.reader import read
from socore._constraints.analysis.schema.rewriting import path_in, rewritten
from socore._plugins.pointer import as_pointer, steps

_ORIGINAL = "https://schema.invalid/root"
_DIALECT_7 = "http://json-schema.org/draft-07/schema#"
_CONTENT = ("contentEncoding", "contentMediaType")
"""draft-07 asserts these, and 2020-12 only annotates them."""
_LIBRARY_DIALECTS = {
    4: jsonschema_rs.Draft4,
    6: jsonschema_rs.Draft6,
    7: jsonschema_rs.Draft7,
    2019: jsonschema_rs.Draft201909,
}


def validator(raw: bool | Mapping[str, Any], pointer: str = "") -> Validator:
    """Return a validator for the caller's schema, or for its subschema at `pointer`.

    It is built from the original, with only the patterns rewritten, so that it shares no other mistake with
    the grammar. A schema that jsonschema-rs refuses or misreads, such as one that mixes dialects or is
    read leniently, is transcribed from the reader's nodes first.
    """
    schema = raw if isinstance(raw, bool) else dict(raw)
    dialect = _LIBRARY_DIALECTS.get(dialect_of(schema, ""), jsonschema_rs.Draft202012)
    try:
        schema = rewritten(schema)
        whole = _build(schema, dialect)
        if not pointer:
            return whole
        registry = jsonschema_rs.Registry([(_ORIGINAL, schema)], draft=dialect, retriever=_never_fetch)
        place = as_pointer(path_in(schema, steps(pointer)))
        return _build({"$ref": f"{_ORIGINAL}#{quote(place)}"}, dialect, registry)
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError):
        return validator_of(({node.pointer: node for node in reversed(read(raw).nodes)}[pointer],))


def validator_of(term: Term, *, scalars_only: bool = False) -> Validator:
    try:
        return _build(_Transcript(scalars_only).document(term), jsonschema_rs.Draft202012)
    except ValueError as error:
        cause = str(error).splitlines()[0]
        raise schema_error(
            term[0].pointer, f"replies could not be checked against it: {cause:.200}"
        ) from None


def plain_validator(keywords: Mapping[str, Any]) -> Validator:
    """Return a validator for keywords of the normal form, whose patterns need no rewriting."""
    return _build(dict(keywords), jsonschema_rs.Draft202012)


def _build(schema: Any, dialect: int, registry: jsonschema_rs.Registry | None = None) -> Validator:
    return jsonschema_rs.validator_for(
        schema,
        formats=_own_formats(dialect),
        validate_formats=True,
        pattern_options=regex.ENGINE_LIMITS,
        registry=registry,
        offline=True,
    )


def _never_fetch(uri: str) -> Any:
    raise ValueError(f"{uri} is outside the schema")


@cache
def _own_formats(dialect: int) -> dict[str, Callable[..., bool]]:
    """Correct the library's formats, and add those that came after a dialect: zod has `uuid` in draft-07."""
    library = {
        name: jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid
        for name in FORMATS
    }
    return {name: library[name] for name in FORMATS.keys() - jsonschema_rs.known_formats(dialect)} | {
        "idn-hostname": lambda text: library["idn-hostname"](text) and _is_idna(text),
        "idn-email": lambda text: library["idn-email"](text) and _is_idna(text.rpartition("@")[2]),
    }


def _is_idna(domain: str) -> bool:
    """RFC 5890 has no capitals or compatibility characters in a Unicode label. The library maps them away."""
    try:
        return domain.isascii() or bool(idna.encode(domain))
    except UnicodeError:
        return False


class _Transcript:
    """Writes nodes as a 2020-12 document."""

    def __init__(self, scalars_only: bool) -> None:
        self.left_out = INSIDE if scalars_only else {}
        self.numbers: dict[Node, int] = {}
        self.targets: list[Node] = []

    def document(self, term: Term) -> dict[str, Any]:
        root = self.schema(term[0]) if len(term) == 1 else None
        if not isinstance(root, dict):
            root = {"allOf": [self.schema(node) for node in term] or [True]}
        return root | {"$defs": {str(number): self.schema(node) for number, node in enumerate(self.targets)}}

    def schema(self, node: Node) -> Any:
        if is_false((node,)):
            return False
        schema = {
            key: self.value(key, value) for key, value in node.keywords.items() if key not in self.left_out
        }
        if content := {key: schema[key] for key in _CONTENT if key in schema}:
            schema.setdefault("allOf", []).append({"$schema": _DIALECT_7} | content)
        return schema

    def value(self, keyword: str, value: Any) -> Any:
        match keyword:
            case "$ref":
                if value not in self.numbers:
                    self.numbers[value] = len(self.targets)
                    self.targets.append(value)
                return f"#/$defs/{self.numbers[value]}"
            case "pattern":
                return regex.standard(value)
            case "patternProperties":
                merged: dict[str, Any] = {}  # Two patterns may have the same standard form.
                for pattern, child in value.items():
                    merged.setdefault(regex.standard(pattern), {"allOf": []})["allOf"].append(
                        self.schema(child)
                    )
                return merged
            case "type" | "required":
                return list(dict.fromkeys(value))
            case "dependentRequired":
                return {key: list(dict.fromkeys(names)) for key, names in value.items()}
        if keyword not in IN_PLACE and keyword not in INSIDE:
            return value
        if isinstance(value, dict):
            return {key: self.schema(child) for key, child in value.items()}
        return self.schema(value) if isinstance(value, Node) else [self.schema(child) for child in value]
