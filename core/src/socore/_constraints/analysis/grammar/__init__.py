"""Grammars that callers write, GBNF and Lark. The toolkit reads them into rules, which a parser checks."""

import re
from typing import Literal

from attrs import evolve, frozen

from socore._constraints.analysis.grammar.parser import Parser, make_parser
from socore._errors import ConstraintError
from socore._plugins.constraint import Grammar
from socore._plugins.toolkits import NoToolkitError, grammar_module
from socore._plugins.vocabulary import Vocabulary

# Literals and comments may hold anything, so they are matched in order to be passed over.
_FIRST_RULE = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?:#|//).*|(::=|:)')
_LARK_PRIORITY = re.compile(r"^([ \t]*[?!]*\w+)\.[-+]?\d+(?=[ \t]*:)", re.MULTILINE)


@frozen
class GrammarString(Grammar):
    """A JSON string whose value the grammar derives. Backends are given a plain `Grammar` in its place."""


def grammar_syntax(source: str) -> Literal["gbnf", "lark"]:
    """Go by the sign that defines the first rule: `::=` in GBNF, `:` in Lark."""
    sign = next((match[1] for match in _FIRST_RULE.finditer(source) if match[1]), None)
    return "lark" if sign == ":" else "gbnf"


def analyse(grammar: Grammar, vocabulary: Vocabulary) -> tuple[Grammar, Parser | None]:
    """Return the grammar without what libraries stumble over, and its parser if it can be read.

    It cannot where the syntax is a library's own, or where no installed package has the toolkit.
    """
    source = grammar.source.removeprefix("\ufeff").replace("\r\n", "\n")
    if not source.strip():
        raise ConstraintError("The grammar is empty.")
    grammar = evolve(grammar, source=source)
    try:
        if isinstance(grammar, GrammarString):
            grammar = grammar_module("reading.in_string").as_json_string(grammar, vocabulary)
        return grammar, make_parser(grammar_module("reading").read_grammar(grammar, vocabulary), vocabulary)
    except (NotImplementedError, NoToolkitError) as error:
        if isinstance(grammar, GrammarString):
            raise ConstraintError(
                f"The server cannot read a tool's grammar as standard Lark. {error}"
            ) from None
        # A priority only chooses among the parses of one text.
        return evolve(grammar, source=_LARK_PRIORITY.sub(r"\1", source)), None
    except ValueError as error:
        raise ConstraintError(str(error)) from None
