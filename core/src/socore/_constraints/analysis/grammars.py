"""Telling the two grammar languages apart, and tidying a grammar for the backends."""

import re
from typing import Literal

from attrs import evolve

from socore._constraints.analysis.endless import endless_rules
from socore._errors import ConstraintError
from socore._plugins.constraint import Grammar

# Literals and comments may hold anything, so they are matched in order to be passed over.
_FIRST_RULE = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?:#|//).*|(::=|:)')
_LARK_PRIORITY = re.compile(r"^([ \t]*[?!]*\w+)\.[-+]?\d+(?=[ \t]*:)", re.MULTILINE)


def grammar_syntax(source: str) -> Literal["gbnf", "lark"]:
    """Go by the sign that defines the first rule: `::=` in GBNF, `:` in Lark."""
    sign = next((match[1] for match in _FIRST_RULE.finditer(source) if match[1]), None)
    return "lark" if sign == ":" else "gbnf"


def tidied(grammar: Grammar) -> Grammar:
    """Take out what libraries stumble over, keeping the same texts. Refuse what no backend could serve."""
    source = grammar.source.removeprefix("\ufeff").replace("\r\n", "\n")
    if not source.strip():
        raise ConstraintError("The grammar is empty.")
    if grammar.syntax == "lark":  # a priority only chooses among the parses of one text
        source = _LARK_PRIORITY.sub(r"\1", source)
    elif endless := endless_rules(source):
        raise ConstraintError(
            f"The grammar's rule {endless[-1][:80]!r} can never finish: each of its options recurs for ever."
        )
    return evolve(grammar, source=source)
