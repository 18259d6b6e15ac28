"""What a grammar backend is written against. Importing it is cheap.

`read_grammar` and `forbidden_endings` come with grammar-toolkit, of which each of our backends has a copy.
"""

from typing import TYPE_CHECKING

from socore._plugins.constraint import (
    ABILITIES,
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
    abilities_needed,
    nodes,
)
from socore._plugins.hooks import Description, hookimpl
from socore._plugins.matcher import CompiledGrammar, Matcher, Unsupported
from socore._plugins.subschemas import subschemas
from socore._plugins.toolkits import grammar_module
from socore._plugins.vocabulary import Vocabulary
from socore.backend import rules

if TYPE_CHECKING:
    from socore_grammar.markers import forbidden_endings
    from socore_grammar.reading import read_grammar
else:

    def __getattr__(name: str) -> object:
        if name in _IN_TOOLKIT:
            return getattr(grammar_module(_IN_TOOLKIT[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_IN_TOOLKIT = {"forbidden_endings": "markers", "read_grammar": "reading"}

__all__ = [
    "ABILITIES",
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
    "abilities_needed",
    "forbidden_endings",
    "hookimpl",
    "nodes",
    "read_grammar",
    "rules",
    "subschemas",
]
