"""The tree that says what a reply may be.

Nodes match bytes, not tokens: one token may end one node and begin the next.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias
from typing import Literal as OneOf

from attrs import evolve, field, frozen


@frozen
class _Node:
    param: str | None = field(default=None, eq=False, repr=False, kw_only=True)
    """The request field that the node came from, for error messages."""


@frozen
class JsonSchema(_Node):
    """One JSON value, with no whitespace before or after it.

    A backend is given the schema in normal form (see examples/backend-phrases). Each node is a document of
    its own: its references mean nothing in another node.
    """

    schema: Mapping[str, Any]
    max_whitespace: int = field(default=32, kw_only=True)
    """The longest run of whitespace between two JSON tokens. 0 means one line with ", " and ": "."""
    whitespace_pattern: str | None = field(default=None, kw_only=True)
    """A regex for what stands between two JSON tokens. It replaces `max_whitespace`."""


@frozen
class Regex(_Node):
    """Text that the pattern matches whole. A backend is given it in portable form."""

    pattern: str


@frozen
class Grammar(_Node):
    """Text derived from `root` (GBNF) or `start` (Lark)."""

    source: str
    syntax: OneOf["gbnf", "lark"]


@frozen
class Literal(_Node):
    """Exactly this text, written with ordinary tokens even where it looks like a special one."""

    text: str


@frozen
class SpecialToken(_Node):
    """One special token that is not an end token."""

    id: int


@frozen
class FreeText(_Node):
    """Any text, the empty one too, in which none of `excludes` occurs.

    A marker cannot begin inside the text and end in the next node either, so
    `Concat((FreeText(("</a>",)), Literal("</a>")))` ends at the first marker.
    """

    excludes: tuple[str, ...] = ()


@frozen
class StructuralTag(_Node):
    """A format in xgrammar's structural tag language for which this tree has no node."""

    format: Mapping[str, Any]


@frozen
class Concat(_Node):
    """Each part, one after another."""

    parts: tuple["Constraint", ...]


@frozen
class Choice(_Node):
    """Any one of the options."""

    options: tuple["Constraint", ...]


@frozen
class Repeat(_Node):
    """`part`, from `min` to `max` times. No `max` means no limit."""

    part: "Constraint"
    min: int = 0
    max: int | None = None


Constraint: TypeAlias = (
    JsonSchema
    | Regex
    | Grammar
    | Literal
    | SpecialToken
    | FreeText
    | StructuralTag
    | Concat
    | Choice
    | Repeat
)


ABILITIES = frozenset(
    {"choice", "compose", "gbnf", "json_schema", "lark", "regex", "special_token", "structural_tag"}
)
"""Those of a backend that are about constraints."""


def nodes(constraint: Constraint) -> Iterator[Constraint]:
    """Yield every node of the tree, parents first."""
    yield constraint
    match constraint:
        case Concat(children) | Choice(children):
            for child in children:
                yield from nodes(child)
        case Repeat(part):
            yield from nodes(part)


def map_children(node: Constraint, change: Callable[[Constraint], Constraint]) -> Constraint:
    """Return the node with `change` applied to each of its children, in order."""
    match node:
        case Concat(parts):
            return evolve(node, parts=tuple(map(change, parts)))
        case Choice(options):
            return evolve(node, options=tuple(map(change, options)))
        case Repeat(part):
            return evolve(node, part=change(part))
    return node


def choice_options(constraint: Constraint | None) -> list[str]:
    """Return the options of a `choice`, or none for any other constraint."""
    options = constraint.options if isinstance(constraint, Choice) else ()
    texts = [node.text for node in options if isinstance(node, Literal)]
    return texts if len(texts) == len(options) else []


def abilities_needed(constraint: Constraint) -> Iterator[tuple[str, str]]:
    """Yield an ability for each node, with what needs it where the name alone does not tell."""
    options = constraint.options if isinstance(constraint, Choice) else [constraint]
    if all(isinstance(one, Literal) for one in options):
        yield "choice", ""
        return
    for node in nodes(constraint):
        match node:
            case JsonSchema():
                yield "json_schema", ""
            case Regex():
                yield "regex", ""
            case Grammar():
                yield node.syntax, ""
            case SpecialToken():
                yield "special_token", ""
            case StructuralTag():
                yield "structural_tag", f"needed for the format {node.format.get('type')!r}"
            case _:
                yield "compose", "needed for tool calls and tags"
