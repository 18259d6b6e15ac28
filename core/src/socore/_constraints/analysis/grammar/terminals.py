"""Lark's terminals: strings, ranges and regexes, and those of its `common` library."""

import re

from socore._constraints.analysis.grammar.endless import rules_in
from socore._constraints.analysis.grammar.lookarounds import is_plain_terminal, plain_terminal
from socore._constraints.analysis.grammar.source import Place
from socore._errors import ConstraintError
from socore._plugins.rules.expression import (
    NOTHING,
    Characters,
    Either,
    Expression,
    Rule,
    Series,
    Times,
    characters,
    shared,
    within,
)
from socore._plugins.rules.patterns import from_tree
from socore._regex import classes, tree
from socore._regex.parser import parse

_DECIMAL = r"([0-9]+\.[0-9]*|\.[0-9]+)"
_EXPONENT = "([eE][+-]?[0-9]+)"
_FLOAT = f"([0-9]+{_EXPONENT}|{_DECIMAL}{_EXPONENT}?)"
_NUMBER = f"([0-9]+|{_DECIMAL}){_EXPONENT}?"
COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": "[0-9]+",
    "SIGNED_INT": "[+-]?[0-9]+",
    "DECIMAL": _DECIMAL,
    "_EXP": _EXPONENT,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "NUMBER": _NUMBER,
    "SIGNED_NUMBER": f"[+-]?{_NUMBER}",
    "_STRING_INNER": ".*?",
    "_STRING_ESC_INNER": r"([^\\\n]|\\.)*?",
    "ESCAPED_STRING": r'"([^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[a-zA-Z]",
    "WORD": "[a-zA-Z]+",
    "CNAME": "[_a-zA-Z][_a-zA-Z0-9]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(\r?\n)+",
    "SH_COMMENT": "#.*",
    "CPP_COMMENT": "//.*",
    "C_COMMENT": r"/\*([^*]|\*+[^*/])*\*+/",
    "SQL_COMMENT": "--.*",
}

_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)")
_ESCAPES = dict(zip('nrtfb"/\\', '\n\r\t\f\b"/\\', strict=True))
_LAYOUT = re.compile(r"(\\.|\[\^?\]?(?:[^\]\\]|\\.)*\])|\s+|#.*")
"""What the flag `x` leaves out, after the escapes and classes in which it does not."""
_SET_OPERATION = re.compile(r"(?:&&|--|~~)(?=\[|\\[pP])")


def read_string(written: str, place: Place) -> str:
    """Read what stands between the quotes. An unknown escape keeps its backslash."""
    text = _ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)) if m[1][1:] else _ESCAPES.get(m[1], m[0]), written)
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise place.error("half of a surrogate pair") from None


def in_any_case(text: str) -> Expression:
    return from_tree(tree.seq(*(classes.in_any_case(tree.chars([(ord(one),) * 2])) for one in text)))


def read_range(first: str, last: str, place: Place) -> Expression:
    low, high = read_string(first, place), read_string(last, place)
    if len(low) != 1 or len(high) != 1 or low > high:
        raise place.error("a range that does not lead from one character up to another")
    return characters(within([(ord(low), ord(high))]))


class Terminals:
    """Look-arounds and lazy quantifiers reach across the regexes of a terminal, so it is resolved whole."""

    def __init__(self) -> None:
        self.conditions: dict[Rule, tree.Expr] = {}
        """The rules that admit more than their terminals do, each with the terminal."""
        self._unresolved: dict[Rule, tree.Expr] = {}
        self._plain: dict[Rule, bool | None] = {}

    def regex(self, pattern: str, flags: str, place: Place) -> Expression:
        if operation := _SET_OPERATION.search(pattern):
            raise place.extension(operation[0])
        if unknown := set(flags) - set("imsux"):
            raise place.error(f"the unknown regex flag {min(unknown)!r}")
        if "x" in flags or pattern.startswith("(?x)"):
            pattern = _LAYOUT.sub(lambda found: found[1] or "", pattern.removeprefix("(?x)"))
        flags = flags.replace("x", "")
        try:
            expr = parse(f"(?{flags}){pattern}" if flags else pattern, python=True)
        except ConstraintError as error:
            problem = error.message.rpartition("does not parse: ")[2].rpartition(" at position")[0]
            raise place.error(f"a regex that does not parse ({problem})") from None
        if is_plain_terminal(expr):
            return shared(from_tree(expr))
        if any(isinstance(one, tree.Backreference) for one in tree.descendants(expr)):
            raise place.error("a back-reference, which no grammar can enforce,")
        placeholder = Rule(NOTHING)
        self._unresolved[placeholder] = expr
        return placeholder

    def resolved(self, terminal: Expression, place: Place) -> Expression:
        """Return plain rules for a whole terminal."""
        if self._is_plain(terminal, place):
            return terminal
        expr = self._tree(terminal)
        plain, exact = plain_terminal(expr)
        rule = Rule(from_tree(plain))
        if not exact:
            self.conditions[rule] = expr
        return rule

    def _is_plain(self, expression: Expression, place: Place) -> bool:
        rules = list(rules_in(expression))
        for rule in rules:
            if rule not in self._plain:
                self._plain[rule] = None
                self._plain[rule] = rule not in self._unresolved and self._is_plain(rule.body, place)
            if self._plain[rule] is None:
                raise place.error("a terminal that recurs, as only a rule in lower case may,")
        return all(self._plain[rule] for rule in rules)

    def _tree(self, expression: Expression) -> tree.Expr:
        match expression:
            case str():
                return tree.literal(expression)
            case Characters(ranges):
                return tree.chars(ranges)
            case Series(parts):
                return tree.seq(*map(self._tree, parts))
            case Either(options):
                return tree.alt(*map(self._tree, options))
            case Times(part, least, most):
                return tree.repeat(self._tree(part), least, most)
            case Rule(body):
                return self._unresolved.get(expression) or self._tree(body)
        raise TypeError(expression)
