"""Grammar expressions. They compare by identity, and are built by the functions here, which simplify."""

from collections.abc import Iterable
from typing import TypeAlias

from attrs import define, field, frozen

from socore._plugins.constraint import Grammar, SpecialToken, StructuralTag
from socore._regex.tree import Expr, chars

Ranges: TypeAlias = tuple[tuple[int, int], ...]
"""Inclusive ranges of code points, in order and apart, with no surrogates."""

UNICODE: Ranges = ((0, 0xD7FF), (0xE000, 0x10FFFF))


@frozen(eq=False)
class Characters:
    """One character from the ranges."""

    ranges: Ranges


@frozen(eq=False)
class Series:
    parts: tuple["Expression", ...]


@frozen(eq=False)
class Either:
    """Any one option. With no options it matches nothing."""

    options: tuple["Expression", ...]


@frozen(eq=False)
class Times:
    """`part`, from `min` to `max` times. No `max` means no limit."""

    part: "Expression"
    min: int
    max: int | None


@frozen(eq=False)
class AnyToken:
    """One token of the model's that is not among `excluded`. Only `read_grammar` gives one."""

    excluded: tuple[int, ...]


@define(eq=False)
class Rule:
    """An expression that is used in several places, perhaps inside itself."""

    body: "Expression" = field(repr=False)
    regex: Expr | None = field(default=None, repr=False)
    """Set where `body` only approximates a regex. The core checks those of `read_grammar`, and no others."""


Expression: TypeAlias = (
    str | Characters | Series | Either | Times | Rule | AnyToken | Grammar | SpecialToken | StructuralTag
)
"""A string stands for itself. The last three are leaves of the constraint, which `spell` never puts inside a
`Rule`."""

NOTHING = Either(())


def series(*parts: Expression) -> Expression:
    """Each part in turn."""
    joined: list[Expression] = []
    for part in parts:
        if part is NOTHING:
            return NOTHING
        for piece in part.parts if isinstance(part, Series) else (part,):
            if joined and isinstance(joined[-1], str) and isinstance(piece, str):
                joined[-1] += piece
            elif piece != "":
                joined.append(piece)
    return Series(tuple(joined)) if len(joined) > 1 else joined[0] if joined else ""


def either(*options: Expression) -> Expression:
    """Any one of the options."""
    kept = [
        piece for option in options for piece in (option.options if isinstance(option, Either) else (option,))
    ]
    return Either(tuple(kept)) if len(kept) > 1 else kept[0] if kept else NOTHING


def times(part: Expression, least: int = 0, most: int | None = None) -> Expression:
    """`part`, from `least` to `most` times, or with no limit."""
    if most is not None and most < least:
        return NOTHING
    if part is NOTHING:
        return NOTHING if least else ""
    if most == 0 or part == "":
        return ""
    return part if least == most == 1 else Times(part, least, most)


def optional(part: Expression) -> Expression:
    return times(part, 0, 1)


def shared(body: Expression) -> Expression:
    """`body` as a `Rule`, unless it is too small to be worth one."""
    return body if body is NOTHING or isinstance(body, str | Characters | Rule) else Rule(body)


def characters(ranges: Ranges) -> Expression:
    return Characters(ranges) if ranges else NOTHING


def one_of(members: Iterable[str]) -> Expression:
    """One of the given characters."""
    return characters(within((ord(member), ord(member)) for member in members))


def within(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """Put ranges in order, join those that touch, and leave out surrogates."""
    return tuple(
        (max(low, start), min(high, end))
        for low, high in chars(ranges).ranges
        for start, end in UNICODE
        if low <= end and start <= high
    )


def without(ranges: Ranges, removed: Iterable[tuple[int, int]]) -> Ranges:
    """The characters of `ranges` that are not in `removed`."""
    return within(chars([*chars(ranges).inverse().ranges, *removed]).inverse().ranges)
