"""What a grammar backend is written against. Importing it is cheap."""

from socore._constraints.analysis.grammar import read_grammar
from socore._plugins import rules
from socore._plugins.constraint import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    Grammar,
    JsonSchema,
    Literal,
    Regex,
    Repeat,
    SpecialToken,
    StructuralTag,
    nodes,
)
from socore._plugins.hooks import Description, hookimpl
from socore._plugins.markers import forbidden_endings
from socore._plugins.matcher import CompiledGrammar, Matcher, Unsupported
from socore._plugins.subschemas import subschemas
from socore._plugins.vocabulary import Vocabulary

__all__ = [
    "Choice",
    "CompiledGrammar",
    "Concat",
    "Constraint",
    "Description",
    "FreeText",
    "Grammar",
    "JsonSchema",
    "Literal",
    "Matcher",
    "Regex",
    "Repeat",
    "SpecialToken",
    "StructuralTag",
    "Unsupported",
    "Vocabulary",
    "forbidden_endings",
    "hookimpl",
    "nodes",
    "read_grammar",
    "rules",
    "subschemas",
]
