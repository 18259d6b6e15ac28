"""A constraint in words, for the prompt: a grammar tells the model nothing until it is too late."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from socore._plugins.constraint import Constraint, Grammar, JsonSchema, Regex, choice_options, nodes
from socore._plugins.pointer import steps
from socore._plugins.subschemas import DEFINITIONS, children

_MAX_CHARACTERS = 4000
"""What is shown unasked must not crowd out the caller's own prompt."""
_MAX_SUBSCHEMAS = 2000
_ONE_OF = "Answer with exactly one of these:\n"


def describe_answer(answer: Constraint) -> str:
    """All of the constraint, for `show_schema`."""
    match answer:
        case JsonSchema(schema):
            return f"Answer with JSON that follows this schema:\n{_json(schema)}"
        case Regex(pattern):
            return f"Answer with text that matches this regular expression:\n{pattern}"
        case Grammar(source):
            return f"Answer with text that follows this grammar:\n{source}"
    if options := choice_options(answer):
        return _ONE_OF + "\n".join(options)
    schemas = dict.fromkeys(_json(node.schema) for node in nodes(answer) if isinstance(node, JsonSchema))
    return "\n".join(["JSON in your answer must follow one of these schemas:", *schemas]) if schemas else ""


def describe_unseen(answer: Constraint, prompt: str) -> str:
    """The descriptions and options that `prompt` lacks. If that is too long, just the options."""

    def is_shown(text: str) -> bool:
        return text in prompt or json.dumps(text)[1:-1] in prompt or _json(text)[1:-1] in prompt

    if options := choice_options(answer):
        words = "" if all(map(is_shown, options)) else _ONE_OF + "\n".join(options)
        return words if len(words) <= _MAX_CHARACTERS else ""
    if not isinstance(answer, JsonSchema) or not isinstance(answer.schema, Mapping):
        return ""
    descriptions: dict[str, dict[str, None]] = {}
    listed: dict[str, dict[str, None]] = {}
    for name, schema in _fields(answer.schema):
        if isinstance(text := schema.get("description"), str) and not is_shown(text):
            descriptions.setdefault(name, {})[" ".join(text.split()).rstrip(".") + "."] = None
        if isinstance(values := schema.get("enum", [schema["const"]] if "const" in schema else None), list):
            listed.setdefault(name, {}).update(dict.fromkeys(map(_json, values)))
        if name in listed and "null" in [schema.get("type")]:
            listed[name]["null"] = None
    unseen = {
        name: f"One of {', '.join(values)}."
        for name, values in listed.items()
        if len(values) > 1 and not all(is_shown(value.strip('"')) for value in values if value != "null")
    }
    for shown in (descriptions, {}):
        notes = {name: [*shown.get(name, ()), unseen.get(name, "")] for name in (*shown, *unseen)}
        lines = [f"{name or 'The whole answer'}: {' '.join(each).strip()}" for name, each in notes.items()]
        if len(words := "\n".join(["Answer with JSON.", *lines])) <= _MAX_CHARACTERS:
            return words if lines else ""
    return ""


def _fields(root: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield each subschema that a value may have to satisfy, after the dotted name of its field."""
    pending: list[tuple[str, Any, tuple[str, ...]]] = [("", root, ("#",))]
    for _ in range(_MAX_SUBSCHEMAS):
        if not pending:
            return
        name, schema, followed = pending.pop()
        yield name, schema
        inner = [
            (f"{name}.{steps(pointer)[-1]}".lstrip(".") if keyword == "properties" else name, child, followed)
            for keyword, pointer, child in children(schema)
            if keyword not in DEFINITIONS | {"not", "if", "propertyNames"}
        ]
        reference, target = schema.get("$ref"), root
        if isinstance(reference, str) and reference.startswith("#/") and reference not in followed:
            for step in steps(reference[1:]):
                target = target.get(step, {}) if isinstance(target, Mapping) else {}
            inner += [(name, target, (*followed, reference))] * isinstance(target, Mapping)
        pending += reversed(inner)


def _json(schema: object) -> str:
    return json.dumps(schema, ensure_ascii=False)
