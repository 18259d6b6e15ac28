"""Finds the GBNF rules that can never finish. The libraries compile them, and then lead a reply astray."""

import re
from collections import defaultdict
from collections.abc import Container

_TOKEN = re.compile(
    r"""\#[^\n]*
      | (?P<head>[\w-]+)\s*::=
      | (?P<name>[\w-]+)
      | (?P<text>"(?:[^"\\]|\\.)*" | \[(?:[^\]\\]|\\.)*\] | \.)
      | (?P<optional>[*?] | \{\s*0+\s*(?:,[\s\d]*)?\})
      | \{[^}]*\}
      | (?P<sign>[()|])""",
    re.VERBOSE | re.DOTALL,
)

_Body = list[tuple[str, str]]
"""For each token, the name of the group that matched, and its text."""


def endless_rules(source: str) -> list[str]:
    """Return those that `root` can reach, nearest first. Bad syntax is left for the backend to report."""
    rules = _read(source)
    uses = {name: [text for kind, text in body if kind == "name"] for name, body in rules.items()}
    users = defaultdict(set)
    for name, used in uses.items():
        for one in used:
            users[one].add(name)

    endless, pending = set(rules), set(rules)
    while pending:
        name = pending.pop()
        if _can_finish(rules[name], endless):
            endless.remove(name)
            pending |= users[name] & endless

    reached, seen = ["root"], {"root"}
    for name in reached:
        new = [one for one in dict.fromkeys(uses.get(name, ())) if one not in seen]
        reached += new
        seen.update(new)
    return [name for name in reached if name in endless]


def _read(source: str) -> dict[str, _Body]:
    rules: dict[str, _Body] = {}
    body: _Body = []
    for token in _TOKEN.finditer(source):
        if token["head"]:
            body = rules[token["head"]] = []
        elif token.lastgroup:
            body.append((token.lastgroup, token[0]))
    return rules


def _can_finish(body: _Body, endless: Container[str]) -> bool:
    groups: list[list[list[bool]]] = [[[]]]  # for each option of each open group, whether its parts finish
    for kind, text in body:
        options = groups[-1]
        if text == "(":
            groups.append([[]])
        elif text == ")" and len(groups) > 1:
            groups.pop()
            groups[-1][-1].append(any(map(all, options)))
        elif text == "|":
            options.append([])
        elif kind == "optional":
            options[-1][-1:] = [True]
        else:
            options[-1].append(text not in endless)
    return any(map(all, groups[0]))
