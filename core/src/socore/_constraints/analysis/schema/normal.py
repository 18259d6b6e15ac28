"""Build the normal form of a schema: every term that the root can reach gets a place."""

from collections import defaultdict
from typing import Any

from attrs import evolve

from socore._constraints.analysis.schema.arrays import array_forms
from socore._constraints.analysis.schema.forms import ANY, NEVER, Form, Place
from socore._constraints.analysis.schema.node import Clause, Node, Term, is_false, schema_error, simplified
from socore._constraints.analysis.schema.objects import closed, object_forms
from socore._constraints.analysis.schema.scalars import number_form, string_forms
from socore._constraints.analysis.schema.shapes import Arrays, Numbers, Objects, Shape, Strings
from socore._constraints.analysis.schema.solver import Solver
from socore._errors import ConstraintError

MAX_FURTHER_PATTERNS = 16
"""Over all the alternatives for one value. A lexer that intersects many more takes seconds to build."""

_WHY_LOOSE = {
    "pattern": "it has a look-behind or a back-reference, or is too intricate for a grammar",
    "format": "no pattern describes this format",
    "uniqueItems": "a grammar cannot remember earlier items",
    "contains": "the matching items may stand at too many positions",
    "oneOf": "the options overlap in ways that no grammar of a modest size tells apart",
}


def normal_form(root: Node, solver: Solver, *, close_objects: bool) -> Place:
    """Return the root's place, or raise if no value can fill it."""
    builder = _Builder(solver, close_objects)
    place = builder.place((root,))
    for each, term in builder.pending:
        each.forms = builder.forms(term)
    places = [each for each, _ in builder.pending]
    filled = _filled(places)
    if place not in filled and close_objects:  # Closing must never be what leaves no value.
        return normal_form(root, solver, close_objects=False)
    if place not in filled:
        raise _unsatisfiable(place, filled)
    for each in places:
        each.forms = [_trimmed(form, filled) for form in each.forms if filled.issuperset(_needs(form))]
    return place


class _Builder:
    def __init__(self, solver: Solver, close_objects: bool) -> None:
        self.solver = solver
        self.close_objects = close_objects
        self.places: dict[frozenset[Node], Place] = {}
        self.pending: list[tuple[Place, Term]] = []

    def place(self, term: Term) -> Place:
        term = simplified(term)
        if not term or is_false(term):
            return NEVER if term else ANY
        key = frozenset(term)
        if key not in self.places:
            self.places[key] = Place([], term[0].pointer)
            self.pending.append((self.places[key], term))
        return self.places[key]

    def forms(self, term: Term) -> list[Form]:
        shapes = self.narrowed(term) if self.close_objects else self.solver.shapes(term)
        forms = [form for shape in _with_enums_joined(shapes) for form in self.forms_of(shape)]
        if sum(len(form.keywords.get("allOf", ())) for form in forms) > MAX_FURTHER_PATTERNS:
            forms = [_with_first_pattern(form) if "allOf" in form.keywords else form for form in forms]
        return [evolve(form, loose=_reasons(form.shape)) if form.shape.loose else form for form in forms]

    def narrowed(self, term: Term) -> list[Shape]:
        """Return the term's shapes with their objects closed."""
        union = self.solver.expander.expand_term(term)
        nested = term is not self.pending[0][1]
        given = [shape for shape in union.get("object", ()) if isinstance(shape, Objects)]
        objects = self.solver.solve(term, (closed(each, self.solver, nested=nested) for each in given))
        if not any(map(self.solver.is_possible, objects)):  # Only another key can set the options apart.
            opened = self.solver.solve(term, given)
            objects = [
                closed(each, self.solver, nested=nested)
                if isinstance(each, Objects) and not each.loose
                else each
                for each in opened
            ]
        others = [shape for kind, shapes in union.items() if kind != "object" for shape in shapes]
        # `properties` without `type` is meant to describe an object.
        if any(map(self.solver.is_possible, objects)) and all(shape.declared is not None for shape in given):
            others = [shape for shape in others if shape.sources]
        return objects + self.solver.solve(term, others)

    def forms_of(self, shape: Shape) -> list[Form]:
        if shape.values is not None:
            return [_enum_form(shape, list(shape.values.values()))]
        match shape:
            case Objects():
                return object_forms(shape, self.solver, self.place)
            case Arrays():
                return array_forms(shape, self.solver, self.place, narrow=self.close_objects)
            case Strings():
                return string_forms(shape)
            case Numbers():
                return [number_form(shape)]
        return [Form({"type": shape.kind}, shape)]


