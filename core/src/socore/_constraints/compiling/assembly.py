"""Turns a caller's constraint into the route that inspectors follow."""

from collections.abc import Callable, Mapping
from functools import partial

from socore._constraints.compiling.enforcement import LeafChecks
from socore._constraints.decoding.checks.grammar import GrammarReader
from socore._constraints.decoding.checks.json_text import JsonReader
from socore._constraints.decoding.checks.keys import KeyReader
from socore._constraints.decoding.checks.leaves import (
    BracelessRegexReader,
    FreeTextReader,
    Reader,
    RegexReader,
    WordsReader,
)
from socore._constraints.decoding.checks.original import Original
from socore._constraints.decoding.checks.route import Route
from socore._constraints.decoding.checks.rules import Rules
from socore._plugins.constraint import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    Grammar,
    JsonSchema,
    Literal,
    Regex,
    Repeat,
    SpecialToken,
    StructuralTag,
    nodes,
)


def assemble(constraint: Constraint, leaves: Mapping[int, LeafChecks], named: Mapping[int, bytes]) -> Route:
    """`leaves` counts in the order of `nodes`, and `named` has the bytes of its special tokens."""
    return _route(constraint, partial(_reader, checks=_by_id(constraint, leaves), named=named))


def key_route(
    constraint: Constraint, leaves: Mapping[int, LeafChecks], named: Mapping[int, bytes]
) -> Route | None:
    """Return the route that the key rules follow, or None if the grammar leaves nothing to them."""
    checks = _by_id(constraint, leaves)

    def reader(leaf: Constraint) -> Reader:
        if isinstance(leaf, Regex):
            return BracelessRegexReader(leaf.pattern, exact=True)
        keys = checks[id(leaf)].keys if isinstance(leaf, JsonSchema) else None
        return KeyReader(*keys) if keys else _reader(leaf, checks, named)

    return _route(constraint, reader) if any(leaf.keys for leaf in leaves.values()) else None


def _by_id(constraint: Constraint, leaves: Mapping[int, LeafChecks]) -> dict[int, LeafChecks]:
    return {id(node): leaves[number] for number, node in enumerate(nodes(constraint)) if number in leaves}


def _route(constraint: Constraint, reader: Callable[[Constraint], Reader]) -> Route:
    readers: dict[int, Reader] = {}
    pending = [constraint]
    for node in pending:
        match node:
            case Choice(options) if not all(isinstance(option, Literal) for option in options):
                pending += options
            case Concat(parts):
                pending += parts
            case Repeat(part):
                pending.append(part)
            case _ if id(node) not in readers:
                readers[id(node)] = reader(node)
    opaque = any(
        isinstance(node, StructuralTag)
        or (isinstance(one := readers.get(id(node)), GrammarReader) and one.opaque)
        for node in pending
    )
    return Route(constraint, readers, opaque=opaque)


def _reader(leaf: Constraint, checks: Mapping[int, LeafChecks], named: Mapping[int, bytes]) -> Reader:
    match leaf:
        case JsonSchema(schema):
            enforcement = checks[id(leaf)]
            assert enforcement.expectation is not None
            rules = Rules(
                original=Original(schema),
                check_tree=enforcement.check_tree,
                expectation=enforcement.expectation,
                max_blanks=enforcement.max_blanks,
                max_digits=enforcement.max_digits,
                open_keys=enforcement.open_keys,
            )
            return JsonReader(rules)
        case Regex(pattern):
            return RegexReader(pattern, exact=not checks[id(leaf)].notes)
        case Grammar():
            notes = (note for each in checks.values() for note in each.notes)
            required = any(note.tier == "checked" for note in notes)
            return GrammarReader(checks[id(leaf)].parser, required=required)
        case Literal() | Choice():
            return WordsReader(one.text.encode() for one in nodes(leaf) if isinstance(one, Literal))
        case SpecialToken(token):
            return WordsReader([named[token]])
        case FreeText(excludes):
            # Were a special token taken for free text, what follows it would go unchecked.
            return FreeTextReader([*map(str.encode, excludes), *named.values()])
    return FreeTextReader()
