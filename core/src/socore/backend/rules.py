"""Plain grammar rules: their nodes, and the functions that build them.

A backend reports `unspellable(constraint)`, and translates `spell(constraint)` into its library's terms.
Those two and `STRING_CHARACTER` come with grammar-toolkit.
"""

from typing import TYPE_CHECKING

from socore._constraints.analysis.grammar.expression import (
    NOTHING,
    UNICODE,
    AnyToken,
    Characters,
    Either,
    Expression,
    Ranges,
    Rule,
    Series,
    Times,
    characters,
    either,
    one_of,
    optional,
    series,
    shared,
    times,
    within,
    without,
)
from socore._constraints.analysis.grammar.patterns import (
    plain_character,
    read_pattern,
    read_regex,
    resolve_terminal,
)
from socore._plugins.toolkits import grammar_module

if TYPE_CHECKING:
    from socore_grammar.spelling import STRING_CHARACTER, spell, unspellable
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            return getattr(grammar_module("spelling"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "NOTHING",
    "STRING_CHARACTER",
    "UNICODE",
    "AnyToken",
    "Characters",
    "Either",
    "Expression",
    "Ranges",
    "Rule",
    "Series",
    "Times",
    "characters",
    "either",
    "one_of",
    "optional",
    "plain_character",
    "read_pattern",
    "read_regex",
    "resolve_terminal",
    "series",
    "shared",
    "spell",
    "times",
    "unspellable",
    "within",
    "without",
]
