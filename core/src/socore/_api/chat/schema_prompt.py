"""A constraint in words, for `show_schema`: a grammar tells the model nothing until it is too late."""

import json

from socore._plugins.constraint import Choice, Constraint, Grammar, JsonSchema, Literal, Regex, nodes


def describe_answer(answer: Constraint) -> str:
    match answer:
        case JsonSchema(schema):
            return f"Answer with JSON that follows this schema:\n{_json(schema)}"
        case Regex(pattern):
            return f"Answer with text that matches this regular expression:\n{pattern}"
        case Grammar(source):
            return f"Answer with text that follows this grammar:\n{source}"
        case Choice(options) if all(isinstance(option, Literal) for option in options):
            texts = [option.text for option in options if isinstance(option, Literal)]
            return "Answer with exactly one of these:\n" + "\n".join(texts)
    schemas = dict.fromkeys(_json(node.schema) for node in nodes(answer) if isinstance(node, JsonSchema))
    return "\n".join(["JSON in your answer must follow one of these schemas:", *schemas]) if schemas else ""


def _json(schema: object) -> str:
    return json.dumps(schema, ensure_ascii=False)
