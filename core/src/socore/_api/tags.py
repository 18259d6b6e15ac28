"""Structural tags, in both of their shapes, as constraint trees that any composing backend can take."""

from collections.abc import Callable, Sequence
from inspect import signature
from itertools import islice
from typing import Annotated, Any, TypeAlias, cast
from typing import Literal as OneOf

from attrs import NOTHING, evolve, field, frozen, make_class

from socore._api.literals import concat, fixed_text
from socore._api.wire import Closed, Json, Within, refuse, structure
from socore._plugins.constraint import (
    Choice,
    Constraint,
    FreeText,
    Grammar,
    JsonSchema,
    Literal,
    Regex,
    Repeat,
    SpecialToken,
    StructuralTag,
    nodes,
)
from socore._plugins.vocabulary import Vocabulary

MAX_NODES = 20_000
"""Each nested `tags_with_separator` doubles the tree, so a short tag could stand for a vast one."""

_Least: TypeAlias = Annotated[int, Within(0, 2**31 - 1)]
_Most: TypeAlias = Annotated[int, Within(-1, 2**31 - 1)]


def structural_tag(spec: Json, vocabulary: Vocabulary, param: str) -> Constraint:
    tag = structure(spec, _StructuralTag, param)
    if (tag.format is None) == (tag.structures is None) or (tag.format is not None and tag.triggers):
        refuse(param, "is a structural tag, so it needs either `format`, or `structures` with `triggers`")
    place = _Place(vocabulary, param)
    if tag.format is not None:
        constraint = place.at("format").translate(tag.format)
    else:
        tags = [
            (one.begin, one.constraint(place.at(f"structures[{index}]")))
            for index, one in enumerate(tag.structures or ())
        ]
        constraint = _among_text(*_triggered(place, tag.triggers, tags, ()), loop=True)
    return constraint if constraint.param else evolve(constraint, param=param)


@frozen
class _Place:
    vocabulary: Vocabulary
    param: str
    ends: tuple[str, ...] = ()
    """The end markers of the nearest enclosing tag, which free text within it may not hold."""

    def at(self, step: str) -> "_Place":
        return evolve(self, param=f"{self.param}.{step}")

    def translate(self, wire: Json) -> Constraint:
        kind = structure(wire, _Typed, self.param).type
        return (_FORMATS[kind](self, wire) if kind in _FORMATS else None) or self.leave(wire)

    def leave(self, wire: Json) -> StructuralTag:
        """Leave a format that the tree has no node for to a backend that reads this language."""
        if wire["type"] == "any_text":
            wire = wire | {"excludes": [*(wire.get("excludes") or ()), *self.ends]}
        return StructuralTag(wire, param=self.param)

    def each(self, key: str, wires: list[Json]) -> list[Constraint]:
        if not wires:
            refuse(f"{self.param}.{key}", "must not be empty")
        return [self.at(f"{key}[{index}]").translate(wire) for index, wire in enumerate(wires)]

    def tags(self, wires: list[Json]) -> list[Constraint]:
        """In a list of tags, the type may be left out."""
        for index, wire in enumerate(wires):
            if wire.get("type") not in (None, "tag"):
                refuse(f"{self.param}.tags[{index}].type", 'must be "tag"')
        return self.each("tags", [wire | {"type": "tag"} for wire in wires])

    def text(self, *excludes: str) -> FreeText:
        if "" in excludes:
            refuse(self.param, "must not have an empty string as a trigger or among `excludes`")
        return FreeText(tuple(dict.fromkeys((*excludes, *self.ends))), param=self.param)

    def marker(self, marker: str | Json) -> Constraint:
        if isinstance(marker, str):
            return fixed_text(marker, self.vocabulary)
        return self.translate({"type": "token"} | marker)


def _any_of(options: list[Constraint]) -> Constraint:
    return Choice(tuple(options)) if len(options) > 1 else options[0]


def _triggered(
    place: _Place, triggers: list[str], tags: Sequence[tuple[object, Constraint]], excludes: Sequence[str]
) -> tuple[Constraint, FreeText]:
    """Return any one of `tags`, each given with its `begin`, and the text in which no trigger may stand."""
    if not (triggers and tags):
        refuse(place.param, "needs at least one trigger and one tag")
    starts = tuple(triggers)
    for begin, _ in tags:
        if not (isinstance(begin, str) and begin.startswith(starts)):
            refuse(place.param, f"has a tag whose `begin`, {str(begin)[:80]!r}, starts with no trigger")
    return _any_of([tag for _, tag in tags]), place.text(*triggers, *excludes)


def _among_text(tag: Constraint, text: FreeText, *, loop: bool) -> Constraint:
    return concat(text, Repeat(concat(tag, text)) if loop else Repeat(tag, 0, 1))


@frozen(kw_only=True)
class _Structure(Closed):
    begin: str
    schema: Json | bool
    end: str

    def constraint(self, place: _Place) -> Constraint:
        content = JsonSchema(cast(Json, self.schema), param=f"{place.param}.schema")
        return concat(place.marker(self.begin), content, place.marker(self.end))


@frozen(kw_only=True)
class _StructuralTag(Closed):
    type: OneOf["structural_tag"] = "structural_tag"
    format: Json | None = None
    structures: list[_Structure] | None = None
    triggers: list[str] = field(factory=list)


@frozen(kw_only=True)
class _Typed:
    type: str


_FORMATS: dict[str, Callable[[_Place, Json], Constraint | None]] = {}


