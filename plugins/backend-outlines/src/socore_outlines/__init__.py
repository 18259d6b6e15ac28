"""The outlines-core backend. This module is cheap: the library is imported on first use."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from socore.backend import CompiledGrammar, Constraint, Description, Unsupported, Vocabulary, hookimpl


@hookimpl
def unavailable() -> str | None:
    return None if find_spec("outlines_core") else "outlines-core is not installed"


@hookimpl
def describe() -> Description:
    return Description(
        summary="outlines-core: slow to compile a finite automaton, then a table look-up for each token",
        priority=20,
        abilities={"json_schema", "regex", "choice", "compose", "test_tokens", "rollback"},
    )


@hookimpl
def options_schema() -> Mapping[str, Any]:
    counts = {
        "max_recursion_depth": (3, "How deep a recursive schema, or a value of any type, nests at most."),
        "max_states": (12_000, "A constraint whose automaton is estimated to be larger is refused at once."),
        "max_whitespace": (8, "The longest run of whitespace in JSON, where the server's limit is higher."),
        "max_count": (
            24,
            "Limits on length and items above this are left out of the automaton and reported.",
        ),
        "max_rollback": (32, "The tokens that can be taken back without walking the reply again."),
    }
    return {
        "type": "object",
        "properties": {
            name: {
                "type": "integer",
                "minimum": 1,
                "maximum": 1_000_000,
                "default": default,
                "description": text,
            }
            for name, (default, text) in counts.items()
        },
        "additionalProperties": False,
    }


@hookimpl
def validate_grammar(constraint: Constraint, options: Mapping[str, Any]) -> Sequence[Unsupported]:
    from socore_outlines._regex import unsupported

    return list(unsupported(constraint, options))


@hookimpl
def compile(constraint: Constraint, vocabulary: Vocabulary, options: Mapping[str, Any]) -> CompiledGrammar:
    from socore_outlines._matcher import OutlinesGrammar, build_index
    from socore_outlines._regex import to_regex

    index = build_index(to_regex(constraint, options), vocabulary)
    return OutlinesGrammar(index, vocabulary, options["max_rollback"])


@hookimpl
def deserialize(data: bytes, vocabulary: Vocabulary, options: Mapping[str, Any]) -> CompiledGrammar:
    from socore_outlines._matcher import OutlinesGrammar, load_index

    return OutlinesGrammar(load_index(data), vocabulary, options["max_rollback"])
