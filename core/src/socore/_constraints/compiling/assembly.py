"""Turns a caller's constraint into the route that inspectors follow."""

from collections.abc import Mapping
from itertools import count

from socore._constraints.compiling.enforcement import LeafChecks
from socore._constraints.decoding.checks.json_text import JsonReader
from socore._constraints.decoding.checks.leaves import FreeTextReader, RegexReader, WordsReader
from socore._constraints.decoding.checks.original import Original
from socore._constraints.decoding.checks.route import Fork, Leaf, Loop, Route, Series
from socore._constraints.decoding.checks.rules import Rules
from socore._plugins.constraint import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    JsonSchema,
    Literal,
    Regex,
    Repeat,
    SpecialToken,
)


def assemble(constraint: Constraint, leaves: Mapping[int, LeafChecks], named: Mapping[int, bytes]) -> Route:
    """`leaves` counts in the order of `nodes`, and `named` has the bytes of its special tokens."""
    numbers = count()

    def route(node: Constraint) -> Route:
        number = next(numbers)
        match node:
            case JsonSchema(schema):
                enforcement = leaves[number]
                assert enforcement.expectation is not None
                rules = Rules(
                    original=Original(schema),
                    check_tree=enforcement.check_tree,
                    expectation=enforcement.expectation,
                    max_blanks=enforcement.max_blanks,
                    max_digits=enforcement.max_digits,
                    open_keys=enforcement.open_keys,
                )
                return Leaf(JsonReader(rules))
            case Regex(pattern):
                return Leaf(RegexReader(pattern, exact=not leaves[number].notes))
            case Literal(text):
                return Leaf(WordsReader([text.encode()]))
            case SpecialToken(token):
                return Leaf(WordsReader([named[token]]))
            case FreeText(excludes):
                # Were a special token taken for free text, what follows it would go unchecked.
                return Leaf(FreeTextReader([*map(str.encode, excludes), *named.values()]))
            case Choice(options):
                texts = [option.text.encode() for option in options if isinstance(option, Literal)]
                if len(texts) < len(options):
                    return Fork(tuple(map(route, options)))
                for _ in options:
                    next(numbers)
                return Leaf(WordsReader(texts))
            case Concat(parts):
                return Series(tuple(map(route, parts)))
            case Repeat(part, least, most):
                return Loop(route(part), least, most)
        return Leaf(FreeTextReader())

    return route(constraint)
