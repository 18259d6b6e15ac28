"""JSON values that satisfy a schema in normal form."""

import json
from collections.abc import Mapping
from typing import Any

from socore.backend import JsonSchema
from socore.backend.rules import (
    NOTHING,
    Expression,
    Rule,
    either,
    one_of,
    optional,
    read_pattern,
    series,
    shared,
    times,
)

from . import strings
from .numbers import number

_Schema = Mapping[str, Any]
_TYPES = ("object", "array", "string", "number", "boolean", "null")


class Values:
    """Spells one document. Each member of an array or object ends with the whitespace that follows it."""

    def __init__(self, leaf: JsonSchema, max_whitespace: int | None, max_items: int | None) -> None:
        self._max_items = max_items
        self._definitions = leaf.schema.get("$defs", {})
        self._rules: dict[str | None, Rule] = {}
        if leaf.whitespace_pattern is not None:
            self._blank = space = shared(read_pattern(leaf.whitespace_pattern))
        else:
            longest = min(leaf.max_whitespace, max_whitespace or leaf.max_whitespace)
            self._blank = shared(times(one_of(" \t\n\r"), 0, longest))
            space = self._blank or " "
        self._comma = series(",", space)
        self._colon = series(self._blank, ":", space)

    def of(self, schema: _Schema | bool) -> Expression:
        if schema is False:
            return NOTHING
        if schema is True or not schema.keys() - {"$defs"}:
            return self._rule(None, {"type": _TYPES})
        if "$ref" in schema:
            name = schema["$ref"].removeprefix("#/$defs/")
            return self._rule(name, self._definitions[name])
        if "anyOf" in schema:
            return either(*map(self.of, schema["anyOf"]))
        if "enum" in schema:
            return either(*map(self._constant, schema["enum"]))
        types = schema.get("type", _TYPES)
        return either(*(self._typed(name, schema) for name in ([types] if isinstance(types, str) else types)))

    def _rule(self, name: str | None, schema: _Schema | bool) -> Expression:
        if name in self._rules:
            return self._rules[name]
        rule = self._rules[name] = Rule(NOTHING)
        rule.body = self.of(schema)
        return NOTHING if rule.body is NOTHING else rule

    def _typed(self, name: str, schema: _Schema) -> Expression:
        match name:
            case "object":
                return self._object(schema)
            case "array":
                return self._array(schema)
            case "string" if "pattern" in schema:
                return strings.matching(schema["pattern"])
            case "string":
                return strings.of_length(*_counts(schema, "Length", 0))
            case "number" | "integer":
                return number(schema, integer=name == "integer")
            case "boolean":
                return either("true", "false")
        return "null"

    def _constant(self, value: Any) -> Expression:
        if isinstance(value, Mapping):
            members = [self._member(strings.quoted(key), self._constant(v)) for key, v in value.items()]
            return series("{", self._blank, self._joined(members), "}")
        if isinstance(value, list):
            members = [series(self._constant(item), self._blank) for item in value]
            return series("[", self._blank, self._joined(members), "]")
        written = json.dumps(value, ensure_ascii=False)
        return either(written, written[:-2]) if written.endswith(".0") else written

    def _array(self, schema: _Schema) -> Expression:
        if self._max_items is not None:
            schema = {"maxItems": max(self._max_items, schema.get("minItems", 0)), **schema}
        least, most = _counts(schema, "Items", 0)
        prefix = schema.get("prefixItems", [])[:most]
        item = series(self.of(schema.get("items", True)), self._blank)
        rest = self._several(item, *_counts(schema, "Items", len(prefix)))
        for index in reversed(range(len(prefix))):
            rest = series(self._comma, rest)
            rest = series(self.of(prefix[index]), self._blank, rest if index + 1 < least else optional(rest))
        return series("[", self._blank, rest if least else optional(rest), "]")

    def _object(self, schema: _Schema) -> Expression:
        required = dict.fromkeys(schema.get("required", ()))
        others = schema.get("additionalProperties", True)
        named = dict(schema.get("properties", {}))
        named |= {name: others for name in required if name not in named}
        members = [self._member(strings.quoted(name), self.of(value)) for name, value in named.items()]
        patterns = schema.get("patternProperties", {})
        extra = either(*(self._member(strings.matching(p), self.of(v)) for p, v in patterns.items()))
        if others is not False:
            taken = [*named, *(strings.listed_by(patterns) or ())]
            extra = either(extra, self._member(strings.other_than(taken), self.of(others)))
        least, most = _counts(schema, "Properties", len(required))
        if most is not None and most < 0:
            return NOTHING
        members.append(self._several(extra, least, most))
        needed = [name in required for name in named] + [least > 0]
        return series("{", self._blank, self._in_order(members, needed), "}")

    def _member(self, key: Expression, value: Expression) -> Expression:
        return shared(series(key, self._colon, value, self._blank))

    def _joined(self, members: list[Expression]) -> Expression:
        return self._in_order(members, [True] * len(members)) if members else ""

    def _several(self, member: Expression, least: int, most: int | None) -> Expression:
        """From `least` to `most` members, but at least one."""
        member = shared(member)
        more = times(series(self._comma, member), max(least - 1, 0), None if most is None else most - 1)
        return shared(series(member, more))

    def _in_order(self, members: list[Expression], needed: list[bool]) -> Expression:
        if not any(needed):
            return optional(self._some_of(members))
        first = needed.index(True)
        later = (series(self._comma, member) for member in members[first + 1 :])
        return series(
            *(optional(series(member, self._comma)) for member in members[:first]),
            members[first],
            *(
                part if need else optional(part)
                for part, need in zip(later, needed[first + 1 :], strict=True)
            ),
        )

    def _some_of(self, members: list[Expression]) -> Expression:
        """At least one member. Halving keeps this to n log n where a backend writes shared rules out."""
        if len(members) == 1:
            return members[0]
        early, late = members[: len(members) // 2], members[len(members) // 2 :]
        after = (optional(series(self._comma, member)) for member in late)
        return either(series(self._some_of(early), *after), self._some_of(late))


def _counts(schema: _Schema, of: str, taken: int) -> tuple[int, int | None]:
    """Read a pair such as `minItems` and `maxItems`, less the members that are accounted for."""
    most = schema.get(f"max{of}")
    return max(int(schema.get(f"min{of}", 0)) - taken, 0), None if most is None else int(most) - taken
