"""The forms of objects: which keys may be written, in which order, and with which values."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from attrs import evolve

from socore._constraints.analysis import regex
from socore._constraints.analysis.regex import automaton
from socore._constraints.analysis.schema.expansion import MAX_ALTERNATIVES
from socore._constraints.analysis.schema.forms import ANY, NEVER, Form, Place
from socore._constraints.analysis.schema.node import FALSE, IN_PLACE, TRUE, Node, Term, is_false, simplified
from socore._constraints.analysis.schema.scalars import counts, string_forms
from socore._constraints.analysis.schema.shapes import KeyRule, Objects, Strings
from socore._constraints.analysis.schema.solver import Solver
from socore._regex.printer import to_pattern
from socore._regex.tree import ANY as ANY_CHARACTER
from socore._regex.tree import (
    ANYTHING,
    NOTHING,
    Expr,
    alt,
    both,
    complement,
    length_range,
    literal,
    repeat,
)

MAX_LISTED_NAMES = 256
"""Up to this many, the values of an `enum` under `propertyNames` are listed as optional properties."""


def closed(shape: Objects, solver: Solver, *, nested: bool) -> Objects:
    """Forbid unlisted keys, if the schema lists properties and neither mentions nor needs any others."""
    if shape.declared is None or shape.names or any(rule.other for rule in shape.rules):
        return shape
    if nested and not (shape.declared or shape.rules):  # Generators write a free-form object in this way.
        return shape
    # A keyword that is left to the checks may call for keys that the shape does not know of.
    extra = _mentioned(origin.node for origin in shape.loose)
    shape = evolve(shape, properties=dict.fromkeys(extra, ()) | dict(shape.properties)) if extra else shape
    if shape.least > len(shape.required) and not _has_enough_keys(shape, solver):
        return shape
    patterns = {pattern: TRUE for rule in shape.rules for pattern in rule.patterns}
    return evolve(shape, rules=(*shape.rules, KeyRule(frozenset(shape.listed()), patterns, FALSE)))


def _has_enough_keys(shape: Objects, solver: Solver) -> bool:
    """Whether the listed keys, or a pattern with no end of keys, can surely meet `minProperties`."""
    return shape.least <= sum(not solver.is_empty(shape.member(key)) for key in shape.listed()) or any(
        length_range(regex.language(pattern, search=True).expr)[1] == math.inf
        and not solver.is_empty((node,))
        for rule in shape.rules
        for pattern, node in rule.patterns.items()
    )


def _mentioned(holders: Iterable[Node]) -> list[str]:
    nodes = sorted(set(holders), key=lambda node: node.pointer)
    seen = set(nodes)
    keys: list[str] = []
    for node in nodes:
        keys += (*node.keywords.get("properties", ()), *node.keywords.get("required", ()))
        keys += (key for names in node.keywords.get("dependentRequired", {}).values() for key in names)
        fresh = [c for keyword, c in node.edges() if keyword in IN_PLACE - {"not"} and c not in seen]
        seen.update(fresh)
        nodes += fresh
    return keys


class _Region(NamedTuple):
    """Keys that match the same ones of an object's patterns."""

    keys: Expr
    matched: frozenset[str]


def object_forms(shape: Objects, solver: Solver, place: Callable[[Term], Place]) -> list[Form]:
    names: Expr = ANYTHING
    if shape.names:
        shape, names = _with_names(shape, solver)
    members = {key: shape.member(key) for key in shape.listed()}
    other = simplified(tuple(rule.other for rule in shape.rules if rule.other))
    patterns: dict[Expr, Term] = {}
    if shape.is_finite or names == NOTHING or shape.most <= len(shape.required):
        other = (FALSE,)
    elif names != ANYTHING or any(rule.patterns for rule in shape.rules):
        found = _exact_patterns(shape, members, names, other)
        if found is None:
            shape = shape.loosened(*shape.origins("patternProperties", "propertyNames"), *shape.cuts)
        patterns, other = _rough_patterns(shape) if found is None else found
    if shape.most <= len(shape.required):
        members = {key: term for key, term in members.items() if key in shape.required}
    finite = is_false(other) and not patterns
    properties = {key: place(term) for key, term in members.items() if not (finite and is_false(term))}
    keywords: dict[str, Any] = {
        "properties": properties,
        "required": list(shape.required),
        "patternProperties": {keys: place(term) for keys, term in patterns.items()},
    }
    keywords = {"type": "object"} | {keyword: value for keyword, value in keywords.items() if value}
    if place(other) is not ANY:
        keywords["additionalProperties"] = place(other)
    if any(properties.get(key, NEVER) is NEVER for key in shape.required):
        return []
    capacity = len(properties) if finite else math.inf
    if finite and shape.least and shape.least > sum(not solver.is_empty(term) for term in members.values()):
        return []
    return [Form(keywords | counts(shape, "Properties", len(shape.required), capacity), shape)]


