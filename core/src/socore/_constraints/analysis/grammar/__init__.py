"""Reads the grammars that callers write, GBNF and Lark, into plain rules."""

import re
from contextlib import suppress
from typing import Literal

from attrs import evolve

from socore._constraints.analysis.grammar.gbnf import read_gbnf
from socore._errors import ConstraintError
from socore._plugins.constraint import Grammar
from socore._plugins.rules.expression import Expression

# Literals and comments may hold anything, so they are matched in order to be passed over.
_FIRST_RULE = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?:#|//).*|(::=|:)')
_LARK_PRIORITY = re.compile(r"^([ \t]*[?!]*\w+)\.[-+]?\d+(?=[ \t]*:)", re.MULTILINE)


def grammar_syntax(source: str) -> Literal["gbnf", "lark"]:
    """Go by the sign that defines the first rule: `::=` in GBNF, `:` in Lark."""
    sign = next((match[1] for match in _FIRST_RULE.finditer(source) if match[1]), None)
    return "lark" if sign == ":" else "gbnf"


def read_grammar(grammar: Grammar) -> Expression:
    """Return the rules of a grammar, which may recur on the left as well as on the right.

    Raise ValueError for a mistake in it, and NotImplementedError for syntax that is one library's own: a
    backend may then hand the source to its library. Both give the line and the column.
    """
    if grammar.syntax == "lark":
        raise NotImplementedError("Lark is read by the backend's library.")
    return read_gbnf(grammar.source)


def tidied(grammar: Grammar) -> Grammar:
    """Take out what libraries stumble over, keeping the same texts. Refuse what no backend could serve."""
    source = grammar.source.removeprefix("\ufeff").replace("\r\n", "\n")
    if not source.strip():
        raise ConstraintError("The grammar is empty.")
    if grammar.syntax == "lark":  # a priority only chooses among the parses of one text
        source = _LARK_PRIORITY.sub(r"\1", source)
    grammar = evolve(grammar, source=source)
    try:
        with suppress(NotImplementedError):
            read_grammar(grammar)
    except ValueError as error:
        raise ConstraintError(str(error)) from None
    return grammar
