"""A constraint that is ready for the engine."""

import re
from functools import lru_cache

from attrs import field, frozen

from socore._constraints.decoding.checks.route import LeafRoute
from socore._constraints.decoding.key_order import KeyRules
from socore._plugins.constraint import Constraint
from socore._plugins.matcher import CompiledGrammar
from socore._plugins.vocabulary import Vocabulary

_BROKEN = re.compile("([\udc80-\udcff])")


@frozen(kw_only=True, eq=False)
class Prepared:
    """A compiled grammar with the checks that go with it. Any number of sequences may share one."""

    constraint: Constraint = field(repr=False)
    """The caller's own tree."""
    grammar: CompiledGrammar = field(repr=False)
    route: LeafRoute = field(repr=False)
    vocabulary: Vocabulary = field(repr=False)
    abilities: frozenset[str]
    backend: str
    fallback_reason: str | None = None
    """Why the first choice of backend did not run."""
    checked_on_text: tuple[str, ...] = ()
    """The keywords that the grammar leaves to the inspector."""
    special_ids: frozenset[int] = frozenset()
    """The special tokens that the constraint names."""

    key_rules: KeyRules | None = field(default=None, repr=False)
    """What the grammar leaves to the core of keys and their order. It is part of the mask."""
    kept_in_order: str | None = None
    """Why some object keeps the schema's order of keys, though `key_order` would free it."""


def encode_bytes(vocabulary: Vocabulary, data: bytes) -> list[int]:
    """Tokenise text that may begin or end inside a character. A byte with no token gives an end token."""
    tokens: list[int] = []
    for index, run in enumerate(_BROKEN.split(data.decode(errors="surrogateescape"))):
        if index % 2:
            tokens.append(single_bytes(vocabulary).get(ord(run) - 0xDC00, vocabulary.end_ids[0]))
        elif run:
            tokens += vocabulary.encode(run)
    return tokens


@lru_cache(maxsize=4)
def single_bytes(vocabulary: Vocabulary) -> dict[int, int]:
    """The token for each byte that has one to itself."""
    ordinary = (pair for pair in enumerate(vocabulary.tokens) if pair[0] not in vocabulary.special_ids)
    return {data[0]: token for token, data in ordinary if len(data) == 1}
