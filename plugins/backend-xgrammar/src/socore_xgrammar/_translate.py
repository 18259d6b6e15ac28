"""Writes a constraint in xgrammar's terms.

Schemas are spelt out by the core: the library's own converter lets raw tabs into strings of bounded length,
and ignores keywords that it cannot combine.
"""

import json
from collections.abc import Iterable
from typing import Any

from socore.backend import Grammar, SpecialToken, StructuralTag, Vocabulary, read_grammar, rules

_BLOCK = 32
_MAX_REGEX_DEPTH = 40
_MAX_REGEX_LENGTH = 1_000_000
_UTF8_LENGTHS = ((0, 0x7FF), (0x800, 0xFFFF), (0x10000, 0x10FFFF))
"""In a regex, a class that crosses these borders admits overlong UTF-8."""


def tag_format(expression: rules.Expression, vocabulary: Vocabulary) -> dict[str, Any]:
    """Return a structural tag format, the one way to nest grammars with their rule names apart."""
    if not _has_leaves(expression):
        return {"type": "grammar", "grammar": _Ebnf().write(expression)}
    match expression:
        case rules.Series(parts):
            return {"type": "sequence", "elements": [tag_format(part, vocabulary) for part in parts]}
        case rules.Either(options):
            return {"type": "or", "elements": [tag_format(option, vocabulary) for option in options]}
        case rules.Times(part, least, most):
            return {
                "type": "repeat",
                "min": least,
                "max": most or -1,
                "content": tag_format(part, vocabulary),
            }
        case Grammar():
            return _grammar_format(expression, vocabulary)
        case SpecialToken(token):
            return {"type": "token", "token": token}
        case StructuralTag(format):
            return dict(format)
    raise TypeError(expression)


def _has_leaves(expression: rules.Expression) -> bool:
    match expression:
        case rules.Series(children) | rules.Either(children):
            return any(map(_has_leaves, children))
        case rules.Times(part):
            return _has_leaves(part)
    return isinstance(expression, Grammar | SpecialToken | StructuralTag)


def _grammar_format(grammar: Grammar, vocabulary: Vocabulary) -> dict[str, Any]:
    try:
        return {"type": "grammar", "grammar": _Ebnf().write(read_grammar(grammar, vocabulary))}
    except NotImplementedError:  # the extension may be this library's
        syntax = {"syntax": "lark"} if grammar.syntax == "lark" else {}
        return {"type": "grammar", "grammar": grammar.source} | syntax


def _character(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else f"\\U{code:08x}"


def _regex_character(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else f"\\u{{{code:x}}}"


def _class(ranges: Iterable[tuple[int, int]], first: int, last: int) -> str:
    kept = [(max(low, first), min(high, last)) for low, high in ranges if low <= last and high >= first]
    members = "".join(f"{_regex_character(low)}-{_regex_character(high)}" for low, high in kept)
    return members and f"[{members}]"


def _regex(expression: rules.Expression, depth: int = 0) -> str | None:
    """Return a regex for an expression that neither counts nor recurs, and so has a small automaton."""
    match expression:
        case _ if depth > _MAX_REGEX_DEPTH:
            return None
        case str():
            return "".join(_regex_character(ord(char)) for char in expression)
        case rules.Characters(ranges):
            return "(" + "|".join(filter(None, (_class(ranges, *span) for span in _UTF8_LENGTHS))) + ")"
        case rules.Series(children) | rules.Either(children) if children:
            texts, room = [], _MAX_REGEX_LENGTH
            for child in children:
                if (text := _regex(child, depth + 1)) is None or (room := room - len(text)) < 0:
                    return None
                texts.append(text)
            return "(" + ("|" if isinstance(expression, rules.Either) else "").join(texts) + ")"
        case rules.Times(part, least, most) if (most or least) <= 4:
            once = _regex(part, depth + 1)
            return once and f"({once}){{{least},{most or ''}}}"
        case rules.Rule(body):
            return _regex(body, depth + 1)
    return None


class _Ebnf:
    def __init__(self) -> None:
        self._names: dict[rules.Rule, str] = {}
        self._pending: list[rules.Rule] = []
        self._lines: list[str] = []

    def write(self, root: rules.Expression) -> str:
        self._lines.append(f"root ::= {self._text(root)}")
        while self._pending:
            rule = self._pending.pop()
            self._lines.append(f"{self._names[rule]} ::= {self._text(rule.body)}")
        return "\n".join(self._lines)

    def _text(self, expression: rules.Expression) -> str:
        match expression:
            case str():
                return '"' + "".join(_character(ord(char)) for char in expression) + '"'
            case rules.Characters(ranges):
                return "[" + "".join(f"{_character(low)}-{_character(high)}" for low, high in ranges) + "]"
            case rules.Series(parts):
                return " ".join(map(self._text, parts))
            case rules.Either(options):
                return "(" + " | ".join(map(self._text, options)) + ")"
            case rules.Times(part, least, most):
                if most != 1 and not isinstance(part, str | rules.Characters) and (once := _regex(part)):
                    return self._loop(once, least, most)
                return f"({self._text(part)}){{{least},{most or ''}}}"
            case rules.Rule():
                if expression not in self._names:
                    self._names[expression] = f"rule_{len(self._names)}"
                    self._pending.append(expression)
                return self._names[expression]
            case SpecialToken(token):
                return f"Token({token})"
            case rules.AnyToken(excluded):
                return f"ExcludeToken({', '.join(map(str, excluded))})"
        raise TypeError(expression)

    def _loop(self, once: str, least: int, most: int | None) -> str:
        """Repeat inside a rule's own automaton.

        Masks are worked out ahead only for tokens that stay within one rule, so a repeated rule for a
        character makes each mask try most of the vocabulary. Long counts go in blocks, to compile quickly.
        """

        def run(low: int, high: int | None) -> str:
            name = f"loop_{len(self._lines)}"
            regex = f"({once}){{{low},{high or ''}}}"
            self._lines.append(f"{name} ::= Regex({json.dumps(regex)})")
            return name

        if least > _BLOCK:
            blocks = least // _BLOCK
            rest = self._loop(once, least % _BLOCK, most and most - blocks * _BLOCK)
            return f"{run(_BLOCK, _BLOCK)}{{{blocks}}} {rest}"
        if most is None or most <= _BLOCK:
            return '""' if most == 0 else run(least, most)
        blocks, block = most // _BLOCK, run(_BLOCK, _BLOCK)
        options = [run(least, _BLOCK), f"{block}{{{blocks}}} {self._loop(once, 0, most % _BLOCK)}"]
        if blocks > 1:
            options.append(f"{block}{{1,{blocks - 1}}} {run(0, _BLOCK)}")
        return f"({' | '.join(options)})"
