"""The many ways in which a request spells its constraint and its options, read into one."""

import json
from collections.abc import Iterator
from typing import Any

from attrs import frozen

from socore._api.requests import CheckRequest, ConstrainedRequest, ResponseFormat
from socore._api.runtime import Runtime
from socore._api.tags import structural_tag
from socore._api.wire import Json, read_json, refuse
from socore._config.legacy import parse_backend_spec
from socore._constraints.grammars import grammar_syntax
from socore._constraints.options import ConstraintOptions
from socore._errors import ConfigError
from socore._plugins.constraint import Choice, Constraint, Grammar, JsonSchema, Literal, Regex
from socore._plugins.vocabulary import Vocabulary

_KINDS = ("json", "regex", "choice", "grammar")
_REPLY_OPTIONS = ("finish_within_budget", "show_schema", "confidence")
_FORMAT_FIELDS = {
    "json_schema": "json_schema",
    "format": "structural_tag",
    "structures": "structural_tag",
    "triggers": "structural_tag",
}


@frozen(kw_only=True)
class Wanted:
    """What a request asks of its answer. An option of None leaves the choice to the server."""

    answer: Constraint | None
    options: ConstraintOptions
    finish_within_budget: bool | None
    show_schema: bool | None
    confidence: bool | None


@frozen
class _Spelling:
    kind: str
    value: Any
    param: str


def read_wanted(request: ConstrainedRequest, runtime: Runtime) -> Wanted:
    spellings = [_decoded(spelling, runtime.frontend.max_nesting) for spelling in _constraints(request)]
    answer = _agreed(spellings, "a request can have only one constraint")
    given = list(_options(request))
    options = {
        name: agreed.value
        for name in {spelling.kind for spelling in given}
        if (agreed := _agreed([each for each in given if each.kind == name], "they are the same option"))
    }
    reply_options = {name: options.pop(name, None) for name in _REPLY_OPTIONS}
    return Wanted(
        answer=_constraint(answer, runtime.vocabulary) if answer else None,
        options=ConstraintOptions(**options),
        **reply_options,
    )


def _agreed(spellings: list[_Spelling], rule: str) -> _Spelling | None:
    def meaning(spelling: _Spelling) -> str:  # Compared as JSON, because in Python True == 1.
        return json.dumps([spelling.kind, spelling.value], sort_keys=True)

    for other in spellings[1:]:
        if meaning(other) != meaning(spellings[0]):
            refuse(other.param, f"conflicts with `{spellings[0].param}`: {rule}")
    return spellings[0] if spellings else None


def _constraints(request: ConstrainedRequest) -> Iterator[_Spelling]:
    if request.response_format:
        yield from _response_format(request.response_format)
    if request.structured_outputs.json_object:
        yield _Spelling("json", {"type": "object"}, "structured_outputs.json_object")
    for kind in (*_KINDS, "structural_tag"):
        if (value := getattr(request.structured_outputs, kind)) is not None:
            yield _Spelling(kind, value, f"structured_outputs.{kind}")
        old_name = f"guided_{kind}" if kind in _KINDS else kind
        if (value := getattr(request, old_name)) is not None:
            yield _Spelling(kind, value, old_name)
    if isinstance(request, CheckRequest) and request.schema is not None:
        yield _Spelling("json", request.schema, "schema")


def _response_format(form: ResponseFormat) -> Iterator[_Spelling]:
    if form.schema is not None or (form.type == "json_schema" and form.json_schema is None):
        refuse(
            "response_format",
            'must have the type "json_schema" and its schema under `response_format.json_schema.schema`',
        )
    given = {name: value for name in _FORMAT_FIELDS if (value := getattr(form, name)) is not None}
    for name in given:
        if form.type != _FORMAT_FIELDS[name]:
            refuse(f"response_format.{name}", f'needs the type "{_FORMAT_FIELDS[name]}", not "{form.type}"')
    if form.json_schema:
        yield _Spelling("json", form.json_schema.schema, "response_format.json_schema.schema")
    elif form.type == "json_object":
        yield _Spelling("json", {"type": "object"}, "response_format")
    elif form.type == "structural_tag":
        yield _Spelling("structural_tag", {"type": form.type, **given}, "response_format")


def _decoded(spelling: _Spelling, max_nesting: int) -> _Spelling:
    """Parse a schema or a tag that came as JSON in a string."""
    if spelling.kind not in ("json", "structural_tag") or not isinstance(spelling.value, str):
        return spelling
    value = read_json(spelling.value, max_nesting, spelling.param)
    if not isinstance(value, dict | bool if spelling.kind == "json" else dict):
        refuse(spelling.param, "must hold a JSON object")
    return _Spelling(spelling.kind, value, spelling.param)


def _constraint(spelling: _Spelling, vocabulary: Vocabulary) -> Constraint:
    value, param = spelling.value, spelling.param
    match spelling.kind:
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


def _options(request: ConstrainedRequest) -> Iterator[_Spelling]:
    new = request.structured_outputs
    for name in (
        "disable_fallback",
        "disable_any_whitespace",
        "disable_additional_properties",
        "whitespace_pattern",
        *_REPLY_OPTIONS,
    ):
        if (value := getattr(new, name)) is not None:
            yield _Spelling(name, value, f"structured_outputs.{name}")
    for name in _REPLY_OPTIONS:
        if (value := getattr(request, name)) is not None:
            yield _Spelling(name, value, name)
    if request.guided_whitespace_pattern is not None:
        yield _Spelling("whitespace_pattern", request.guided_whitespace_pattern, "guided_whitespace_pattern")
    for param, spec in (
        ("structured_outputs.backend", new.backend),
        ("guided_decoding_backend", request.guided_decoding_backend),
    ):
        if spec is not None:
            yield from (_Spelling(name, value, param) for name, value in _backend(spec, param).items())


def _backend(spec: str, param: str) -> Json:
    try:
        return dict(parse_backend_spec(spec[:200]))
    except ConfigError as error:
        refuse(param, f"is not valid. {error.message}")
