"""The normal form as a graph, and how it is written out as a schema."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from attrs import define, evolve, field, frozen

from socore._constraints.analysis.schema.node import KINDS, Clause
from socore._constraints.analysis.schema.shapes import EVERY, Shape
from socore._plugins.pointer import joined
from socore._regex.printer import anchored
from socore._regex.tree import Expr

MAX_INLINE_DEPTH = 12
"""A subschema that lies deeper goes under `$defs`, as the libraries' JSON readers stop at 128 levels."""


@define(eq=False, repr=False)
class Place:
    """A place for a value, which takes any one of the forms."""

    forms: list[Form]
    pointer: str = ""
    """Where the caller describes the value."""


@frozen(eq=False, repr=False)
class Form:
    """A schema with one type and no logic. Places stand for its subschemas, and trees for its patterns."""

    keywords: Mapping[str, Any]
    shape: Shape
    """What it was made from."""
    loose: Mapping[Clause, str] = field(factory=dict)
    """The keywords that it does not enforce, with the reasons."""

    def changed(self, *removed: str, **added: Any) -> Form:
        kept = {keyword: value for keyword, value in self.keywords.items() if keyword not in removed}
        return evolve(self, keywords=kept | added)

    def places(self) -> Iterator[Place]:
        for keyword in ("properties", "patternProperties"):
            yield from self.keywords.get(keyword, {}).values()
        yield from self.keywords.get("prefixItems", ())
        yield from (self.keywords[key] for key in ("additionalProperties", "items") if key in self.keywords)


def any_form(kind: str) -> Form:
    return Form({"type": kind}, EVERY[kind])


NEVER = Place([])
ANY = Place([any_form(kind) for kind in KINDS])


def either(places: list[Place]) -> Place:
    return (
        ANY if ANY in places else Place(list(dict.fromkeys(form for place in places for form in place.forms)))
    )


class Rendering:
    """Writes a graph of places, with each form in `replaced` giving way to its replacements."""

    def __init__(self, root: Place, replaced: Mapping[Form, list[Form]]) -> None:
        self.forms: dict[str, Form] = {}
        """The form that was written at each pointer."""
        self.loose: dict[Clause, str] = {}
        self.root = root
        self._replaced = replaced
        self._alternatives: dict[Place, list[Form]] = {}
        self._uses = Counter([root])
        self._count_uses(root)
        self._names: dict[Place, str] = {}
        self._defined: list[Place] = []
        self.schema: dict[str, Any] = self._subschema(root, "", 0) or {}
        definitions = {
            self._names[place]: self._body(place, f"/$defs/{self._names[place]}", 0)
            for place in self._defined
        }
        if definitions:
            self.schema["$defs"] = definitions

    @property
    def places(self) -> list[Place]:
        """Those that the root can reach."""
        return list(self._uses)

    def alternatives(self, place: Place) -> list[Form]:
        """Return the forms that are written for a place."""
        if place not in self._alternatives:
            self._alternatives[place] = self._without_covered(list(self._current(place.forms)))
        return self._alternatives[place]

    def replacing(self, replaced: Mapping[Form, list[Form]]) -> Rendering:
        return Rendering(self.root, {**self._replaced, **replaced})

    def locate(self, pointer: str) -> tuple[Form | None, str]:
        """Return the innermost form around a pointer, and its keyword that the pointer lies under."""
        keyword = ""
        while pointer:
            pointer, _, keyword = pointer.rpartition("/")
            if pointer in self.forms:
                return self.forms[pointer], keyword
        return None, keyword

    def structure(self, part: Any, depth: int) -> Hashable:
        """Return a value that is equal only for parts that are written alike, `depth` places down."""
        match part:
            case Place() if depth and len(forms := self.alternatives(part)) <= 4:
                return tuple(self.structure(form.keywords, depth - 1) for form in forms)
            case {"enum": list()}:  # As text, since in Python 1 equals 1.0 and True.
                return repr(part)
            case Mapping():
                return tuple((key, self.structure(value, depth)) for key, value in part.items())
            case list():
                return tuple(self.structure(each, depth) for each in part)
        hashable: Hashable = part
        return hashable

    def _without_covered(self, forms: list[Form]) -> list[Form]:
        """Leave out repeats, and the forms of a kind whose every value is allowed anyway."""
        if len(forms) <= 1:
            return forms
        whole = {form.shape.kind: form for form in forms if _is_bare(form) and not form.loose}
        distinct: dict[Hashable, Form] = {}
        for form in forms:
            kept = whole.get(form.shape.kind, form)
            distinct.setdefault((self.structure(kept.keywords, 0), frozenset(kept.loose)), kept)
        return list(distinct.values())

    def _count_uses(self, root: Place) -> None:
        pending = [root]
        while pending:
            for form in self.alternatives(pending.pop()):
                self.loose.update(form.loose)
                for child in form.places():
                    self._uses[child] += 1
                    if self._uses[child] == 1:
                        pending.append(child)

    def _current(self, forms: list[Form]) -> Iterator[Form]:
        for form in forms:
            yield from self._current(self._replaced[form]) if form in self._replaced else (form,)

    def _subschema(self, place: Place, pointer: str, depth: int) -> Any:
        forms = self._alternatives[place]
        if all(map(_is_small, forms)) or (self._uses[place] == 1 and depth < MAX_INLINE_DEPTH):
            return self._body(place, pointer, depth)
        if place not in self._names:
            self._names[place] = f"d{len(self._names)}"
            self._defined.append(place)
        return {"$ref": f"#/$defs/{self._names[place]}"}

    def _body(self, place: Place, pointer: str, depth: int) -> Any:
        forms = self._alternatives[place]
        if len(forms) <= 1:
            return self._form(forms[0], pointer, depth) if forms else False
        if {form.shape.kind for form in forms if _is_bare(form)} == set(KINDS):
            return {}
        return {"anyOf": [self._form(form, f"{pointer}/anyOf/{n}", depth) for n, form in enumerate(forms)]}

    def _form(self, form: Form, pointer: str, depth: int) -> dict[str, Any]:
        self.forms[pointer] = form
        return {
            key: self._value(key, value, f"{pointer}/{key}", depth) for key, value in form.keywords.items()
        }

    def _value(self, keyword: str, value: Any, pointer: str, depth: int) -> Any:
        def parts(named: Mapping[Any, Place]) -> dict[Any, Any]:
            return {
                name: self._subschema(place, joined(pointer, name), depth + 1)
                for name, place in named.items()
            }

        match keyword:
            case "items" | "additionalProperties":
                return self._subschema(value, pointer, depth + 1)
            case "prefixItems":
                return list(parts(dict(enumerate(value))).values())
            case "properties":
                return parts(value)
            case "patternProperties":
                return parts({anchored(expr): place for expr, place in value.items()})
            case "pattern":
                return anchored(value)
            case "allOf":
                return [{"pattern": anchored(expr)} for expr in value]
        return value


def with_patterns(form: Form, patterns: list[Expr]) -> Form:
    """Give a string form these patterns in place of its own."""
    keywords = {"pattern": patterns[0]} if patterns else {}
    return form.changed("pattern", "allOf", **keywords, **({"allOf": patterns[1:]} if patterns[1:] else {}))


def _is_bare(form: Form) -> bool:
    return len(form.keywords) == 1 and form.keywords["type"] != "integer"


def _is_small(form: Form) -> bool:
    keywords = form.keywords
    if "enum" in keywords:
        return len(keywords["enum"]) == 1 and len(str(keywords["enum"][0])) < 40
    return "pattern" not in keywords and next(form.places(), None) is None
