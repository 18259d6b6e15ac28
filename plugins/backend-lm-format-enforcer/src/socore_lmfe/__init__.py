"""The lm-format-enforcer backend. This module is cheap: the library is imported on first use."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from socore.backend import (
    CompiledGrammar,
    Constraint,
    Description,
    Grammar,
    SpecialToken,
    StructuralTag,
    Unsupported,
    Vocabulary,
    hookimpl,
    nodes,
    rules,
)


@hookimpl
def unavailable() -> str | None:
    return None if find_spec("lmformatenforcer") else "lm-format-enforcer is not installed"


@hookimpl
def describe() -> Description:
    return Description(
        summary="lm-format-enforcer: pure Python, with nothing to compile and the slowest masks",
        priority=10,
        abilities={
            "json_schema",
            "regex",
            "choice",
            "compose",
            "recursion",
            "test_tokens",
            "rollback",
        },
    )


@hookimpl
def options_schema() -> Mapping[str, Any]:
    return {
        "type": "object",
        "properties": {
            "max_consecutive_whitespaces": {
                "type": "integer",
                "minimum": 1,
                "default": 32,
                "description": "The longest run of whitespace in JSON, where the server's limit is higher.",
            },
            "max_json_array_length": {
                "type": "integer",
                "minimum": 0,
                "default": 0,
                "description": "The most items in an array whose schema sets no limit. 0 means any number.",
            },
        },
        "additionalProperties": False,
    }


@hookimpl
def validate_grammar(constraint: Constraint, options: Mapping[str, Any]) -> Sequence[Unsupported]:
    found = list(rules.unspellable(constraint))
    for node in nodes(constraint):
        match node:
            case Grammar(syntax=syntax):
                found.append(Unsupported(syntax, reason="lm-format-enforcer reads no grammars"))
            case SpecialToken():
                found.append(Unsupported("special_token"))
            case StructuralTag():
                found.append(Unsupported("structural_tag"))
    return found


@hookimpl
def compile(constraint: Constraint, vocabulary: Vocabulary, options: Mapping[str, Any]) -> CompiledGrammar:
    from socore_lmfe._matcher import EnforcerGrammar

    expression = rules.spell(
        constraint,
        max_whitespace=options["max_consecutive_whitespaces"],
        max_items=options["max_json_array_length"] or None,
    )
    return EnforcerGrammar(expression, vocabulary)
