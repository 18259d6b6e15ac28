"""Read an ECMA-262 pattern, by code points, with the leniency of its Annex B.

Python syntax that has no other meaning there is read too: `(?P<name>`, `(?P=name)`, `(?#...)`,
`(?ims)`, `\\A`, `\\Z`, `\\UXXXXXXXX` and `{,n}`. So are POSIX classes such as `[[:alpha:]]`, which
nobody writes for their ECMA meaning.
"""

import re
from typing import NoReturn

from socore._errors import ConstraintError
from socore._regex import classes
from socore._regex.tree import (
    ANY,
    EMPTY,
    LAST_CHARACTER,
    Anchor,
    Backreference,
    Chars,
    Expr,
    Group,
    Lazy,
    Look,
    alt,
    chars,
    repeat,
    seq,
)

MAX_GROUP_DEPTH = 50

POSIX_CLASS = re.compile(r"\[:(\^?)([A-Za-z]{1,32}):\]")

_COLLATING = re.compile(r"\[([.=])\w{1,32}\1\]")
_OPERATORS = frozenset("*+?{\\([.^$")
_QUANTIFIER = re.compile(r"[*+?]|\{(?:([0-9]+)|([0-9]+),|([0-9]*),([0-9]+))\}")
_LOOK = re.compile(r"\?(<?)([=!])")
_NAME = re.compile(r"\?P?<([\w$]+)>")
_FLAGS = re.compile(r"\?([aimsu]*)(?:-([ims]+))?([:)])")
_COMMENT = re.compile(r"\(\?#[^)]*\)")
_REFERENCE = re.compile(r"\\([1-9][0-9]{0,3})|\\k<([\w$]{1,256})>|\(\?P=(\w{1,256})\)")
_PROPERTY = re.compile(r"([pP])(?:\{(\w[\w -]*(?:= *\w[\w -]*)?)\}|([A-Z]))")
_SURROGATE_PAIR = re.compile(r"u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_HEX = re.compile(r"x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|[ux]\{([0-9a-fA-F]{1,8})\}")
_OCTAL = re.compile(r"[0-3][0-7]{0,2}")
_CONTROL = re.compile(r"c([A-Za-z])")
_NAMED_ESCAPES = {"b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}

_DOT = classes.LINE_END.inverse()
_PYTHON_DOT = chars([(10, 10)]).inverse()
_IN_WORD = (Look(classes.WORD, True, False), Look(classes.WORD, False, False))  # Behind, then ahead.
_OUT_OF_WORD = (Look(classes.WORD, True, True), Look(classes.WORD, False, True))
_ASSERTIONS = {
    r"\b": alt(seq(_IN_WORD[0], _OUT_OF_WORD[1]), seq(_OUT_OF_WORD[0], _IN_WORD[1])),
    r"\B": alt(seq(*_IN_WORD), seq(*_OUT_OF_WORD)),
    r"\A": Anchor(end=False),
    r"\Z": Anchor(end=True),
    r"\z": Anchor(end=True),
}


def parse(source: str, max_depth: int | None = MAX_GROUP_DEPTH, *, python: bool = False) -> Expr:
    """Return the tree of `source`, or raise ConstraintError with the cause and the position.

    With `python`, as in Lark, laziness is kept, and `.`, `\\w` and `[]` have Python's meaning.
    """
    first = _Parser(source, max_depth, python, referenced=set())
    expr = first.pattern()
    if not first.references:
        return expr
    # Only now is it known which groups have to be kept.
    numbers = {first.number_of(name, position) for position, name in first.references.items()}
    return _Parser(source, max_depth, python, referenced=numbers, names=first.names).pattern()


class _Parser:
    def __init__(
        self,
        source: str,
        max_depth: int | None,
        python: bool,
        referenced: set[int],
        names: dict[str, int] | None = None,
    ) -> None:
        self.source = source
        self.max_depth = max_depth
        self.python = python
        self.position = 0
        self.referenced = referenced
        self.names = names or {}
        self.references: dict[int, str] = {}
        self.sealed: dict[int, range] = {}
        """For a group inside a look-around, the positions that the innermost one spans."""
        self.groups = 0
        self.depth = 0
        self.flags: set[str] = set()

    def fail(self, problem: str, position: int | None = None) -> NoReturn:
        place = self.position if position is None else position
        shown = self.source if len(self.source) <= 80 else self.source[:77] + "..."
        raise ConstraintError(f"The regex {shown!r} does not parse: {problem} at position {place}.")

    def number_of(self, name: str, position: int) -> int:
        number = int(name) if name.isdecimal() else self.names.get(name, 0)
        if not 1 <= number <= self.groups:
            self.fail(f"there is no group {name} for the back-reference", position)
        if number in self.sealed and position not in self.sealed[number]:
            # What it captures there depends on laziness and on the order of alternatives. Trees keep neither.
            self.fail(f"a reference to group {name} from outside its look-around is not supported", position)
        return number

    def pattern(self) -> Expr:
        expr = self.alternatives()
        if self.peek():
            self.fail("unmatched ')'")
        return expr

    def peek(self, length: int = 1) -> str:
        return self.source[self.position : self.position + length]

    def take(self, text: str) -> bool:
        found = self.source.startswith(text, self.position)
        self.position += len(text) * found
        return found

    def scan(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.source, self.position):
            self.position = found.end()
        return found

    def alternatives(self) -> Expr:
        options = [self.sequence()]
        while self.take("|"):
            options.append(self.sequence())
        return alt(*options)

    def sequence(self) -> Expr:
        parts = []
        while self.peek() not in ("", "|", ")"):
            if not self.scan(_COMMENT):
                parts.append(self.quantified(self.atom()))
        return seq(*parts)

    def quantified(self, atom: Expr) -> Expr:
        found = self.scan(_QUANTIFIER)
        if not found:
            return atom
        if len(found[0]) > 24:
            self.fail("the repeat count is too large", found.start())
        exact, at_least, low, high = found.groups()
        least = int(exact or at_least or low or found[0] == "+")
        most = int(exact or high) if exact or high else 1 if found[0] == "?" else None
        if most is not None and least > most:
            self.fail(f"the counts in {found[0]} are out of order", found.start())
        if self.take("?") and self.python:  # Otherwise laziness does not change which texts match.
            return Lazy(atom, least, most)
        return repeat(atom, least, most)

    def atom(self) -> Expr:
        start = self.position
        if self.source[start] not in _OPERATORS:
            return self.cased(_as_chars(self.character()))
        if self.scan(_QUANTIFIER):
            self.fail("nothing to repeat", start)
        if found := self.scan(_REFERENCE):
            name = found[1] or found[2] or found[3]
            self.references[start] = name
            number = int(name) if name.isdecimal() else self.names.get(name, 0)
            return Backreference(number, any_case="i" in self.flags)
        if assertion := _ASSERTIONS.get(self.peek(2)):
            self.position += 2
            return assertion
        if self.take("("):
            return self.group(start)
        if self.take("["):
            return self.character_class(start)
        if self.take("."):
            return ANY if "s" in self.flags else _PYTHON_DOT if self.python else _DOT
        if self.take("^") or self.take("$"):
            end = self.source[start] == "$"
            return Look(_DOT, behind=not end, negative=True) if "m" in self.flags else Anchor(end)
        return self.cased(_as_chars(self.character()))

    def group(self, start: int) -> Expr:
        outer_flags, groups_before = self.flags, self.groups
        look = self.scan(_LOOK)
        flags = None if look else self.scan(_FLAGS)
        number = 0 if look or flags else self.capture()
        if flags:
            self.flags = (self.flags | set(flags[1])) - set(flags[2] or "")
            if flags[3] == ")":
                return EMPTY
        self.depth += 1
        if self.max_depth and self.depth > self.max_depth:
            self.fail(f"groups are nested more than {self.max_depth} deep", start)
        body = self.alternatives()
        if not self.take(")"):
            self.fail("unclosed '('", start)
        self.depth -= 1
        self.flags = outer_flags
        if look:
            for inner in range(groups_before + 1, self.groups + 1):
                self.sealed.setdefault(inner, range(start, self.position))
            return Look(body, behind=bool(look[1]), negative=look[2] == "!")
        return Group(body, number) if number in self.referenced else body

    def capture(self) -> int:
        self.groups += 1
        if named := self.scan(_NAME):
            self.names[named[1]] = self.groups
        elif self.peek() == "?":
            self.fail(f"'({self.peek(2)}' is not supported")
        return self.groups

    def character_class(self, start: int) -> Chars:
        if (bare := POSIX_CLASS.match(self.source, start)) and bare[2] in classes.POSIX:
            self.fail(f"a POSIX class needs two pairs of brackets, as in [{bare[0]}],", start)
        negated = self.take("^")
        ranges = self.class_member() if self.python and self.peek() == "]" else []
        while not self.take("]"):
            if not self.peek():
                self.fail("unclosed '['", start)
            ranges += self.class_member()
        members = self.cased(chars(ranges))
        return members.inverse() if negated else members

    def class_member(self) -> list[tuple[int, int]]:
        start = self.position
        low = self.class_atom()
        if self.peek(2) in ("-]", "-") or not self.take("-"):
            return [*_as_chars(low).ranges]
        high = self.class_atom()
        if isinstance(low, Chars) or isinstance(high, Chars):  # As in [\w-.], where the dash is itself.
            return [*_as_chars(low).ranges, (ord("-"), ord("-")), *_as_chars(high).ranges]
        if low > high:
            self.fail("the range is out of order", start)
        return [(low, high)]

    def class_atom(self) -> int | Chars:
        if self.peek() != "[":
            return self.character()
        if found := self.scan(_COLLATING):
            self.fail(f"the POSIX collating element {found[0]} is not supported", found.start())
        if not (found := self.scan(POSIX_CLASS)):
            return self.character()
        if found[2] not in classes.POSIX:
            self.fail(f"unknown POSIX class {found[0]}", found.start())
        members = self.cased(classes.POSIX[found[2]])
        return members.inverse() if found[1] else members

    def cased(self, members: Chars) -> Chars:
        return classes.in_any_case(members) if "i" in self.flags else members

    def character(self) -> int | Chars:
        if self.take("\\"):
            return self.escape()
        self.position += 1
        return ord(self.source[self.position - 1])

    def escape(self) -> int | Chars:
        start = self.position - 1
        if found := self.scan(_PROPERTY):
            members = classes.unicode_property(found[2] or found[3])
            if members is None:
                self.fail(f"unknown Unicode property {found[2] or found[3]!r}", start)
            return members if found[1] == "p" else members.inverse()
        if found := self.scan(_SURROGATE_PAIR):
            return ord(bytes.fromhex(found[1] + found[2]).decode("utf-16-be"))
        if (found := self.scan(_HEX)) and (code := int(found[found.lastindex or 0], 16)) <= LAST_CHARACTER:
            return code
        if found:
            self.fail("the code point is too large", start)
        if found := self.scan(_OCTAL):
            return int(found[0], 8)
        if found := self.scan(_CONTROL):
            return ord(found[1]) % 32
        letter = self.peek()
        self.position += 1
        if letter in classes.SHORTHANDS:
            return classes.unicode_shorthand(letter) if self.python else classes.SHORTHANDS[letter]
        if letter in _NAMED_ESCAPES:
            return _NAMED_ESCAPES[letter]
        if not letter or (letter.isascii() and letter.isalnum()):
            self.fail(f"unknown escape '\\{letter}'", start)
        return ord(letter)


def _as_chars(member: int | Chars) -> Chars:
    return member if isinstance(member, Chars) else chars([(member, member)])