def _enum_form(shape: Shape, values: list[Any]) -> Form:
    if len(values) == {"null": 1, "boolean": 2}.get(shape.kind):
        return Form({"type": shape.kind}, shape)
    whole = shape.kind == "number" and all(isinstance(value, int) for value in values)
    return Form({"type": "integer" if whole else shape.kind, "enum": values}, shape)


def _with_first_pattern(form: Form) -> Form:
    shape = form.shape
    loosened = shape.loosened(*shape.origins("pattern", "format"), *shape.cuts)
    return evolve(form.changed("allOf"), shape=loosened)


def _with_enums_joined(shapes: list[Shape]) -> list[Shape]:
    enums = defaultdict(list)
    for shape in shapes:
        if shape.values is not None:
            enums[shape.kind].append(shape)
    joined = [
        evolve(
            group[0],
            values={key: value for each in group for key, value in (each.values or {}).items()},
            sources=frozenset().union(*(each.sources for each in group)),
            cuts=frozenset().union(*(each.cuts for each in group)),
        )
        for group in enums.values()
    ]
    return joined + [shape for shape in shapes if shape.values is None]


def _reasons(shape: Shape) -> dict[Clause, str]:
    return {
        each: _WHY_LOOSE.get(each.keyword, "it has no exact rewrite of a modest size") for each in shape.loose
    }


def _needs(form: Form) -> list[Place]:
    keywords = form.keywords
    positions = [*keywords.get("prefixItems", ()), keywords.get("items", ANY)][: keywords.get("minItems", 0)]
    return positions + [keywords["properties"][key] for key in keywords.get("required", ())]


def _filled(places: list[Place]) -> set[Place]:
    """Return the places that some finite value can fill."""
    waiting: dict[Place, list[tuple[Place, Form]]] = defaultdict(list)
    missing: dict[Form, int] = {}
    found = [ANY]
    for place in places:
        for form in place.forms:
            needs = {ANY, *_needs(form)}
            missing[form] = len(needs)
            for need in needs:
                waiting[need].append((place, form))
    filled = {ANY}
    for need in found:
        for place, form in waiting[need]:
            missing[form] -= 1
            if not missing[form] and place not in filled:
                filled.add(place)
                found.append(place)
    return filled


def _trimmed(form: Form, filled: set[Place]) -> Form:
    """End an array before its first item that cannot exist, and unlist what a closed object cannot have."""
    keywords = form.keywords
    if all(place in filled for place in form.places()):
        return form
    if keywords["type"] == "array":
        prefix = keywords.get("prefixItems", [])
        length = next((index for index, place in enumerate(prefix) if place not in filled), len(prefix))
        kept = {"prefixItems": prefix[:length]} if length else {}
        return form.changed("prefixItems", "items", **kept, maxItems=length)
    if keywords.get("additionalProperties", ANY) in filled or "patternProperties" in keywords:
        return form
    possible = {key: place for key, place in keywords.get("properties", {}).items() if place in filled}
    return form.changed(properties=possible)


def _unsatisfiable(root: Place, filled: set[Place]) -> ConstraintError:
    place, seen = root, set()
    while place.forms and place not in seen:
        seen.add(place)
        cause = next(need for need in _needs(place.forms[0]) if need not in filled)
        place = Place([], place.pointer) if cause is NEVER else cause
    why = "each must contain another, without end" if place.forms else "its keywords rule out every one"
    return schema_error(place.pointer, f"no value can satisfy the schema: {why}.")
