"""Fit the normal form to one backend: rewrite exactly what it does not take, or leave that to the checks."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from attrs import evolve, frozen

from socore._constraints.analysis.regex import automaton
from socore._constraints.analysis.schema.check_tree import CheckTree, build_check_tree
from socore._constraints.analysis.schema.expansion import MAX_ALTERNATIVES
from socore._constraints.analysis.schema.expectation import Expectation, build_expectation
from socore._constraints.analysis.schema.forms import (
    ANY,
    NEVER,
    Form,
    Place,
    Rendering,
    either,
    with_patterns,
)
from socore._constraints.analysis.schema.node import Clause, schema_error
from socore._constraints.analysis.schema.normal import normal_form
from socore._constraints.analysis.schema.notes import Note, notes
from socore._constraints.analysis.schema.reader import read
from socore._constraints.analysis.schema.solver import Solver
from socore._plugins.matcher import Unsupported
from socore._regex.tree import ANY as ANY_CHARACTER
from socore._regex.tree import NOTHING, alt, both, complement, literal, repeat

MAX_COUNTED = 256
"""The largest length that is worked into a pattern."""

_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
_TEXT = ("pattern", "allOf", "minLength", "maxLength")
_KEY_COUNTS = ("minProperties", "maxProperties")
_BEHIND = {
    **dict.fromkeys(("pattern", "allOf"), ("pattern", "format", "contentEncoding")),
    **dict.fromkeys(_BOUNDS[:2], _BOUNDS[:2]),
    **dict.fromkeys(_BOUNDS[2:], _BOUNDS[2:]),
    "enum": ("enum", "const"),
    "required": ("required", "dependentRequired"),
}
"""The caller's keywords that one of the normal form may stand for, besides rewritten ones."""


Objections: TypeAlias = Callable[[dict[str, Any]], Sequence[Unsupported]]
"""Lists what a backend would not enforce of a schema."""


@frozen(eq=False, repr=False)
class Lowered:
    written: Rendering
    """Its `schema` is what the backend is to compile, unless one of `notes` is a refusal."""
    notes: tuple[Note, ...]
    check_tree: CheckTree | None
    expectation: Expectation


def lower(raw: bool | Mapping[str, Any], unsupported: Objections, *, close_objects: bool) -> Lowered:
    """Raise ConstraintError, with a pointer, for a schema that is malformed or that nothing satisfies."""
    try:
        graph = read(raw)
        solver = Solver(len(graph.nodes))
        root = normal_form(graph.nodes[0], solver, close_objects=close_objects)
        written, rewritten, refusals = _fitted(root, unsupported)
        return Lowered(
            written,
            (*notes(graph.nodes, {"rewritten": rewritten, "checked": written.loose}), *refusals),
            build_check_tree(graph, written.loose, solver),
            build_expectation(root, graph.nodes),
        )
    except RecursionError:
        raise schema_error("", "its subschemas, references or values are nested too deeply.") from None


def _fitted(root: Place, unsupported: Objections) -> tuple[Rendering, dict[Clause, str], list[Note]]:
    """Return the result, what was rewritten exactly, and the objections that nothing answers."""
    replaced: dict[Form, list[Form]] = {}
    rewritten: dict[Clause, str] = {}

    def answer(finding: Unsupported, form: Form | None, keyword: str) -> bool:
        """Replace the form, or return False: a type, a union or a reference cannot be done without."""
        named = finding.feature == keyword or (finding.feature, keyword) == ("pattern", "allOf")
        if form is None or not named or keyword == "type" or keyword not in form.keywords:
            return False
        if form in replaced:  # The next round will tell if anything is left to do.
            return True
        origins = dict.fromkeys(_behind(form, keyword), finding.reason or "the backend does not enforce it")
        if (forms := _rewritten(form, keyword)) is not None:
            rewritten.update(origins)
            shape = evolve(form.shape, cuts=form.shape.cuts.union(origins))
            replaced[form] = [evolve(each, shape=shape) for each in forms]
        elif origins:
            replaced[form] = [evolve(_loosened(form, keyword), loose={**form.loose, **origins})]
        return form in replaced

    while True:  # Each round makes some form simpler, so the rounds come to an end.
        written = Rendering(root, replaced)
        located = [(finding, *written.locate(finding.pointer)) for finding in unsupported(written.schema)]
        if not [each for each in located if answer(*each)]:
            return written, rewritten, list(dict.fromkeys(_refusal(*each) for each in located))


def _refusal(finding: Unsupported, form: Form | None, keyword: str) -> Note:
    origins = _behind(form, keyword) if form else []
    pointer = min((origin.node.place(origin.keyword)[1] for origin in origins), default="")
    return Note(finding.feature, pointer, "refused", finding.reason)


