"""Reads a regex in the portable dialect."""

import re
from collections.abc import Callable

from socore._plugins.rules.expression import (
    UNICODE,
    Expression,
    Ranges,
    characters,
    either,
    series,
    times,
    within,
    without,
)

_CHARACTER = r"\\x[0-9a-fA-F]{2}|\\[nrt]|\\[^0-9a-zA-Z]|[^\\]"
_MEMBER = re.compile(f"({_CHARACTER})(?:-({_CHARACTER}))?")
_TOKEN = re.compile(
    r"(?P<count>[*+?]|\{\d+(?:,\d*)?\})|(?P<mark>[(|)])"
    rf"|\[(?P<negated>\^?)(?P<set>(?:(?!\])(?:{_CHARACTER}))*)\]|(?P<single>(?![.^$\[])(?:{_CHARACTER}))|.",
    re.DOTALL,
)
_ESCAPES = {r"\n": "\n", r"\r": "\r", r"\t": "\t"}
_COUNTS = {"*": "0,", "+": "1,", "?": "0,1"}


def plain_character(ranges: Ranges) -> Expression:
    single = len(ranges) == 1 and ranges[0][0] == ranges[0][1]
    return chr(ranges[0][0]) if single else characters(ranges)


def read_pattern(pattern: str, character: Callable[[Ranges], Expression] = plain_character) -> Expression:
    """Return the expression for `pattern`, with `character` spelling each of its characters."""
    groups: list[list[list[Expression]]] = [[[]]]  # open groups, their options, and each option's parts
    for token in _TOKEN.finditer(pattern):
        parts = groups[-1][-1]
        if token["mark"] == "(":
            groups.append([[]])
        elif token["mark"] == "|":
            groups[-1].append([])
        elif token["mark"] == ")" and len(groups) > 1:
            group = _group(groups.pop())
            groups[-1][-1].append(group)
        elif token["count"] and parts:
            counts = _COUNTS.get(token["count"], token["count"][1:-1]).split(",")
            parts[-1] = times(parts[-1], int(counts[0]), int(counts[-1]) if counts[-1] else None)
        elif token["single"] or token["set"] is not None:
            members = _MEMBER.findall(token["single"] or token["set"])
            ranges = within((_code(low), _code(high or low)) for low, high in members)
            parts.append(character(without(UNICODE, ranges) if token["negated"] else ranges))
        else:
            raise ValueError(f"{token[0]!r} at {token.start()} is not in the portable regex dialect")
    if len(groups) > 1:
        raise ValueError("a group of the regex is not closed")
    return _group(groups[0])


def _group(options: list[list[Expression]]) -> Expression:
    return either(*(series(*parts) for parts in options))


def _code(written: str) -> int:
    return int(written[2:], 16) if len(written) == 4 else ord(_ESCAPES.get(written, written[-1]))
