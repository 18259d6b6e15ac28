"""Reads the grammars that callers write, GBNF and Lark, into plain rules."""

import re
from collections.abc import Mapping
from typing import Literal

from attrs import evolve

from socore._constraints.analysis.grammar.gbnf import read_gbnf
from socore._constraints.analysis.grammar.in_string import GrammarString, as_json_string
from socore._constraints.analysis.grammar.lark import read_lark
from socore._constraints.analysis.grammar.parser import Parser, make_parser
from socore._errors import ConstraintError
from socore._plugins.constraint import Grammar
from socore._plugins.rules.expression import Expression, Rule
from socore._plugins.vocabulary import Vocabulary
from socore._regex.tree import Expr

# Literals and comments may hold anything, so they are matched in order to be passed over.
_FIRST_RULE = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?:#|//).*|(::=|:)')
_LARK_PRIORITY = re.compile(r"^([ \t]*[?!]*\w+)\.[-+]?\d+(?=[ \t]*:)", re.MULTILINE)


def grammar_syntax(source: str) -> Literal["gbnf", "lark"]:
    """Go by the sign that defines the first rule: `::=` in GBNF, `:` in Lark."""
    sign = next((match[1] for match in _FIRST_RULE.finditer(source) if match[1]), None)
    return "lark" if sign == ":" else "gbnf"


def read_grammar(grammar: Grammar, vocabulary: Vocabulary | None = None) -> Expression:
    """Return the rules of a grammar, which may recur on the left as well as on the right.

    Without `vocabulary`, each reference to a token reads as any token. The rules admit more than a Lark
    grammar does where a look-around sees past its own terminal: the core checks that on the text.

    Raise ValueError for a mistake in it, and NotImplementedError for syntax that is one library's own: a
    backend may then hand the source to its library. Both give the line and the column.
    """
    return _read(grammar, vocabulary)[0]


def analyse(grammar: Grammar, vocabulary: Vocabulary) -> tuple[Grammar, Parser | None]:
    """Return the grammar without what libraries stumble over, and its parser unless it is a library's own."""
    source = grammar.source.removeprefix("\ufeff").replace("\r\n", "\n")
    if not source.strip():
        raise ConstraintError("The grammar is empty.")
    grammar = evolve(grammar, source=source)
    try:
        if isinstance(grammar, GrammarString):
            grammar = _in_string(grammar, vocabulary)
        return grammar, make_parser(*_read(grammar, vocabulary), vocabulary)
    except NotImplementedError:  # A priority only chooses among the parses of one text.
        return evolve(grammar, source=_LARK_PRIORITY.sub(r"\1", source)), None
    except ValueError as error:
        raise ConstraintError(str(error)) from None


def _in_string(grammar: GrammarString, vocabulary: Vocabulary) -> Grammar:
    try:
        rules, conditions = _read(grammar, vocabulary)
    except NotImplementedError as error:
        raise ValueError(f"A tool's input takes only standard Lark. {error}") from None
    if conditions:
        raise ValueError("In a tool's input, a look-around cannot see past its own terminal.")
    return Grammar(as_json_string(rules), "gbnf", param=grammar.param)


def _read(grammar: Grammar, vocabulary: Vocabulary | None) -> tuple[Expression, Mapping[Rule, Expr]]:
    if grammar.syntax == "lark":
        return read_lark(grammar.source, vocabulary)
    return read_gbnf(grammar.source, vocabulary), {}
