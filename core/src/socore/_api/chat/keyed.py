"""Arguments that a model writes key by key, as in XML or a Python call, and not as one JSON object."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from socore._api.chat.custom import KEY
from socore._api.chat.tools import Tool
from socore._api.literals import concat, fixed_text
from socore._constraints.analysis.grammar import GrammarString
from socore._constraints.analysis.schema import standardised
from socore._constraints.analysis.schema.dialects import ANNOTATIONS
from socore._plugins.constraint import Choice, Constraint, FreeText, JsonSchema, Literal, Repeat, nodes
from socore._plugins.formats import ArgumentFormat
from socore._plugins.subschemas import walk
from socore._plugins.vocabulary import Vocabulary

_SHARED = ("$defs", "definitions", "$schema")
_OF_A_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", *_SHARED, *ANNOTATIONS}
_TEXT, _NULL = {"type": "string"}, {"type": "null"}
_TEXT_OR_NULL = ({"type": ["string", "null"]}, {"anyOf": [_TEXT, _NULL]}, {"anyOf": [_NULL, _TEXT]})


class Argument(NamedTuple):
    key: str
    required: bool
    head: str
    value: Constraint
    tail: str
    nullable: bool = False
    """Whether the bare text `null` means null."""

    @property
    def is_json(self) -> bool:
        """Any other value is a string with no quotes or escapes."""
        return isinstance(self.value, JsonSchema | GrammarString)


def keyed_arguments(tool: Tool, form: ArgumentFormat) -> list[Argument] | None:
    """None unless any arguments with these members, each of them valid, satisfy the tool's schema."""
    if not isinstance(tool.arguments, JsonSchema):
        inputs = [node for node in nodes(tool.arguments) if isinstance(node, GrammarString)]
        head = form.before_key + KEY + form.before_value
        return [Argument(KEY, True, head, each, form.after_value) for each in inputs]
    schema = standardised(tool.arguments.schema)
    if not _has_independent_members(schema):
        return None
    shared = {key: schema[key] for key in _SHARED if key in schema}
    members = []
    for key, subschema in schema["properties"].items():
        keywords = {name: value for name, value in subschema.items() if name not in ANNOTATIONS}
        required, lead = key in schema.get("required", ()), form.before_key + key
        if form.before_string is not None and (bare := _bare(keywords, form.after_string)):
            head, nullable = lead + form.before_string, keywords in _TEXT_OR_NULL
            members.append(Argument(key, required, head, bare, form.after_string, nullable))
        else:
            value = JsonSchema(shared | subschema, param=tool.arguments.param)
            members.append(Argument(key, required, lead + form.before_value, value, form.after_value))
    return members


def _has_independent_members(schema: Mapping[str, Any]) -> bool:
    """Whether each property can be enforced alone, and nothing is asked of the object but its keys."""
    properties, required = schema.get("properties"), schema.get("required", [])
    is_plain = schema.keys() <= _OF_A_PLAIN_OBJECT and schema.get("additionalProperties", False) is False
    if not (is_plain and isinstance(properties, dict) and isinstance(required, list)):
        return False
    if any(not isinstance(key, str) or key not in properties for key in required):
        return False
    if not all(isinstance(each, dict) for each in properties.values()):
        return False
    references = (str(each["$ref"]) for _, each in walk(schema) if "$ref" in each)
    has_quotes = any("x-quote" in each for _, each in walk(schema))
    return not has_quotes and all(each.startswith(("#/$defs/", "#/definitions/")) for each in references)


def _bare(keywords: Mapping[str, Any], tail: str) -> Constraint | None:
    """A string with a pattern, a format or a length is written as JSON, so that it is checked as JSON is."""
    if keywords == _TEXT or keywords in _TEXT_OR_NULL:
        return FreeText((tail,))
    options = keywords.get("enum")
    if keywords not in ({"enum": options}, {**_TEXT, "enum": options}) or not isinstance(options, list):
        return None
    texts = [option for option in options if isinstance(option, str) and tail[:1] not in option]
    return Choice(tuple(map(Literal, texts))) if texts == options and texts else None


def keyed_constraint(members: Sequence[Argument], form: ArgumentFormat, vocabulary: Vocabulary) -> Constraint:
    """Required members keep their order, and an optional one may come anywhere. The reader checks repeats."""
    separator = [Repeat(fixed_text(form.separator, vocabulary), 0, 1)] if form.separator else []

    def whole(member: Argument) -> Constraint:
        head, tail = fixed_text(member.head, vocabulary), fixed_text(member.tail, vocabulary)
        return concat(head, member.value, tail, *separator)

    optional = tuple(whole(member) for member in members if not member.required)
    others = [Repeat(Choice(optional))] if optional else []
    return concat(
        *others, *(part for member in members if member.required for part in (whole(member), *others))
    )


def write_arguments(arguments: object, form: ArgumentFormat | None) -> str:
    """Write a call's arguments as the model would. Those that are text already stay as they are."""
    if not (form and isinstance(arguments, dict)):
        return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)

    def written(value: object) -> str:
        if isinstance(value, str) and form.before_string is not None:
            return form.before_string + value + form.after_string
        return form.before_value + json.dumps(value, ensure_ascii=False) + form.after_value

    return form.separator.join(form.before_key + key + written(value) for key, value in arguments.items())
