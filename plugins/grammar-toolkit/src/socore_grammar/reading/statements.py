"""Splits a Lark grammar into its definitions, and carries out its directives."""

import re
from collections import deque
from typing import TypeAlias

from attrs import define, field, frozen

from .source import Place
from .terminals import COMMON
from .tokens import REFERENCE

_NAME = r"[A-Za-z_](?:\w|-(?!>))*+"
_STRING = r'(?:[^"\\\n]|\\.)*+'
_TOKEN = re.compile(
    rf"""^[ \t]*(?:%(?P<change>override|extend)[ \t]+)?[?!]*(?P<name_defined>{_NAME})
        (?:\{{(?P<parameters>[\w\s,-]*)\}})? (?:\[capture(?:="\w*")?\])?
        (?:\.[-+]?[0-9]+)? [ \t]*(?P<head>:)(?!:)
      | (?P<blank>[^\S\n]+ | \\?\n | (?://|\#).* | ->[ \t]*{_NAME} | %llguidance\s*\{{\s*\}})
      | %import[ \t]+(?P<library>[\w.]*?)
        (?P<import>\.(?P<one>\w+)(?![\w.])(?:[ \t]*->[ \t]*(?P<alias>\w+))? | [ \t]*\((?P<several>[\w\s,]*)\))
      | (?P<ignore>%ignore\b)
      | (?P<extension>%(?!import|declare|override|extend)\w+ | :: | & | ~(?!\s*[0-9]) | @\w+
          | {_NAME}\[(?:{'"' + _STRING + '"'}|[^\]"\n])*+\][ \t]*: | <\[(?![0-9]+\]>))
      | (?P<name>{_NAME})
      | (?P<range>"(?P<low>{_STRING})"[ \t]*\.\.[ \t]*"(?P<high>{_STRING})")
      | (?P<string>"(?P<text>{_STRING})"(?P<any_case>i(?!\w))?)
      | (?P<regex>/(?P<pattern>(?:[^/\\]|\\[\s\S])++)/(?P<flags>[imslux]*))
      | (?P<token>{REFERENCE})
      | (?P<sign>[()\[\]|*+?] | ~\s*[0-9]+(?:\s*\.\.\s*[0-9]+)?
          | \{{\s*(?:[0-9]+\s*(?:,\s*[0-9]*\s*)?|,\s*[0-9]*\s*)\}})
      | (?P<stray>%\w+|.)""",
    re.VERBOSE | re.MULTILINE,
)

Tokens: TypeAlias = deque[re.Match[str]]


@define(eq=False)
class Definition:
    place: Place
    parameters: tuple[str, ...] = ()
    """A definition that has any is a template."""
    bodies: list[Tokens] = field(factory=list)
    """Its own, and one for each `%extend`."""
    imported: str | None = None
    """The regex of a terminal from `common`."""

    @property
    def terminal(self) -> bool:
        return self.place.rule.isupper()


@frozen
class Statements:
    definitions: dict[str, Definition] = field(factory=dict)
    ignored: list[tuple[Place, Tokens]] = field(factory=list)


def read_statements(source: str) -> Statements:
    statements = Statements()
    body: Tokens | None = None
    for token in _TOKEN.finditer(source):
        place = Place(source, token.start())
        match token.lastgroup:
            case "blank":
                continue
            case "head":
                body = deque()
                _definition(token, statements.definitions).bodies.append(body)
            case "ignore":
                body = deque()
                statements.ignored.append((place, body))
            case "import":
                body = None
                _import(token, place, statements.definitions)
            case "extension":
                raise place.extension(token[0])
            case "stray" if token[0].startswith("%"):
                raise place.error(f"a {token[0][:40]} that cannot be carried out")
            case _ if body is None:
                raise place.error(f"{token[0][:40]!r} where `name:` should be")
            case _:
                body.append(token)
    return statements


def _definition(head: re.Match[str], definitions: dict[str, Definition]) -> Definition:
    name = head["name_defined"]
    place = Place(head.string, head.start("name_defined"), name)
    if head["change"] and name not in definitions:
        raise place.error(f"nothing to {head['change']}")
    if not head["change"] and name in definitions:
        raise place.error("a second definition")
    if head["change"] != "extend":
        definitions[name] = Definition(place, tuple(re.findall(_NAME, head["parameters"] or "")))
    return definitions[name]


def _import(token: re.Match[str], place: Place, definitions: dict[str, Definition]) -> None:
    if token["library"] != "common":
        raise place.error("an import from a library other than `common`")
    for name in re.findall(r"\w+", token["one"] or token["several"]):
        alias = token["alias"] or name
        if name not in COMMON:
            raise place.error(f"an import of {name[:80]!r}, which `common` does not have,")
        if alias in definitions and definitions[alias].imported != COMMON[name]:
            raise place.error(f"a second definition of {alias[:80]!r}")
        definitions[alias] = Definition(Place(place.source, place.offset, alias), imported=COMMON[name])