def _format(*kinds: str) -> Callable[[Callable[..., Constraint | None]], None]:
    """Register a function that translates these types of format. Its keyword parameters are their fields.

    It returns None if the tree cannot say what the fields ask.
    """

    def register(translate: Callable[..., Constraint | None]) -> None:
        fields = {
            name: field(type=one.annotation, default=NOTHING if one.default is one.empty else one.default)
            for name, one in signature(translate).parameters.items()
            if one.kind is one.KEYWORD_ONLY
        }
        wire_type = make_class(
            "_Format", fields, bases=(_Typed, Closed), slots=True, frozen=True, kw_only=True
        )

        def read(place: _Place, wire: Json) -> Constraint | None:
            given: object = structure(wire, wire_type, place.param)
            return translate(place, **{name: getattr(given, name) for name in fields})

        _FORMATS.update(dict.fromkeys(kinds, read))

    return register


@_format("const_string")
def _const_string(place: _Place, *, value: str) -> Constraint:
    return place.marker(value)


@_format("json_schema")
def _json_schema(
    place: _Place,
    *,
    json_schema: Json | bool,
    style: str = "json",
    any_order: bool = False,  # It permits other orders of keys, of which the schema's own is one.
    max_whitespace_cnt: int | None = None,
    excludes: list[str] | None = None,
) -> Constraint | None:
    if style != "json" or excludes or max_whitespace_cnt is not None:
        return None
    return JsonSchema(cast(Json, json_schema), param=f"{place.param}.json_schema")


@_format("any_text")
def _any_text(
    place: _Place,
    *,
    excludes: list[str] | None = None,
    max_tokens: int | None = None,
    max_chars: int | None = None,
) -> Constraint | None:
    return place.text(*excludes or ()) if max_tokens is None and max_chars is None else None


@_format("token")
def _token(place: _Place, *, token: int | str) -> Constraint | None:
    if isinstance(token, str):
        return place.marker(token)
    vocabulary = place.vocabulary
    if not 0 <= token < len(vocabulary.tokens) or token in vocabulary.end_ids:
        refuse(f"{place.param}.token", "must be the id of one of the model's tokens, and not an end token")
    if token in vocabulary.special_ids:
        return SpecialToken(token, param=place.param)
    try:
        return Literal(vocabulary.tokens[token].decode())
    except UnicodeDecodeError:  # part of a character
        return None


@_format("grammar")
def _grammar(place: _Place, *, grammar: str, syntax: OneOf["ebnf", "lark"] = "ebnf") -> Constraint:
    return Grammar(grammar, "lark" if syntax == "lark" else "gbnf", param=f"{place.param}.grammar")


@_format("regex")
def _regex(place: _Place, *, pattern: str) -> Constraint:
    return Regex(pattern, param=f"{place.param}.pattern")


@_format("sequence", "or")
def _elements(place: _Place, *, type: str, elements: list[Json]) -> Constraint:
    parts = place.each("elements", elements)
    return concat(*parts) if type == "sequence" else _any_of(parts)


@_format("optional", "star", "plus")
def _quantified(place: _Place, *, type: str, content: Json) -> Constraint:
    least, most = {"optional": (0, 1), "star": (0, None), "plus": (1, None)}[type]
    return Repeat(place.at("content").translate(content), least, most)


@_format("repeat")
def _repeat(place: _Place, *, content: Json, min: _Least, max: _Most) -> Constraint:
    if 0 <= max < min:
        refuse(f"{place.param}.max", "must be at least `min`, or -1 for no limit")
    return Repeat(place.at("content").translate(content), min, None if max < 0 else max)


@_format("tag")
def _tag(place: _Place, *, begin: str | Json, content: Json, end: str | list[str] | Json) -> Constraint:
    ends: list[Any] = end if isinstance(end, list) else [end]
    if not ends:
        refuse(f"{place.param}.end", "must not be empty")
    closers = [place.at("end").marker(each) for each in ends]
    texts = tuple(each for each in ends if each and isinstance(each, str))
    inside = evolve(place.at("content"), ends=texts).translate(content)
    return concat(place.at("begin").marker(begin), inside, _any_of(closers))


@_format("triggered_tags")
def _triggered_tags(
    place: _Place,
    *,
    triggers: list[str],
    tags: list[Json],
    at_least_one: bool = False,
    stop_after_first: bool = False,
    excludes: list[str] | None = None,
) -> Constraint:
    begun = [(wire["begin"], tag) for wire, tag in zip(tags, place.tags(tags), strict=True)]
    tag, text = _triggered(place, triggers, begun, excludes or ())
    if at_least_one:
        return tag if stop_after_first else Repeat(concat(tag, text), 1)
    return _among_text(tag, text, loop=not stop_after_first)


@_format("tags_with_separator")
def _tags_with_separator(
    place: _Place,
    *,
    tags: list[Json],
    separator: str,
    at_least_one: bool = False,
    stop_after_first: bool = False,
) -> Constraint:
    whole = tag = _any_of(place.tags(tags))
    if next(islice(nodes(tag), MAX_NODES, None), None):
        refuse(place.param, f"comes to more than the limit of {MAX_NODES} nodes", "limit_exceeded")
    if not stop_after_first:
        whole = concat(tag, Repeat(concat(place.marker(separator), tag)))
    return whole if at_least_one else Repeat(whole, 0, 1)


@_format("dispatch")
def _dispatch(
    place: _Place, *, rules: list[list[str | Json]], loop: bool = True, excludes: list[str] | None = None
) -> Constraint:
    tags: list[tuple[str, Constraint]] = []
    for index, rule in enumerate(rules):
        match rule:
            case [str(pattern), dict(wire)]:
                content = place.at(f"rules[{index}][1]").translate(wire)
                tags.append((pattern, concat(place.marker(pattern), content)))
            case _:
                refuse(f"{place.param}.rules[{index}]", "must be a string followed by a format")
    return _among_text(*_triggered(place, [pattern for pattern, _ in tags], tags, excludes or ()), loop=loop)
