"""The llguidance backend. This module is cheap: the library is imported on first use."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from socore.backend import CompiledGrammar, Constraint, Description, Unsupported, Vocabulary, hookimpl

# The library's own limits fail ordinary requests in mid-reply (600 optional properties suffice).
_LIMITS = {
    "max_items_in_row": (50_000, "The most ways in which the parser may go on from one place."),
    "step_max_items": (500_000, "The most parser items for one mask."),
    "initial_lexer_fuel": (10_000_000, "The work allowed for building a grammar's lexer."),
    "step_lexer_fuel": (2_000_000, "The lexer work allowed for one mask."),
    "max_lexer_states": (250_000, "The most lexer states of one grammar, at 1 to 2 kB each."),
    "max_grammar_size": (500_000, "The most symbols in a grammar's rules."),
}


@hookimpl
def describe() -> Description:
    return Description(
        summary="llguidance: compiles in milliseconds and enforces most of JSON Schema",
        priority=100,
        abilities={"json_schema", "regex", "choice", "gbnf", "lark", "compose", "special_token"}
        | {"test_tokens", "rollback", "forced_tokens"},
    )


@hookimpl
def unavailable() -> str | None:
    return None if find_spec("llguidance") else "llguidance is not installed"


@hookimpl
def options_schema() -> Mapping[str, Any]:
    limits = {
        name: {"type": "integer", "minimum": 1, "maximum": 2**31, "default": default, "description": text}
        for name, (default, text) in _LIMITS.items()
    }
    switches = {
        "precompute_large_lexemes": "Spend time on large patterns when compiling, to fill masks faster.",
        "unicode_escapes": "Let strings that have no pattern spell any character as a \\u escape.",
    }
    return {
        "type": "object",
        "properties": limits
        | {
            name: {"type": "boolean", "default": True, "description": text} for name, text in switches.items()
        },
        "additionalProperties": False,
    }


@hookimpl
def validate_grammar(constraint: Constraint, options: Mapping[str, Any]) -> Sequence[Unsupported]:
    from socore_guidance._validate import unsupported

    return unsupported(constraint, options)


@hookimpl
def compile(constraint: Constraint, vocabulary: Vocabulary, options: Mapping[str, Any]) -> CompiledGrammar:
    from socore_guidance._matcher import GuidanceGrammar
    from socore_guidance._union import UnionGrammar, rivals

    grammars = [GuidanceGrammar(part, vocabulary, options) for part in rivals(constraint)]
    return UnionGrammar(grammars) if len(grammars) > 1 else grammars[0]