def _behind(form: Form, keyword: str) -> list[Clause]:
    """Return the caller's keywords that a keyword of the form enforces."""
    shape = form.shape
    origins = [*shape.origins(*_BEHIND.get(keyword, (keyword,))), *shape.cuts]
    if keyword == "maxItems" and form.keywords.get(keyword, math.inf) < shape.most:  # An item cannot exist.
        origins += shape.origins("items", "prefixItems")
    return origins or [node.origin(next(iter(node.keywords)), shape.kind) for node in shape.sources]


def _rewritten(form: Form, keyword: str) -> list[Form] | None:
    """Return forms with the same values that do without the keyword, if there are any."""
    keywords = form.keywords
    if keyword in _TEXT and "pattern" in keywords and len(keywords.keys() & _TEXT) > 1:
        return _as_one_pattern(form)
    if keyword in (*_BOUNDS, "multipleOf") and (candidates := form.shape.candidates()):
        return [evolve(form, keywords={"type": "integer", "enum": candidates})]
    if keyword in _KEY_COUNTS:
        return _by_keys_present(form)
    if keyword == "patternProperties" and keywords.get("additionalProperties", ANY).forms:
        return _with_other_keys_as_pattern(form)
    return None


def _as_one_pattern(form: Form) -> list[Form] | None:
    keywords = form.keywords
    least, most = keywords.get("minLength", 0), keywords.get("maxLength")
    if max(least, most or 0) > MAX_COUNTED:
        return None
    whole = automaton.plain(
        both(keywords["pattern"], *keywords.get("allOf", ()), repeat(ANY_CHARACTER, least, most))
    )
    if whole is None or whole == NOTHING:
        return None
    return [with_patterns(form.changed(*_TEXT), [whole])]


def _with_other_keys_as_pattern(form: Form) -> list[Form] | None:
    keywords = form.keywords
    taken = alt(*keywords["patternProperties"], *map(literal, keywords.get("properties", ())))
    others = automaton.plain(complement(taken))
    if others is None:
        return None
    rest = {} if others == NOTHING else {others: keywords.get("additionalProperties", ANY)}
    return [form.changed(patternProperties=keywords["patternProperties"] | rest, additionalProperties=NEVER)]


def _by_keys_present(form: Form) -> list[Form] | None:
    """Split on each optional key, present or absent, until the number of keys takes care of itself."""
    done: list[Form] = []
    pending = [form]
    while pending:
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            return None
        each = pending.pop()
        keywords = each.keywords
        properties, required = keywords.get("properties", {}), keywords.get("required", [])
        optional = [key for key, place in properties.items() if key not in required and place.forms]
        finite = not keywords.get("additionalProperties", ANY).forms and "patternProperties" not in keywords
        capacity = len(required) + len(optional) if finite else math.inf
        least, most = keywords.get("minProperties", 0), keywords.get("maxProperties", math.inf)
        if least > capacity:
            continue
        if most == len(required):
            kept = {key: place for key, place in properties.items() if key in required}
            done.append(
                each.changed(*_KEY_COUNTS, "patternProperties", properties=kept, additionalProperties=NEVER)
            )
        elif least <= len(required) and most >= capacity:
            done.append(each.changed(*_KEY_COUNTS))
        elif optional:
            pending.append(each.changed(properties=properties | {optional[0]: NEVER}))
            pending.append(each.changed(required=[*required, optional[0]]))
        elif each is form:
            return None
        else:
            done.append(each)
    return done or None


def _loosened(form: Form, keyword: str) -> Form:
    """Take the keyword out, keeping as much of what it said as the others can say."""
    keywords = form.keywords
    match keyword:
        case "pattern" if "allOf" in keywords:
            return with_patterns(form, keywords["allOf"])
        case "patternProperties" | "properties":
            places = [*keywords[keyword].values(), keywords.get("additionalProperties", ANY)]
            if keyword == "properties":
                places += keywords.get("patternProperties", {}).values()
            form = form.changed(keyword, "patternProperties", "additionalProperties")
            return form if ANY in places else form.changed(additionalProperties=either(places))
        case "prefixItems":
            ends = keywords.get("maxItems", math.inf) <= len(keywords[keyword])
            places = [*keywords[keyword], NEVER if ends else keywords.get("items", ANY)]
            form = form.changed(keyword, "items")
            return form if ANY in places else form.changed(items=either(places))
        case "exclusiveMinimum" | "exclusiveMaximum":
            return form.changed(keyword, **{keyword.removeprefix("exclusive").lower(): keywords[keyword]})
    return form.changed(keyword)
