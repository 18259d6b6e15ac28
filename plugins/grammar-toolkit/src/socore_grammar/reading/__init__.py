"""Reads the grammars that callers write, GBNF and Lark, into plain rules."""

from socore.backend import Grammar, Vocabulary
from socore.backend.rules import Expression

from .gbnf import read_gbnf
from .lark import read_lark


def read_grammar(grammar: Grammar, vocabulary: Vocabulary | None = None) -> Expression:
    """Return the rules of a grammar, which may recur on the left as well as on the right.

    Without `vocabulary`, each reference to a token reads as any token. The rules admit more than a Lark
    grammar does where a look-around sees past its own terminal: the core checks that on the text.

    Raise ValueError for a mistake in it, and NotImplementedError for syntax that is one library's own: a
    backend may then hand the source to its library. Both give the line and the column.
    """
    return (read_lark if grammar.syntax == "lark" else read_gbnf)(grammar.source, vocabulary)
