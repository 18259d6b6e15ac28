"""Turns regexes into grammar expressions."""

from collections.abc import Callable

from socore._constraints.analysis.grammar.expression import (
    NOTHING,
    Characters,
    Either,
    Expression,
    Ranges,
    Rule,
    Series,
    Times,
    characters,
    either,
    series,
    times,
    within,
)
from socore._constraints.analysis.grammar.lookarounds import is_plain_terminal, plain_terminal
from socore._errors import ConstraintError
from socore._regex import tree
from socore._regex.parser import parse


def plain_character(ranges: Ranges) -> Expression:
    single = len(ranges) == 1 and ranges[0][0] == ranges[0][1]
    return chr(ranges[0][0]) if single else characters(ranges)


def read_pattern(pattern: str, character: Callable[[Ranges], Expression] = plain_character) -> Expression:
    """Read a portable regex. `character` gives the expression for each set of characters."""
    try:
        # A pattern that the core made from an automaton may nest more deeply than a caller's.
        return _from_tree(parse(pattern, max_depth=None), character)
    except ConstraintError as error:
        raise ValueError(error.message) from None


def read_regex(pattern: str) -> Expression:
    """Read a regex of Python's as a piece of a terminal, or raise ValueError naming what is wrong in it.

    Anchors, look-arounds and lazy quantifiers reach across the pieces of a terminal. A regex that has any
    is a `Rule` with `regex`, which matches nothing until the whole has been through `resolve_terminal`.
    """
    try:
        expr = parse(pattern, python=True)
    except ConstraintError as error:
        problem = error.message.rpartition("does not parse: ")[2].rpartition(" at position")[0]
        raise ValueError(f"a regex that does not parse ({problem})") from None
    if any(isinstance(one, tree.Backreference) for one in tree.descendants(expr)):
        raise ValueError("a back-reference (no grammar can enforce one)")
    return _from_tree(expr) if is_plain_terminal(expr) else Rule(NOTHING, expr)


def resolve_terminal(terminal: Expression) -> Rule:
    """Return plain rules for a whole terminal, which must not recur."""
    expr = _to_tree(terminal)
    plain, exact = plain_terminal(expr)
    return Rule(_from_tree(plain), None if exact else expr)


def _from_tree(expr: tree.Expr, character: Callable[[Ranges], Expression] = plain_character) -> Expression:
    match expr:
        case tree.Chars(ranges):
            return character(within(ranges))
        case tree.Seq(parts):
            return series(*(_from_tree(part, character) for part in parts))
        case tree.Alt(options):
            return either(*(_from_tree(option, character) for option in options))
        case tree.Repeat(body, least, most):
            return times(_from_tree(body, character), least, most)
    raise ValueError("a portable regex has no anchors, look-arounds or back-references")


def _to_tree(expression: Expression) -> tree.Expr:
    match expression:
        case str():
            return tree.literal(expression)
        case Characters(ranges):
            return tree.chars(ranges)
        case Series(parts):
            return tree.seq(*map(_to_tree, parts))
        case Either(options):
            return tree.alt(*map(_to_tree, options))
        case Times(part, least, most):
            return tree.repeat(_to_tree(part), least, most)
        case Rule(body, regex):
            return regex or _to_tree(body)
    raise TypeError(expression)
