"""Expand a node's references and applicators into a union of shapes, within fixed limits.

The subschemas of properties and items stay as terms, to be expanded when their turn comes. That is what
lets recursive schemas be merged.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from itertools import product, zip_longest
from typing import TypeAlias

from attrs import evolve

from socore._constraints.analysis.schema.node import (
    FALSE,
    IN_PLACE,
    KINDS,
    TRUE,
    Node,
    Term,
    identity,
    simplified,
)
from socore._constraints.analysis.schema.own_keywords import own_shapes
from socore._constraints.analysis.schema.shapes import EVERY, Arrays, Exclusion, KeyRule, Objects, Shape

MAX_ALTERNATIVES = 48
"""How many shapes of one kind a rewrite may make of one. Past it, the keyword is checked on the text."""
MAX_UNION = 4096
"""How many shapes of one kind nested `anyOf`s may add up to."""

Union: TypeAlias = dict[str, list[Shape]]
"""The shapes of each kind. A kind without any is left out."""

_EVERYTHING: Union = {kind: [shape] for kind, shape in EVERY.items()}
_UNEVALUATED = {"object": "unevaluatedProperties", "array": "unevaluatedItems"}


class CircularError(Exception):
    """A question about a node came up while that node was being expanded."""


class Expander:
    def __init__(self, is_possible: Callable[[Shape], bool], afford: Callable[[int], bool]) -> None:
        self._is_possible = is_possible
        self._afford = afford
        self._unions: dict[tuple[Node, bool], Union] = {}
        self._begun: set[tuple[Node, bool]] = set()

    def expand(self, node: Node, annotated: bool = False) -> Union:
        """With `annotated`, shapes also record which keys and items count as evaluated."""
        key = (node, annotated)
        if key not in self._unions:
            if key in self._begun:
                raise CircularError
            self._begun.add(key)
            try:
                self._unions[key] = self._expand(node, annotated)
            finally:
                self._begun.remove(key)
        return self._unions[key]

    def expand_term(self, term: Term) -> Union:
        union = _EVERYTHING
        for node in term:
            keyword = next((keyword for keyword in node.keywords if keyword in IN_PLACE), "type")
            union = self._both(union, self.expand(node), node, keyword)
        return union

    def _expand(self, node: Node, annotated: bool) -> Union:
        unevaluated = {kind: keyword for kind, keyword in _UNEVALUATED.items() if keyword in node.keywords}
        union = {kind: [shape] for kind, shape in own_shapes(node).items()}
        for keyword in node.keywords:
            for factor in self._factors(node, keyword, annotated or bool(unevaluated)):
                union = self._both(union, factor, node, keyword)
        for kind in unevaluated.keys() & union.keys():
            union = union | {kind: [_rest_constrained(each, node, unevaluated[kind]) for each in union[kind]]}
        return union

    def _factors(self, node: Node, keyword: str, annotated: bool) -> Iterator[Union]:
        """Yield the unions whose intersection is what one keyword adds to the node's own shapes."""
        value = node.keywords[keyword]
        match keyword:
            case "properties":  # Keys take their order from where this stands among the applicators.
                yield _if_object(Objects(declared=tuple(value)))
            case "$ref" | "allOf":
                yield from self._gathered([self.expand(c, annotated) for c in node.under(keyword)], node)
            case "anyOf":
                branches = [self.expand(child, annotated) for child in value]
                yield _either(branches, node, keyword) | (self._overlaps(branches, node) if annotated else {})
            case "oneOf":
                branches = [self.expand(child, annotated) for child in value]
                unsure = [kind for kind in KINDS if not _plainly_apart([each.get(kind) for each in branches])]
                alone = (
                    _excluding(branch, Exclusion(node, keyword, child), unsure)
                    for branch, child in zip(branches, value, strict=True)
                )
                yield _either(alone, node, keyword)
            case "not":
                yield _excluding(_EVERYTHING, Exclusion(node, keyword))
            case "if" if annotated or "then" in node.keywords or "else" in node.keywords:
                then = self.expand(node.keywords.get("then", TRUE), annotated)
                otherwise = self.expand(node.keywords.get("else", TRUE), annotated)
                holds = self._both(self.expand(value, annotated), then, node, keyword)
                yield _either([holds, _excluding(otherwise, Exclusion(node, keyword))], node, keyword)
            case "dependentRequired":
                for key, others in value.items():
                    present = Objects(required=tuple(dict.fromkeys((key, *others))))
                    yield _if_object(_without(key), present)
            case "dependentSchemas":
                for key, child in value.items():
                    holds = self._both(self.expand(child, annotated), _with(key), node, keyword)
                    yield _if_object(_without(key), *holds.get("object", ()))

    def _gathered(self, factors: list[Union], node: Node) -> list[Union]:
        """Merge a long list of plain schemas by halves. One by one, it would take quadratic time."""
        if len(factors) < 16 or any(len(shapes) > 1 for factor in factors for shapes in factor.values()):
            return factors
        while len(factors) > 1:
            pairs = zip_longest(factors[::2], factors[1::2], fillvalue=_EVERYTHING)
            factors = [self._both(left, right, node, "allOf") for left, right in pairs]
        return factors

    def _both(self, left: Union, right: Union, node: Node, keyword: str) -> Union:
        if left is _EVERYTHING:
            return right
        met = {}
        for kind in left:
            shapes = self.product(left[kind], right.get(kind, []))
            if shapes is None:
                shapes = [shape.loosened(node.origin(keyword, kind)) for shape in left[kind]]
            if shapes:
                met[kind] = shapes
        return met

    def product(self, left: list[Shape], right: list[Shape]) -> list[Shape] | None:
        """Intersect each with each. None means that the result would be too large."""
        if not (left and right):
            return []
        for one, other in ((left, right), (right, left)):
            if one == [EVERY[one[0].kind]]:
                return other
        multiplies = len(left) > 1 and len(right) > 1
        if not self._afford(len(left) * len(right)) and multiplies:
            return None
        shapes = []
        for first, second in product(left, right):
            shape = first.meet(second)
            if shape and (not multiplies or self._is_possible(shape)):
                shapes.append(shape)
                if len(shapes) > max(MAX_ALTERNATIVES, len(left), len(right)):
                    return None
        return shapes

    def _overlaps(self, branches: list[Union], node: Node) -> Union:
        """Give every set of an `anyOf`'s branches a shape, since all that hold count as evaluating."""
        found = {}
        for kind in _UNEVALUATED:
            shapes: list[Shape] = []
            for branch in branches:
                common = self.product(shapes, branch.get(kind, []))
                if common is None or len(shapes) > MAX_ALTERNATIVES:
                    shapes = [EVERY[kind].loosened(node.origin("anyOf", kind))]
                    break
                shapes += [*branch.get(kind, ()), *common]
            if shapes:
                found[kind] = shapes
        return found


