"""Extracted values with what the server said of each, and the rule that merges the parts of a document."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from attrs import define, evolve, field

from socore_extract.doubts import Doubt, reported_doubts
from socore_extract.schema import Json, Schema, as_pointer
from socore_extract.splitting import Span

Location: TypeAlias = tuple[str | int, ...]


@define
class Value:
    content: Any
    """A scalar, or a dict or a list of `Value`s."""
    confidence: float | None = None
    source: dict[str, Any] | None = None
    """The `start` and `end` of a quote in the whole document, and any `page`, `box` and `attachment`."""
    overridden: bool = False
    options: dict[str, float] | None = None
    rivals: list["Value"] = field(factory=list)
    """The different values that other parts of the document gave for this place."""
    place: Span | None = None
    """In a document that was split, the line or the table's row that has this value."""
    doubts: list[Doubt] = field(factory=list)
    """Why a person should check this value, or a member that it lacks."""

    @property
    def is_empty(self) -> bool:
        return self.content in (None, "", [], {})

    def members(self) -> list[tuple[str | int, "Value"]]:
        if isinstance(self.content, dict):
            return list(self.content.items())
        return list(enumerate(self.content)) if isinstance(self.content, list) else []

    def plain(self) -> Any:
        if isinstance(self.content, dict):
            return {key: member.plain() for key, member in self.content.items()}
        return [each.plain() for each in self.content] if isinstance(self.content, list) else self.content

    def walk(self, location: Location = ()) -> Iterator[tuple[Location, "Value"]]:
        yield location, self
        for key, member in self.members():
            yield from member.walk((*location, key))

    def by_pointer(self) -> dict[str, "Value"]:
        return {as_pointer(location): value for location, value in self.walk()}

    def at(self, keys: Sequence[str]) -> "Value":
        if not keys:
            return self
        member = self.content.get(keys[0]) if isinstance(self.content, dict) else None
        return member.at(keys[1:]) if isinstance(member, Value) else Value(None)


def wrap(data: Any) -> Value:
    if isinstance(data, dict):
        return Value({key: wrap(member) for key, member in data.items()})
    return Value(list(map(wrap, data)) if isinstance(data, list) else data)


def from_reply(data: Any, report: Json, offset: int) -> Value:
    """Join a reply's JSON to its `structured_output`. `offset` is where its text lies in the document."""
    root = wrap(data)
    values = root.by_pointer()
    for pointer, value in values.items():
        value.confidence = report.get("confidence", {}).get(pointer)
        value.options = report.get("options", {}).get(pointer)
        if source := report.get("sources", {}).get(pointer):
            value.source = {"start": offset + source["start"], "end": offset + source["end"]}
    for doubt in reported_doubts(report):
        # A key that was kept out of the reply counts against the object that would have had it.
        pointer = doubt.pointer
        while pointer not in values:
            pointer = pointer.rpartition("/")[0]
        values[pointer].overridden |= doubt.kind == "overridden"
        values[pointer].doubts.append(evolve(doubt, pointer=doubt.pointer.removeprefix(pointer)))
    return root


def merge(parts: Sequence[Value], schema: Schema, written: Any) -> Value:
    """Join lists in order and objects key by key. Of differing values the surest wins, then the first."""
    given = [part for part in parts if not part.is_empty]
    if len(given) < 2:
        return given[0] if given else max(parts, key=lambda part: bool(part.doubts))
    subschema = schema.resolve(written)
    overridden = any(part.overridden for part in given)
    doubts = list(dict.fromkeys(doubt for part in given for doubt in part.doubts))
    if all(isinstance(part.content, dict) for part in given):
        members: dict[str, list[Value]] = {}
        for part in given:
            for key, member in part.content.items():
                members.setdefault(key, []).append(member)
        properties = subschema.get("properties", {})
        merged = {key: merge(each, schema, properties.get(key)) for key, each in members.items()}
        # What one part left out is no loss if another has it.
        doubts = [each for each in doubts if merged.get(each.pointer[1:], Value(None)).is_empty]
        return Value(merged, overridden=overridden, doubts=doubts)
    is_tuple = "prefixItems" in subschema or isinstance(subschema.get("items"), list)
    if all(isinstance(part.content, list) for part in given) and not is_tuple:
        items = [item for part in given for item in part.content]
        items = _distinct(items) if subschema.get("uniqueItems") else items
        return Value(items, overridden=overridden, doubts=doubts)
    best, *rivals = _distinct(sorted(given, key=lambda part: (part.overridden, -(part.confidence or 0))))
    return evolve(best, rivals=rivals)


def _distinct(values: list[Value]) -> list[Value]:
    first: dict[Any, Value] = {}
    for value in values:
        first.setdefault(_identity(value), value)
    return list(first.values())


def _identity(value: Value) -> Any:
    """Equal for values that are equal as JSON."""
    if members := value.members():
        return frozenset((key, _identity(member)) for key, member in members)
    return (isinstance(value.content, bool), repr(value.content) if value.is_empty else value.content)
