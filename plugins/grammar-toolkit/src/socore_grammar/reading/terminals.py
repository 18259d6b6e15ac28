"""Lark's terminals: strings, ranges and regexes, and those of its `common` library."""

import re

from socore.backend.rules import Expression, Rule, characters, read_regex, resolve_terminal, shared, within

from .endless import rules_in
from .source import Place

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
    return read_regex(f"(?i){re.escape(text)}")


def read_range(first: str, last: str, place: Place) -> Expression:
    low, high = read_string(first, place), read_string(last, place)
    if len(low) != 1 or len(high) != 1 or low > high:
        raise place.error("a range that does not lead from one character up to another")
    return characters(within([(ord(low), ord(high))]))


def read_flagged_regex(pattern: str, flags: str, place: Place) -> Expression:
    if operation := _SET_OPERATION.search(pattern):
        raise place.extension(operation[0])
    if unknown := set(flags) - set("imsux"):
        raise place.error(f"the unknown regex flag {min(unknown)!r}")
    if "x" in flags or pattern.startswith("(?x)"):
        pattern = _LAYOUT.sub(lambda found: found[1] or "", pattern.removeprefix("(?x)"))
    flags = flags.replace("x", "")
    try:
        return shared(read_regex(f"(?{flags}){pattern}" if flags else pattern))
    except ValueError as error:
        raise place.error(str(error)) from None


class Terminals:
    """Look-arounds and lazy quantifiers reach across the regexes of a terminal, so it is resolved whole."""

    def __init__(self) -> None:
        self._plain: dict[Rule, bool | None] = {}

    def resolved(self, terminal: Expression, place: Place) -> Expression:
        """Return plain rules for a whole terminal."""
        return terminal if self._is_plain(terminal, place) else resolve_terminal(terminal)

    def _is_plain(self, expression: Expression, place: Place) -> bool:
        rules = list(rules_in(expression))
        for rule in rules:
            if rule not in self._plain:
                self._plain[rule] = None
                self._plain[rule] = rule.regex is None and self._is_plain(rule.body, place)
            if self._plain[rule] is None:
                raise place.error("a terminal that recurs, as only a rule in lower case may,")
        return all(self._plain[rule] for rule in rules)
