"""Reads a request's constraint and its options from any of the fields that may hold them."""

import json
from collections.abc import Iterator
from typing import Any

from attrs import fields_dict, frozen

from socore._api.requests import CheckRequest, ConstrainedRequest, OutputOptions, ResponseFormat
from socore._api.runtime import Runtime
from socore._api.tags import structural_tag
from socore._api.wire import read_json, refuse
from socore._config.aliases import parse_backend_spec
from socore._constraints.analysis.grammar import grammar_syntax
from socore._errors import ConfigError
from socore._plugins.constraint import Choice, Constraint, Grammar, JsonSchema, Literal, Regex
from socore._plugins.vocabulary import Vocabulary

_KINDS = ("json", "regex", "choice", "grammar")
_TOP_LEVEL_OPTIONS = {
    **{name: name for name in ("finish_within_budget", "show_schema", "confidence")},
    "guided_whitespace_pattern": "whitespace_pattern",
    "guided_decoding_backend": "backend",
}
_FORMAT_FIELDS = {
    "json_schema": "json_schema",
    "format": "structural_tag",
    "structures": "structural_tag",
    "triggers": "structural_tag",
}


@frozen(kw_only=True)
class OutputSpec(OutputOptions):
    answer: Constraint | None
    params: dict[str, str]

    def param(self, option: str) -> str:
        return self.params[option]


@frozen
class _Field:
    kind: str
    value: Any
    param: str


def read_output_spec(request: ConstrainedRequest, runtime: Runtime) -> OutputSpec:
    fields = [_decoded(field, runtime.frontend.max_nesting) for field in _constraints(request)]
    answer = _agreed(fields, "a request can have only one constraint")
    given = list(_options(request))
    options = {
        name: agreed.value
        for name in {field.kind for field in given}
        if (agreed := _agreed([each for each in given if each.kind == name], "they are the same option"))
    }
    constraint = _constraint(answer, runtime.vocabulary) if answer else None
    return OutputSpec(answer=constraint, params={field.kind: field.param for field in given}, **options)


def _agreed(fields: list[_Field], rule: str) -> _Field | None:
    def meaning(field: _Field) -> str:  # Compared as JSON, because in Python True == 1.
        return json.dumps([field.kind, field.value], sort_keys=True)

    for other in fields[1:]:
        if meaning(other) != meaning(fields[0]):
            refuse(other.param, f"conflicts with `{fields[0].param}`: {rule}")
    return fields[0] if fields else None


def _constraints(request: ConstrainedRequest) -> Iterator[_Field]:
    if request.response_format:
        yield from _response_format(request.response_format)
    if request.json_schema is not None:
        yield _Field("json", request.json_schema, "json_schema")
    if request.grammar:  # Some send an empty one for none.
        yield _Field("grammar", request.grammar, "grammar")
    if request.structured_outputs.json_object:
        yield _Field("json", {"type": "object"}, "structured_outputs.json_object")
    for kind in (*_KINDS, "structural_tag"):
        if (value := getattr(request.structured_outputs, kind)) is not None:
            yield _Field(kind, value, f"structured_outputs.{kind}")
        old_name = f"guided_{kind}" if kind in _KINDS else kind
        if (value := getattr(request, old_name)) is not None:
            yield _Field(kind, value, old_name)
    if isinstance(request, CheckRequest) and request.schema is not None:
        yield _Field("json", request.schema, "schema")


def _response_format(form: ResponseFormat) -> Iterator[_Field]:
    if form.type != "json_object" and (
        form.schema is not None or (form.type == "json_schema" and form.json_schema is None)
    ):
        refuse(
            "response_format",
            'must have the type "json_schema" and its schema under `response_format.json_schema.schema`',
        )
    given = {name: value for name in _FORMAT_FIELDS if (value := getattr(form, name)) is not None}
    for name in given:
        if form.type != _FORMAT_FIELDS[name]:
            refuse(f"response_format.{name}", f'needs the type "{_FORMAT_FIELDS[name]}", not "{form.type}"')
    if form.json_schema and form.json_schema.schema is not None:
        yield _Field("json", form.json_schema.schema, "response_format.json_schema.schema")
    elif form.schema is not None:
        yield _Field("json", form.schema, "response_format.schema")
    elif form.type in ("json_object", "json_schema"):
        yield _Field("json", {"type": "object"}, "response_format")
    elif form.type == "structural_tag":
        yield _Field("structural_tag", {"type": form.type, **given}, "response_format")


def _decoded(field: _Field, max_nesting: int) -> _Field:
    """Parse a schema or a tag that came as JSON in a string."""
    if field.kind not in ("json", "structural_tag") or not isinstance(field.value, str):
        return field
    value = read_json(field.value, max_nesting, field.param)
    if not isinstance(value, dict | bool if field.kind == "json" else dict):
        refuse(field.param, "must hold a JSON object")
    return _Field(field.kind, value, field.param)


def _constraint(field: _Field, vocabulary: Vocabulary) -> Constraint:
    value, param = field.value, field.param
    match field.kind:
        case "json":
            return JsonSchema(value, param=param)
        case "regex":
            return Regex(value, param=param)
        case "choice":
            if not value:
                refuse(param, "must not be empty")
            return Choice(tuple(Literal(text, param=param) for text in dict.fromkeys(value)), param=param)
        case "grammar":
            if not value.strip():
                refuse(param, "must not be empty")
            return Grammar(value, grammar_syntax(value), param=param)
    return structural_tag(value, vocabulary, param)


def _options(request: ConstrainedRequest) -> Iterator[_Field]:
    given = [
        _Field(name, getattr(request.structured_outputs, name), f"structured_outputs.{name}")
        for name in fields_dict(OutputOptions)
    ]
    given += (_Field(name, getattr(request, param), param) for param, name in _TOP_LEVEL_OPTIONS.items())
    for field in given:
        if field.value is not None:
            yield from _backend(field) if field.kind == "backend" else [field]


def _backend(field: _Field) -> list[_Field]:
    """A backend's name may have other options after it."""
    try:
        options = parse_backend_spec(field.value[:200])
    except ConfigError as error:
        refuse(field.param, f"is not valid. {error.message}")
    return [_Field(name, value, field.param) for name, value in options.items()]
