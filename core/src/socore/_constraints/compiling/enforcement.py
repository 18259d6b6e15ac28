"""Shares a constraint out between one backend's grammar and the checks on the text. It runs in a worker."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

from attrs import evolve, field, frozen

from socore._constraints.analysis import regex
from socore._constraints.analysis.grammar import analyse
from socore._constraints.analysis.grammar.parser import Parser
from socore._constraints.analysis.schema import validator
from socore._constraints.analysis.schema.alternatives import Table
from socore._constraints.analysis.schema.key_order import Unordered, kept_in_order, unorder
from socore._constraints.analysis.schema.lowering import Lowered, lower
from socore._constraints.analysis.schema.notes import Note
from socore._constraints.analysis.whitespace import whitespace_only
from socore._constraints.compiling.options import Policy
from socore._constraints.compiling.refusal import Refusal
from socore._constraints.decoding.checks.rules import Rules
from socore._errors import ConstraintError
from socore._plugins.constraint import (
    ABILITIES,
    Choice,
    Constraint,
    Grammar,
    JsonSchema,
    Regex,
    SpecialToken,
    StructuralTag,
    abilities_needed,
    map_children,
    nodes,
)
from socore._plugins.matcher import Unsupported
from socore._plugins.registry import Plugin
from socore._plugins.subschemas import subschemas
from socore._plugins.vocabulary import Vocabulary
from socore._regex.tree import Chars, descendants

MAX_DIGITS = 32
"""Before the point of a number, and again after it, unless the schema itself mentions a longer one."""

_LONG_NUMBER = re.compile(r"(?<=[ \[-])([0-9.]{20,})|(?<=[0-9]e[-+])([0-9]{2,3})(?=[,\]}])")


@frozen(kw_only=True)
class LeafChecks:
    """What the checks need to know of a leaf."""

    notes: tuple[Note, ...] = ()
    rules: Callable[..., Rules] | None = None
    """For JSON. It lacks only `original`, whose validators cannot leave the worker."""
    keys: tuple[Table, int] | None = None
    """What the key rules follow, if the grammar leaves any object of the constraint to them."""
    parser: Parser | None = None


@frozen
class Enforcement:
    """What one backend's grammar enforces of a constraint, and what is left to the checks."""

    constraint: Constraint
    """What the backend is given."""
    leaves: Mapping[int, LeafChecks] = field(factory=dict)
    ordered: Constraint | None = None
    """`constraint` with all keys in the schema's order, if that is another and the caller can do with it."""

    def in_order(self, reason: str) -> Enforcement | None:
        """Return what to try if the backend cannot compile `constraint`."""
        note = kept_in_order("", reason)
        leaves = {
            node: evolve(leaf, keys=None, notes=(*leaf.notes, note)) if leaf.keys else leaf
            for node, leaf in self.leaves.items()
        }
        return Enforcement(self.ordered, leaves) if self.ordered else None

    def kept_in_order(self) -> str | None:
        """Say why some object keeps the schema's order of keys, though `key_order` would free it."""
        notes = (note for leaf in self.leaves.values() for note in leaf.notes if note.keyword == "key_order")
        return next((f"At #{note.pointer}, {note.reason}." for note in notes), None)

    def special_ids(self) -> frozenset[int]:
        """The special tokens that the constraint names."""
        own = frozenset(node.id for node in nodes(self.constraint) if isinstance(node, SpecialToken))
        return own.union(*(leaf.parser.special_ids for leaf in self.leaves.values() if leaf.parser))

    def checked(self) -> list[tuple[int, Note]]:
        """What is left to the text, each with its node."""
        notes = ((node, note) for node, leaf in self.leaves.items() for note in leaf.notes)
        return [(node, note) for node, note in notes if note.tier == "checked"]


