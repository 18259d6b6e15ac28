"""Translates GBNF into llguidance's Lark without changing its language.

The library's converter turns rules into greedy lexemes, after which `word "s"` can never end. It also
misreads `\\u0041`, and keeps newlines out of `.`. Here a grammar with no recursion becomes one lexeme, and
any other is parsed one character at a time.
"""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

_TOKEN = re.compile(
    r"""(?P<blank>\s+|\#[^\n]*)
      | (?P<head>[\w-]+)\s*::=
      | (?P<name>[\w-]+)
      | "(?P<literal>(?:[^"\\]|\\.)*)"
      | \[(?P<set>(?:[^\]\\]|\\.)*)\]
      | (?P<operator>[()|*+?.]|\{\s*\d+\s*(?:,\s*\d*\s*)?\})
      | (?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_CHARACTER = re.compile(r"\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\?.", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

_Token = tuple[str, str]
"""The name of the group that matched, and its text."""


def gbnf_to_lark(source: str) -> str:
    rules = _read(source)
    uses = {name: {text for kind, text in body if kind == "name"} for name, body in rules.items()}
    if missing := sorted({"root"}.union(*uses.values()) - rules.keys()):
        raise ValueError(f"the rule {missing[0]!r} is not defined")
    try:
        TopologicalSorter(uses).prepare()
        prefix = "RULE"
    except CycleError:
        prefix = "rule"
    names = {name: f"{prefix}_{index}" for index, name in enumerate(rules)}
    lines = [f"{names[name]}: {' '.join(_write(body, names))}" for name, body in rules.items()]
    return "\n".join([f"start: {names['root']}", *lines])


def _read(source: str) -> dict[str, list[_Token]]:
    rules: dict[str, list[_Token]] = {}
    body: list[_Token] | None = None
    for token in _TOKEN.finditer(source):
        kind = token.lastgroup or ""
        if kind == "head" and token[kind] not in rules:
            body = rules[token[kind]] = []
        elif kind in ("name", "literal", "set", "operator") and body is not None:
            body.append((kind, token[kind]))
        elif kind != "blank":
            line = source.count("\n", 0, token.start()) + 1
            problem = "a second definition," if kind == "head" else "unexpected"
            raise ValueError(f"{problem} {token[0][:40]!r} on line {line}")
    return rules


def _write(body: list[_Token], names: dict[str, str]) -> Iterator[str]:
    for kind, text in body:
        if kind == "name":
            yield names[text]
        elif kind == "literal":
            characters = [f"/{_character(written)}/" for written in _CHARACTER.findall(text)]
            yield f"({' '.join(characters)})" if characters else '""'
        elif kind == "set":
            yield f"/[{_set(text)}]/"
        else:
            yield "/(?s:.)/" if text == "." else "".join(text.split())


def _set(text: str) -> str:
    members = _CHARACTER.findall(text.removeprefix("^"))
    parts = ["^"] if text.startswith("^") else []
    index = 0
    while index < len(members):
        parts.append(_character(members[index]))
        if index + 2 < len(members) and members[index + 1] == "-":
            index += 2
            parts.append(f"-{_character(members[index])}")
        index += 1
    return "".join(parts)


def _character(written: str) -> str:
    """Spell one GBNF character so that it has no other meaning anywhere in a regex."""
    if len(written) > 2:
        return rf"\x{{{written[2:]}}}"
    if len(written) == 2 and written[1].isalnum() and written[1] not in _ESCAPES:
        raise ValueError(f"unknown escape {written}")
    return rf"\x{{{ord(_ESCAPES.get(written[1:], written[-1])):x}}}"
