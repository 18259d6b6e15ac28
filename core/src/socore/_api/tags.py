"""Structural tags, in both of their shapes, as constraint trees that any composing backend can take."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any
from typing import Literal as OneOf

from attrs import evolve, field, frozen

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
MAX_REPEAT = 2**31 - 1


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
        constraint = _triggered(place, tag.triggers, tags)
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
        if kind not in _FORMATS:
            return self.leave(wire)
        format_ = structure(wire, _FORMATS[kind], self.param)
        return format_.constraint(self) or self.leave(wire)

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
    place: _Place,
    triggers: list[str],
    tags: Sequence[tuple[object, Constraint]],
    *,
    excludes: tuple[str, ...] = (),
    at_least_one: bool = False,
    stop_after_first: bool = False,
) -> Constraint:
    """Free text in which a trigger can only be the start of one of `tags`, each given with its `begin`."""
    if not (triggers and tags):
        refuse(place.param, "needs at least one trigger and one tag")
    starts = tuple(triggers)
    for begin, _ in tags:
        if not (isinstance(begin, str) and begin.startswith(starts)):
            refuse(place.param, f"has a tag whose `begin`, {str(begin)[:80]!r}, starts with no trigger")
    tag, text = _any_of([tag for _, tag in tags]), place.text(*triggers, *excludes)
    if at_least_one:
        return tag if stop_after_first else Repeat(concat(tag, text), 1)
    return concat(text, Repeat(tag, 0, 1) if stop_after_first else Repeat(concat(tag, text)))


@frozen(kw_only=True)
class _Structure(Closed):
    begin: str
    schema: Json | bool
    end: str

    def constraint(self, place: _Place) -> Constraint:
        schema: Any = self.schema
        content = JsonSchema(schema, param=f"{place.param}.schema")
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


@frozen(kw_only=True)
class _Format(_Typed, Closed):
    def constraint(self, place: _Place) -> Constraint | None:
        """None means that the tree cannot say what this format's settings ask."""
        raise NotImplementedError


@frozen(kw_only=True)
class _ConstString(_Format):
    value: str

    def constraint(self, place: _Place) -> Constraint:
        return place.marker(self.value)


@frozen(kw_only=True)
class _JsonSchema(_Format):
    json_schema: Json | bool
    style: str = "json"
    any_order: bool = False
    """Permits other orders of keys, of which the schema's own is one."""
    max_whitespace_cnt: int | None = None
    excludes: list[str] = field(factory=list)

    def constraint(self, place: _Place) -> Constraint | None:
        if self.style != "json" or self.excludes or self.max_whitespace_cnt is not None:
            return None
        schema: Any = self.json_schema
        return JsonSchema(schema, param=f"{place.param}.json_schema")


@frozen(kw_only=True)
class _AnyText(_Format):
    excludes: list[str] = field(factory=list)
    max_tokens: int | None = None
    max_chars: int | None = None

    def constraint(self, place: _Place) -> Constraint | None:
        return place.text(*self.excludes) if self.max_tokens is None and self.max_chars is None else None


@frozen(kw_only=True)
class _Token(_Format):
    token: int | str

    def constraint(self, place: _Place) -> Constraint | None:
        if isinstance(self.token, str):
            return place.marker(self.token)
        vocabulary = place.vocabulary
        if not 0 <= self.token < len(vocabulary.tokens) or self.token in vocabulary.end_ids:
            refuse(
                f"{place.param}.token", "must be the id of one of the model's tokens, and not an end token"
            )
        if self.token in vocabulary.special_ids:
            return SpecialToken(self.token, param=place.param)
        try:
            return Literal(vocabulary.tokens[self.token].decode())
        except UnicodeDecodeError:  # part of a character
            return None


@frozen(kw_only=True)
class _Grammar(_Format):
    grammar: str
    syntax: OneOf["ebnf", "lark"] = "ebnf"

    def constraint(self, place: _Place) -> Constraint:
        return Grammar(
            self.grammar, "lark" if self.syntax == "lark" else "gbnf", param=f"{place.param}.grammar"
        )


@frozen(kw_only=True)
class _Regex(_Format):
    pattern: str

    def constraint(self, place: _Place) -> Constraint:
        return Regex(self.pattern, param=f"{place.param}.pattern")


