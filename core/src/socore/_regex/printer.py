"""Write a tree as a pattern. A tree without assertions comes out in the portable dialect."""

from collections.abc import Callable
from functools import lru_cache

from socore._regex.tree import (
    ANY,
    LAST_CHARACTER,
    Alt,
    Anchor,
    Backreference,
    Chars,
    Expr,
    Group,
    Look,
    Repeat,
    Seq,
)

_CONTROLS = {code: rf"\x{code:02x}" for code in (*range(0x20), 0x7F)} | {9: r"\t", 10: r"\n", 13: r"\r"}
_OUTSIDE_CLASS = _CONTROLS | {ord(mark): "\\" + mark for mark in r"\.+*?()|[]{}^$"}
# Doubled, & and ~ are set operators to Rust's engines.
_INSIDE_CLASS = _CONTROLS | {ord(mark): "\\" + mark for mark in r"\[]^-"} | {0x26: r"\x26", 0x7E: r"\x7e"}
_QUANTIFIERS = {(0, None): "*", (1, None): "+", (0, 1): "?"}


def to_pattern(tree: Expr, characters: Callable[[Chars], str] | None = None) -> str:
    """Print a tree. `characters` replaces the usual way to print a set of characters."""

    def printed(expr: Expr) -> str:
        match expr:
            case Chars():
                return (characters or _characters)(expr)
            case Seq(parts):
                return "".join(
                    f"({printed(part)})" if isinstance(part, Alt) else printed(part) for part in parts
                )
            case Alt(options):
                return "|".join(map(printed, options))
            case Repeat(body, least, most):
                counts = f"{{{least}}}" if least == most else f"{{{least},{most or ''}}}"
                atom = printed(body) if isinstance(body, Chars) else f"({printed(body)})"
                return atom + _QUANTIFIERS.get((least, most), counts)
            case Anchor(end):
                return "$" if end else "^"
            case Look(body, behind, negative):
                return f"(?{'<' * behind}{'!' if negative else '='}{printed(body)})"
            case Group(body, number):
                return f"(?<g{number}>{printed(body)})"
            case Backreference(number, any_case):
                return rf"(?i:\k<g{number}>)" if any_case else rf"\k<g{number}>"
        raise ValueError(f"{type(expr).__name__} cannot be printed")

    return printed(tree)


@lru_cache(maxsize=256)
def anchored(expr: Expr) -> str:
    """Write the value of a `pattern` keyword that matches exactly the texts of `expr`."""
    return f"^({to_pattern(expr)})$"


def _characters(members: Chars) -> str:
    ranges = members.ranges
    if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
        return chr(ranges[0][0]).translate(_OUTSIDE_CLASS)
    negate = not ranges or (ranges[-1][1] == LAST_CHARACTER and members != ANY)
    spans = (_span(low, high) for low, high in (members.inverse() if negate else members).ranges)
    return f"[{'^' * negate}{''.join(spans)}]"


def _span(low: int, high: int) -> str:
    first, last = chr(low).translate(_INSIDE_CLASS), chr(high).translate(_INSIDE_CLASS)
    return first if low == high else first + last if high == low + 1 else f"{first}-{last}"
