"""What the caller's schema allows at each place in a reply, before any backend has loosened it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, reduce
from typing import Any, NamedTuple

from attrs import field, frozen

from socore._constraints.analysis.schema.alternatives import Alternative, Table, tabulate
from socore._constraints.analysis.schema.forms import Place
from socore._constraints.analysis.schema.members import Members
from socore._constraints.analysis.schema.node import IN_PLACE, Node, identity, kind_of
from socore._constraints.analysis.schema.validation import plain_validator

_APPLYING = IN_PLACE - {"not", "if"}
_RULE_NAMES = {"enum": "`enum`", "pattern": "its `format` or `pattern`", "allOf": "its `format` or `pattern`"}
_MAX_REMEMBERED = 1024
"""Children of one place. A model may make up any number of keys."""


class BrokenRule(NamedTuple):
    keyword: str
    words: str
    """How a message names it."""


class _Subschema(NamedTuple):
    """One of the caller's subschemas, as far as `x-quote` goes. Numbers stand for others."""

    quote: bool | str
    also: list[int]
    members: Members


@frozen(eq=False)
class _Document:
    table: Table
    subschemas: list[_Subschema]
    """Empty if none of them asks for a quote."""
    known: dict[Hashable, Expectation] = field(factory=dict)

    def at(self, rows: Iterable[int], applying: Iterable[int], quoted: Iterable[bool | str]) -> Expectation:
        numbers = list(applying)
        seen = set(numbers)
        for number in numbers:
            numbers += (fresh := set(self.subschemas[number].also) - seen)
            seen |= fresh
        quotes = frozenset(filter(None, [*quoted, *(self.subschemas[n].quote for n in seen)]))
        key = (frozenset(rows), frozenset(seen), quotes)
        return self.known.get(key) or self.known.setdefault(key, Expectation(self, *key))


@frozen(eq=False, slots=False)
class Expectation:
    """The union of the alternatives for one value. Where no value may stand, `kinds` is empty."""

    _document: _Document = field(repr=False)
    _rows: frozenset[int]
    _applying: frozenset[int]
    _quotes: frozenset[bool | str]
    """The `x-quote` of each subschema that may apply here, and of an array that this is an item of."""
    _children: dict[str | int, Expectation] = field(factory=dict, init=False, repr=False)

    @cached_property
    def quote(self) -> bool:
        """Whether a string or a number here must be a quote. An enum's option is the schema's own word."""
        return bool(self._quotes) and not self.listed

    @property
    def shares_words(self) -> bool:
        """Whether a quote here may have words that another has."""
        return "shared" in self._quotes

    @property
    def has_quotes(self) -> bool:
        """Whether `x-quote` stands anywhere in the schema."""
        return bool(self._document.subschemas)

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Integers are of the kind `number`."""
        return frozenset(each.kind for each in self._alternatives)

    @cached_property
    def options(self) -> tuple[Any, ...]:
        """The values of `enum` and `const`. A lone `null`, or both booleans, count as kinds instead."""
        values = (value for each in self._alternatives for value in each.keywords.get("enum", ()))
        return tuple({identity(value): value for value in values}.values())

    @cached_property
    def free_text(self) -> bool:
        """Whether any string at all is valid."""
        return any(each.keywords == {"type": "string"} and each.exact for each in self._alternatives)

    @cached_property
    def is_constant(self) -> bool:
        """Whether just one value is valid."""
        return len(self.listed) == 1

    @cached_property
    def listed(self) -> tuple[Any, ...]:
        """All the valid values, if `enum` and `const` leave no others but null."""
        if not all("enum" in each.keywords or each.kind == "null" for each in self._alternatives):
            return ()
        return (*self.options, None) if "null" in self.kinds and None not in self.options else self.options

    @cached_property
    def keys(self) -> frozenset[str]:
        """Those that the schema lists for an object here."""
        return frozenset(key for each in self._alternatives for key in each.properties)

    def required(self, key: str) -> bool:
        """Whether some alternative requires the key."""
        return any(key in each.required for each in self._alternatives)

    def accepts(self, scalar: Any) -> bool:
        """Test a scalar against types, options, lengths, patterns, formats and bounds."""
        kind = kind_of(scalar)
        return any(each.accepts(scalar) for each in self._alternatives if each.kind == kind)

    def broken_rule(self, value: Any) -> BrokenRule:
        """Find what a value that is not accepted breaks."""
        kind = kind_of(value)
        for keywords in (each.keywords for each in self._alternatives if each.kind == kind):
            for name, setting in keywords.items():
                if not plain_validator({name: setting}).is_valid(value):
                    return BrokenRule(name, _RULE_NAMES.get(name, f"`{name}: {setting}`"))
        types = sorted({each.keywords.get("type", each.kind) for each in self._alternatives})
        words = f"`type: {' or '.join(types)}`" if types else "the schema, which has no place for it"
        return BrokenRule("type", words)

    def is_only_too_long(self, text: str) -> bool:
        """Whether `text` is past a `maxLength`, and no format or pattern says what it should look like."""
        return any(
            len(text) > each.keywords.get("maxLength", len(text)) and not each.keywords.keys() & _RULE_NAMES
            for each in self._alternatives
        )

    @property
    def any_item(self) -> Expectation:
        """For the items of an array that have no place of their own, or else for its first."""
        rest = self.child(max((len(each.prefix) for each in self._alternatives), default=0))
        return rest if rest.kinds else self.child(0)

    def at(self, path: Iterable[str | int]) -> Expectation:
        return reduce(Expectation.child, path, self)

    def child(self, step: str | int) -> Expectation:
        """Go to the value under a key or an index."""
        if (child := self._children.get(step)) is None:
            kind, subschemas = "array" if isinstance(step, int) else "object", self._document.subschemas
            child = self._document.at(
                (each.member(step) for each in self._alternatives if each.kind == kind),
                (below for number in self._applying for below in subschemas[number].members.below(step)),
                self._quotes if kind == "array" else (),
            )
            if len(self._children) < _MAX_REMEMBERED:
                self._children[step] = child
        return child

    @cached_property
    def _alternatives(self) -> tuple[Alternative, ...]:
        return tuple(each for row in sorted(self._rows) for each in self._document.table[row])


def build_expectation(root: Place, nodes: list[Node]) -> Expectation:
    """Return the expectation for the whole reply. The first of `nodes` is the schema's root."""
    table, row = tabulate(root, lambda place: place.forms, {})
    if not any(node.quote for node in nodes):
        return _Document(table, []).at((row,), (), ())
    numbers = {node: number for number, node in enumerate(nodes)}
    return _Document(table, [_subschema(node, numbers) for node in nodes]).at((row,), (0,), ())


def _subschema(node: Node, numbers: Mapping[Node, int]) -> _Subschema:
    also = [numbers[child] for keyword in _APPLYING for child in node.under(keyword)]
    return _Subschema(node.quote, also, Members(node, numbers))
