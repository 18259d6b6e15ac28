"""Telling the two grammar languages apart."""

import re
from typing import Literal

# Literals and comments may hold anything, so they are matched in order to be passed over.
_FIRST_RULE = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?:#|//).*|(::=|:)')


def grammar_syntax(source: str) -> Literal["gbnf", "lark"]:
    """Go by the sign that defines the first rule: `::=` in GBNF, `:` in Lark."""
    sign = next((match[1] for match in _FIRST_RULE.finditer(source) if match[1]), None)
    return "lark" if sign == ":" else "gbnf"