def make_enforcement(
    constraint: Constraint, policy: Policy, plugin: Plugin, options: Mapping[str, Any], vocabulary: Vocabulary
) -> Enforcement:
    """Raise a Refusal if there is none."""
    lowering = _Lowering(policy, plugin, options, vocabulary)
    _check_abilities(constraint, plugin)
    enforcement = Enforcement(lowering.lowered(constraint), lowering.leaves)
    if not isinstance(constraint, JsonSchema) and (findings := lowering.unsupported(enforcement.constraint)):
        raise Refusal(cannot_enforce(findings[0].feature, None, findings[0].reason))
    opaque = (
        isinstance(one, StructuralTag) or (isinstance(one, Grammar) and not lowering.leaves[node].parser)
        for node, one in enumerate(nodes(constraint))
    )
    if (checked := enforcement.checked()) and any(opaque):
        node, note = checked[0]
        why = "beside a library's own syntax it cannot be checked on the text"
        raise Refusal(cannot_enforce(note.keyword, note.pointer, why), note.pointer, node)
    return lowering.unordered(enforcement)


def cannot_enforce(feature: str, pointer: str | None, reason: str = "") -> str:
    return (
        f"cannot enforce `{feature}`"
        + (f" at {pointer}" if pointer else "")
        + (f" ({reason})" if reason else "")
    )


class _Lowering:
    def __init__(
        self, policy: Policy, plugin: Plugin, options: Mapping[str, Any], vocabulary: Vocabulary
    ) -> None:
        self._vocabulary = vocabulary
        self.leaves: dict[int, LeafChecks] = {}
        self._policy, self._plugin, self._options = policy, plugin, options
        self._numbers = count()
        self._schemas: dict[int, tuple[JsonSchema, Lowered]] = {}

    def unsupported(self, constraint: Constraint) -> Sequence[Unsupported]:
        return self._plugin.call("validate_grammar", constraint=constraint, options=self._options) or ()

    def lowered(self, constraint: Constraint) -> Constraint:
        node = next(self._numbers)
        try:
            return self._lowered(constraint, node)
        except ConstraintError as error:
            raise Refusal(error.message, error.pointer, node, error.param, everywhere=True) from None

    def unordered(self, enforcement: Enforcement) -> Enforcement:
        """Take the order of keys out of the lowered constraint. Only `any` insists on that."""
        if self._policy.key_order == "schema" or not self._schemas:
            return enforcement
        ordered = enforcement.constraint
        obstacle, insists = _order_obstacle(ordered), self._policy.key_order == "any"
        results = {node: self._unordered(*pair, obstacle) for node, pair in self._schemas.items()}
        frees = any(result.freed for result in results.values())
        for node, result in results.items():
            if insists and result.kept:
                note = result.kept[0]
                raise Refusal(cannot_enforce("key_order", note.pointer, note.reason), note.pointer, node)
            leaf = self.leaves[node]
            self.leaves[node] = evolve(
                leaf, notes=leaf.notes + result.kept, keys=result.table() if frees else None
            )
        schemas = {id(self._schemas[node][0]): result.schema for node, result in results.items()}
        return Enforcement(
            _with_schemas(ordered, schemas), self.leaves, ordered if frees and not insists else None
        )

    def _unordered(self, leaf: JsonSchema, lowered: Lowered, obstacle: str) -> Unordered:
        return unorder(
            lowered.written,
            self._policy.key_order,
            lambda schema: self.unsupported(evolve(leaf, schema=schema)),
            recursion=not self._plugin.description.abilities.isdisjoint({"recursion", "gbnf", "lark"}),
            obstacle=obstacle,
        )

    def _lowered(self, constraint: Constraint, node: int) -> Constraint:
        match constraint:
            case JsonSchema():
                return self._schema(constraint, node)
            case Regex():
                return self._regex(constraint, node)
            case Grammar():
                return self._grammar(constraint, node)
            case Choice(()):
                raise ConstraintError("A choice must not be empty.")
        return map_children(constraint, self.lowered)

    def _grammar(self, leaf: Grammar, node: int) -> Grammar:
        leaf, parser = analyse(leaf, self._vocabulary)
        note = Note("grammar", "", "checked", "a look-around sees past its own terminal")
        self.leaves[node] = LeafChecks(notes=(note,) if parser and parser.conditions else (), parser=parser)
        return leaf

    def _regex(self, leaf: Regex, node: int) -> Regex:
        pattern, exact = regex.portable(leaf.pattern)
        regex.matches(leaf.pattern, "")  # the server builds this too, and cannot be killed
        note = Note("regex", "", "checked", "no grammar has its look-arounds or back-references")
        self.leaves[node] = LeafChecks(notes=() if exact else (note,))
        return evolve(leaf, pattern=pattern)

    def _schema(self, leaf: JsonSchema, node: int) -> JsonSchema:
        pattern, blanks = self._policy.whitespace_pattern, self._policy.max_whitespace
        shaped = evolve(
            leaf,
            max_whitespace=blanks,
            whitespace_pattern=None if pattern is None else whitespace_only(pattern),
        )

        def unsupported(schema: Mapping[str, Any]) -> Sequence[Unsupported]:
            findings = self.unsupported(evolve(shaped, schema=schema))
            for finding in findings:
                if not finding.pointer:  # not a keyword, so no rewriting would help
                    raise Refusal(cannot_enforce(finding.feature, None, finding.reason), node=node)
            return findings

        lowered = lower(leaf.schema, unsupported, close_objects=self._policy.close_objects)
        for note in lowered.notes:
            if note.tier == "refused":
                reason = cannot_enforce(note.keyword, note.pointer, note.reason)
                raise Refusal(reason, note.pointer, node, notes=lowered.notes)
        validator(leaf.schema)  # the server builds this too, and cannot be killed
        rules = partial(
            Rules,
            check_tree=lowered.check_tree,
            expectation=lowered.expectation,
            open_keys=any(_has_open_keys(one) for _, one in subschemas(lowered.written.schema)),
            max_blanks=max(blanks, 1) if pattern is None else sys.maxsize,
            max_digits=max(_digits_mentioned(leaf.schema)),
        )
        self.leaves[node] = LeafChecks(notes=lowered.notes, rules=rules)
        result = evolve(shaped, schema=lowered.written.schema)
        self._schemas[node] = (result, lowered)
        return result


