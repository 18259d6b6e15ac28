"""Reads GBNF, the grammar language of llama.cpp."""

import re
from collections.abc import Iterator

from attrs import evolve

from socore.backend import Vocabulary
from socore.backend.rules import NOTHING, UNICODE, Expression, Rule, characters, within, without

from .body import Body
from .endless import check_finishes
from .source import Place
from .tokens import REFERENCE, read_reference

_TOKEN = re.compile(
    rf"""(?P<blank>\s+|\#[^\n]*)
      | (?P<head>[\w-]+)\s*::=
      | (?P<extension>\(= | [\w-]+\[[^\]\n]*\]\s*::=)
      | (?P<name>[\w-]+)
      | "(?P<literal>(?:[^"\\]|\\.)*+)"
      | \[(?P<set>(?:[^\]\\]|\\.)*+)\]
      | (?P<any>\.)
      | (?P<token>{REFERENCE})
      | (?P<sign>[()|*+?] | \{{\s*(?:[0-9]+\s*(?:,\s*[0-9]*\s*)?|,\s*[0-9]+\s*)\}})
      | (?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_CHARACTER = r"\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\?."
_MEMBER = re.compile(f"({_CHARACTER})(?:-({_CHARACTER}))?", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_LIBRARY_ESCAPES = "0abefvdDsSwWx"


def read_gbnf(source: str, vocabulary: Vocabulary | None) -> Rule:
    """Return the rule `root`."""
    definitions = _definitions(source)
    rules: dict[str, Rule] = {}
    for head, _ in definitions:
        if head.rule in rules:
            raise head.error("a second definition")
        rules[head.rule] = Rule(NOTHING)
    for head, tokens in definitions:
        body = Body()
        for token in tokens:
            place = Place(source, token.start(), head.rule)
            if token["sign"]:
                body.apply(token["sign"], place)
            elif token["token"]:
                body.add(read_reference(token[0], place, vocabulary))
            else:
                body.add(_atom(token, place, rules))
        rules[head.rule].body = body.finish()
    if "root" not in rules:
        raise ValueError("The grammar has no rule 'root', at which GBNF starts.")
    check_finishes(rules["root"], {rules[head.rule]: head for head, _ in definitions})
    return rules["root"]


def _definitions(source: str) -> list[tuple[Place, list[re.Match[str]]]]:
    definitions: list[tuple[Place, list[re.Match[str]]]] = []
    for token in _TOKEN.finditer(source):
        if token["head"]:
            definitions.append((Place(source, token.start(), token["head"]), []))
        elif token["extension"]:
            raise Place(source, token.start()).extension(token[0])
        elif not token["blank"]:
            if not definitions:
                raise Place(source, token.start()).error(f"{token[0][:40]!r} where `name ::=` should be")
            definitions[-1][1].append(token)
    return definitions


def _atom(token: re.Match[str], place: Place, rules: dict[str, Rule]) -> Expression:
    match token.lastgroup:
        case "name" if token[0] in rules:
            return rules[token[0]]
        case "name" if token[0][0].isupper() and token.string.startswith("(", token.end()):
            raise place.extension(f"{token[0]}(")
        case "name":
            raise place.error(f"the undefined name {token[0][:80]!r}")
        case "literal":
            found = re.compile(_CHARACTER, re.DOTALL).finditer(token.string, *token.span("literal"))
            return "".join(_literal_character(one, place) for one in found)
        case "set":
            negated = token["set"].startswith("^")
            ranges = list(_ranges(token, negated, place))
            return characters(without(UNICODE, ranges) if negated else within(ranges))
        case "any":
            return characters(UNICODE)
    raise place.stray()


def _ranges(token: re.Match[str], negated: bool, place: Place) -> Iterator[tuple[int, int]]:
    for member in _MEMBER.finditer(token.string, token.start("set") + negated, token.end("set")):
        low, high = _code(member, 1, place), _code(member, 2 if member[2] else 1, place)
        if high < low:
            raise evolve(place, offset=member.start()).error(f"the backward range {member[0]!r}")
        yield low, high


def _literal_character(found: re.Match[str], place: Place) -> str:
    code = _code(found, 0, place)
    if 0xD800 <= code <= 0xDFFF:
        raise evolve(place, offset=found.start()).error(f"the surrogate {found[0]}, which is no character,")
    return chr(code)


def _code(found: re.Match[str], group: int, place: Place) -> int:
    written = found[group]
    if len(written) == 1:
        return ord(written)
    if written[1] in _ESCAPES or not written[1].isalnum():
        return ord(_ESCAPES.get(written[1], written[1]))
    if len(written) > 2 and (code := int(written[2:], 16)) <= UNICODE[-1][1]:
        return code
    place = evolve(place, offset=found.start(group))
    if written[1] in _LIBRARY_ESCAPES:
        raise place.extension(written)
    raise place.error(f"the unknown escape {written}")