@frozen(kw_only=True)
class _Elements(_Format):
    elements: list[Json]

    def constraint(self, place: _Place) -> Constraint:
        elements = place.each("elements", self.elements)
        return concat(*elements) if self.type == "sequence" else _any_of(elements)


@frozen(kw_only=True)
class _Quantified(_Format):
    content: Json

    def constraint(self, place: _Place) -> Constraint:
        least, most = {"optional": (0, 1), "star": (0, None), "plus": (1, None)}[self.type]
        return Repeat(place.at("content").translate(self.content), least, most)


@frozen(kw_only=True)
class _Repeat(_Format):
    content: Json
    min: Annotated[int, Within(0, MAX_REPEAT)]
    max: Annotated[int, Within(-1, MAX_REPEAT)]

    def constraint(self, place: _Place) -> Constraint:
        if 0 <= self.max < self.min:
            refuse(f"{place.param}.max", "must be at least `min`, or -1 for no limit")
        content = place.at("content").translate(self.content)
        return Repeat(content, self.min, None if self.max < 0 else self.max)


@frozen(kw_only=True)
class _Tag(_Format):
    begin: str | Json
    content: Json
    end: str | list[str] | Json

    def constraint(self, place: _Place) -> Constraint:
        ends: list[Any] = self.end if isinstance(self.end, list) else [self.end]
        if not ends:
            refuse(f"{place.param}.end", "must not be empty")
        closers = [place.at("end").marker(end) for end in ends]
        texts = tuple(end for end in ends if end and isinstance(end, str))
        content = evolve(place.at("content"), ends=texts).translate(self.content)
        return concat(place.at("begin").marker(self.begin), content, _any_of(closers))


@frozen(kw_only=True)
class _TriggeredTags(_Format):
    triggers: list[str]
    tags: list[Json]
    at_least_one: bool = False
    stop_after_first: bool = False
    excludes: list[str] = field(factory=list)

    def constraint(self, place: _Place) -> Constraint:
        tags = [(wire["begin"], tag) for wire, tag in zip(self.tags, place.tags(self.tags), strict=True)]
        return _triggered(
            place,
            self.triggers,
            tags,
            excludes=tuple(self.excludes),
            at_least_one=self.at_least_one,
            stop_after_first=self.stop_after_first,
        )


@frozen(kw_only=True)
class _TagsWithSeparator(_Format):
    tags: list[Json]
    separator: str
    at_least_one: bool = False
    stop_after_first: bool = False

    def constraint(self, place: _Place) -> Constraint:
        tags = tag = _any_of(place.tags(self.tags))
        if next(islice(nodes(tag), MAX_NODES, None), None):
            refuse(place.param, f"comes to more than the limit of {MAX_NODES} nodes", "limit_exceeded")
        if not self.stop_after_first:
            tags = concat(tag, Repeat(concat(place.marker(self.separator), tag)))
        return tags if self.at_least_one else Repeat(tags, 0, 1)


@frozen(kw_only=True)
class _Dispatch(_Format):
    rules: list[list[str | Json]]
    loop: bool = True
    excludes: list[str] = field(factory=list)

    def constraint(self, place: _Place) -> Constraint:
        patterns: list[str] = []
        tags: list[tuple[object, Constraint]] = []
        for index, rule in enumerate(self.rules):
            match rule:
                case [str(pattern), dict(wire)]:
                    content = place.at(f"rules[{index}][1]").translate(wire)
                    patterns.append(pattern)
                    tags.append((pattern, concat(place.marker(pattern), content)))
                case _:
                    refuse(f"{place.param}.rules[{index}]", "must be a string followed by a format")
        return _triggered(
            place, patterns, tags, excludes=tuple(self.excludes), stop_after_first=not self.loop
        )


_FORMATS: dict[str, type[_Format]] = {
    "any_text": _AnyText,
    "const_string": _ConstString,
    "dispatch": _Dispatch,
    "grammar": _Grammar,
    "json_schema": _JsonSchema,
    "optional": _Quantified,
    "or": _Elements,
    "plus": _Quantified,
    "regex": _Regex,
    "repeat": _Repeat,
    "sequence": _Elements,
    "star": _Quantified,
    "tag": _Tag,
    "tags_with_separator": _TagsWithSeparator,
    "token": _Token,
    "triggered_tags": _TriggeredTags,
}
