"""Turns a caller's constraint into the route that inspectors follow."""

from collections.abc import Mapping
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
from socore._constraints.decoding.checks.route import LeafRoute
from socore._plugins.constraint import (
    Choice,
    Constraint,
    FreeText,
    Grammar,
    JsonSchema,
    Literal,
    Regex,
    SpecialToken,
    nodes,
)


def assemble(
    constraint: Constraint, leaves: Mapping[int, LeafChecks], named: Mapping[int, bytes]
) -> tuple[LeafRoute, LeafRoute | None]:
    """Return the route of the checks, and that of the key rules if the grammar leaves anything to them.

    `leaves` counts in the order of `nodes`, and `named` has the bytes of its special tokens.
    """
    checks = {id(node): leaves[number] for number, node in enumerate(nodes(constraint)) if number in leaves}
    reader = partial(_reader, checks=checks, named=named)

    def key_reader(leaf: Constraint) -> Reader:
        if isinstance(leaf, Regex):
            return BracelessRegexReader(leaf.pattern, exact=True)
        keys = checks[id(leaf)].keys if isinstance(leaf, JsonSchema) else None
        return KeyReader(*keys) if keys else reader(leaf)

    has_keys = any(leaf.keys for leaf in leaves.values())
    return LeafRoute(constraint, reader), LeafRoute(constraint, key_reader) if has_keys else None


def _reader(leaf: Constraint, checks: Mapping[int, LeafChecks], named: Mapping[int, bytes]) -> Reader:
    match leaf:
        case JsonSchema(schema):
            rules = checks[id(leaf)].rules
            assert rules is not None
            return JsonReader(rules(original=Original(schema)))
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
