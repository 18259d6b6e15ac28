"""The xgrammar backend. This module is cheap: the library is imported on first use."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from socore.backend import CompiledGrammar, Constraint, Description, Unsupported, Vocabulary, hookimpl


@hookimpl
def unavailable() -> str | None:
    return None if find_spec("xgrammar") else "xgrammar is not installed"


@hookimpl
def describe() -> Description:
    return Description(
        summary="xgrammar: works out most of each mask when compiling, and has its own structural tags",
        priority=50,
        abilities={"json_schema", "regex", "choice", "gbnf", "lark", "compose", "special_token"}
        | {"structural_tag", "test_tokens", "rollback", "forced_tokens"},
    )


@hookimpl
def options_schema() -> Mapping[str, Any]:
    return {
        "type": "object",
        "properties": {
            "max_threads": {
                "type": "integer",
                "minimum": 1,
                "maximum": 256,
                "default": 1,
                "description": "The threads that compile one grammar.",
            },
            "cache_limit_bytes": {
                "type": "integer",
                "minimum": 0,
                "maximum": 2**62,
                "default": 64 << 20,
                "description": "Memory in each compile worker for masks that grammars share. 0 keeps none.",
            },
            "enable_dynamic_compilation": {
                "type": "boolean",
                "default": False,
                "description": "Work out masks on first use: quicker to compile, but one can take seconds.",
            },
        },
        "additionalProperties": False,
    }


@hookimpl
def validate_grammar(constraint: Constraint, options: Mapping[str, Any]) -> Sequence[Unsupported]:
    from socore_xgrammar._validate import unsupported

    return list(unsupported(constraint))


@hookimpl
def compile(constraint: Constraint, vocabulary: Vocabulary, options: Mapping[str, Any]) -> CompiledGrammar:
    from socore_xgrammar._matcher import XGrammar

    return XGrammar.compile(constraint, vocabulary, options)


@hookimpl
def deserialize(data: bytes, vocabulary: Vocabulary) -> CompiledGrammar:
    from socore_xgrammar._matcher import XGrammar

    return XGrammar.load(data, vocabulary)