def _with_names(shape: Objects, solver: Solver) -> tuple[Objects, Expr]:
    """Apply `propertyNames` to the listed keys, and return the other keys that it allows."""
    origins = shape.origins("propertyNames")
    properties = dict(shape.properties)
    properties |= {key: (FALSE,) for key in shape.listed() if not solver.accepts(shape.names, key)}
    options: list[Expr] = []
    exact = True
    for each in solver.shapes(shape.names):
        if not isinstance(each, Strings):
            continue
        if each.values is not None and len(each.values) <= MAX_LISTED_NAMES:
            properties |= {key: () for key in each.values.values() if key not in properties}
        elif each.values is not None:
            options += map(literal, each.values.values())
        else:
            for form in string_forms(each):
                keywords = form.keywords
                lengths = repeat(ANY_CHARACTER, keywords.get("minLength", 0), keywords.get("maxLength"))
                first = keywords.get("pattern", ANYTHING)
                whole = automaton.plain(both(first, lengths, *keywords.get("allOf", ())))
                options.append(first if whole is None else whole)
                exact &= whole is not None and not form.shape.loose
    shape = evolve(shape, properties=properties, cuts=shape.cuts.union(origins))
    return shape if exact else shape.loosened(*origins), alt(*options)


def _exact_patterns(
    shape: Objects, members: dict[str, Term], names: Expr, other: Term
) -> tuple[dict[Expr, Term], Term] | None:
    """Return patterns that no key matches two of, with their terms, and the term for all other keys."""
    sources = dict.fromkeys(pattern for rule in shape.rules for pattern in rule.patterns)
    regions = _regions(sources)
    if regions is None:
        return None
    if names != ANYTHING:
        rest = complement(alt(*(regex.language(source, search=True).expr for source in sources)))
        regions = [_Region(both(names, keys), matched) for keys, matched in (*regions, (rest, frozenset()))]
        other = (FALSE,)
    matches = {key: frozenset(p for p in sources if regex.matches(p, key, search=True)) for key in members}
    patterns = {}
    for keys, matched in regions:
        term = simplified(tuple(node for rule in shape.rules for node in _applying(rule, matched)))
        if keys == ANYTHING:
            return {}, term
        if is_false(term) and is_false(other):
            continue
        # Listed keys are taken out, so that no backend has to merge their subschemas with the pattern's.
        listed = [key for key in members if matches[key] == matched]
        pattern = automaton.plain(both(keys, complement(alt(*map(literal, listed)))))
        if pattern is None and all(set(term) <= set(simplified(members[key])) for key in listed):
            pattern = automaton.plain(keys)
        if pattern is None:
            return None
        if pattern != NOTHING:
            patterns[pattern] = term
    return patterns, other


def _applying(rule: KeyRule, matched: frozenset[str]) -> list[Node]:
    nodes = [node for pattern, node in rule.patterns.items() if pattern in matched]
    return nodes or ([rule.other] if rule.other else [])


def _regions(sources: Iterable[str]) -> list[_Region] | None:
    regions: list[_Region] = []
    for source in sources:
        keys, exact, _ = regex.language(source, search=True)
        if not exact or len(regions) > MAX_ALTERNATIVES:
            return None
        split, fresh = [], keys
        for region in regions:
            if automaton.is_empty(both(region.keys, keys)):
                split.append(region)
            else:
                split.append(_Region(both(region.keys, keys), region.matched | {source}))
                split.append(_Region(both(region.keys, complement(keys)), region.matched))
                fresh = both(fresh, complement(region.keys))
        regions = [
            each
            for each in (*split, _Region(fresh, frozenset((source,))))
            if not automaton.is_empty(each.keys)
        ]
    return regions


def _rough_patterns(shape: Objects) -> tuple[dict[Expr, Term], Term]:
    """Approximate the rules for unlisted keys by at most one pattern. The checks enforce the rest."""
    term = tuple(node for rule in shape.rules for node in rule.any_unlisted)
    for rule in shape.rules:
        if rule.forbids_others:
            keys = alt(*(regex.language(pattern, search=True).expr for pattern in rule.patterns))
            if not any(regex.matches(to_pattern(keys), key) for key in shape.listed()):
                return {keys: term}, (FALSE,)
    return {}, term