def _order_obstacle(constraint: Constraint) -> str:
    """Say why the core could not tell where the JSON values in a reply begin, if so."""
    for node in nodes(constraint):
        if isinstance(node, Grammar | StructuralTag):
            return "the schema stands beside a grammar"
        parts = (
            descendants(regex.language(node.pattern, search=False).expr) if isinstance(node, Regex) else ()
        )
        if any(isinstance(part, Chars) and ord("{") in part for part in parts):
            return "the schema stands beside a regex that can match `{`"
    return ""


def _with_schemas(node: Constraint, schemas: Mapping[int, Mapping[str, Any]]) -> Constraint:
    """Give each JSON leaf the schema that stands under its `id`."""
    if isinstance(node, JsonSchema):
        return evolve(node, schema=schemas[id(node)])
    return map_children(node, lambda child: _with_schemas(child, schemas))


def _check_abilities(constraint: Constraint, plugin: Plugin) -> None:
    """A backend that declares no constraints is taken at the word of its `validate_grammar`."""
    declared = plugin.description.abilities & ABILITIES
    for node, (ability, use) in enumerate(abilities_needed(constraint)):
        if declared and ability not in declared:
            raise Refusal(cannot_enforce(ability, None, use), node=node)


def _has_open_keys(schema: Mapping[str, Any]) -> bool:
    """Whether this subschema of the normal form lets the model make up a key, in it or in its items."""
    if "enum" in schema:
        return False
    if schema.get("type") == "object":
        return schema.get("additionalProperties") is not False or "patternProperties" in schema
    return "items" not in schema if schema.get("type") == "array" else not schema


def _digits_mentioned(schema: object) -> Iterator[int]:
    yield MAX_DIGITS
    for digits, exponent in _LONG_NUMBER.findall(json.dumps(schema)):
        yield len(digits) + 1 if digits else int(exponent) + 18