def _either(branches: Iterable[Union], node: Node, keyword: str) -> Union:
    merged: dict[str, dict[Shape, None]] = {}
    for branch in branches:
        for kind, shapes in branch.items():
            merged.setdefault(kind, {}).update(dict.fromkeys(shapes))
    limit = max(MAX_UNION, len(node.under(keyword)))
    return {
        kind: list(shapes) if len(shapes) <= limit else [EVERY[kind].loosened(node.origin(keyword, kind))]
        for kind, shapes in merged.items()
    }


def _excluding(union: Union, exclusion: Exclusion, kinds: Container[str] = KINDS) -> Union:
    return union | {
        kind: [evolve(shape, exclusions=(*shape.exclusions, exclusion)) for shape in shapes]
        for kind, shapes in union.items()
        if kind in kinds
    }


def _plainly_apart(branches: list[list[Shape] | None]) -> bool:
    """Recognise, in linear time, lists of constants and objects that a tag tells apart."""
    present = [shapes for shapes in branches if shapes]
    if len(present) <= 1:
        return True
    first = present[0][0]
    for key in first.required if isinstance(first, Objects) else (None,):
        tags = [[_tags(shape, key) for shape in shapes] for shapes in present]
        if all(map(all, tags)):
            sets = [set().union(*each) for each in tags]
            if sum(map(len, sets)) == len(set().union(*sets)):
                return True
    return False


def _tags(shape: Shape, key: str | None) -> set[Hashable]:
    """Return the few values that a shape, or its member under `key`, may have. Empty means any."""
    if key is None or not isinstance(shape, Objects):
        return set(shape.values or ())
    for node in simplified(shape.member(key)) if key in shape.required else ():
        if values := [node.keywords["const"]] if "const" in node.keywords else node.keywords.get("enum"):
            return set(map(identity, values))
    return set()


def _if_object(*shapes: Shape) -> Union:
    return {kind: list(shapes) if kind == "object" else _EVERYTHING[kind] for kind in KINDS}


def _with(key: str) -> Union:
    return {"object": [Objects(required=(key,))]}


def _without(key: str) -> Objects:
    return Objects(properties={key: (FALSE,)})


def _rest_constrained(shape: Shape, node: Node, keyword: str) -> Shape:
    """Apply `unevaluatedProperties` or `unevaluatedItems` to the keys or items that the shape omits."""
    origin, rest = node.origin(keyword, shape.kind), node.keywords[keyword]
    cuts = shape.cuts | {origin}
    if isinstance(shape, Arrays) and not shape.items:
        unknown = shape.loose or shape.contains
        return shape.loosened(origin) if unknown else evolve(shape, items=(rest,), cuts=cuts)
    if isinstance(shape, Objects) and not any(rule.other for rule in shape.rules):
        patterns = {pattern: TRUE for rule in shape.rules for pattern in rule.patterns}
        rule = KeyRule(frozenset(shape.declared or ()), patterns, rest)
        return shape.loosened(origin) if shape.loose else evolve(shape, rules=(*shape.rules, rule), cuts=cuts)
    return shape
