"""Turns a portable regex into a grammar expression."""

from collections.abc import Callable

from socore._errors import ConstraintError
from socore._plugins.rules.expression import Expression, Ranges, characters, either, series, times, within
from socore._regex.parser import parse
from socore._regex.tree import Alt, Chars, Expr, Repeat, Seq


def plain_character(ranges: Ranges) -> Expression:
    single = len(ranges) == 1 and ranges[0][0] == ranges[0][1]
    return chr(ranges[0][0]) if single else characters(ranges)


def from_tree(expr: Expr, character: Callable[[Ranges], Expression] = plain_character) -> Expression:
    """`character` gives the expression for each set of characters."""
    match expr:
        case Chars(ranges):
            return character(within(ranges))
        case Seq(parts):
            return series(*(from_tree(part, character) for part in parts))
        case Alt(options):
            return either(*(from_tree(option, character) for option in options))
        case Repeat(body, least, most):
            return times(from_tree(body, character), least, most)
    raise ValueError("a portable regex has no anchors, look-arounds or back-references")


def read_pattern(pattern: str, character: Callable[[Ranges], Expression] = plain_character) -> Expression:
    try:
        # A pattern that the core made from an automaton may nest more deeply than a caller's.
        return from_tree(parse(pattern, max_depth=None), character)
    except ConstraintError as error:
        raise ValueError(error.message) from None
