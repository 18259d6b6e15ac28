"""A schema that is malformed, or that nothing satisfies, is refused with the cause and the place."""

import json
import socket

import pytest

from socore._constraints.analysis.schema import validator
from socore._errors import ConstraintError
from tests.schema.fitting import DRAFT_7, DRAFT_2020, admits, lowered, record

NO_VALUE = "no value can satisfy"
CASES = {
    "not a schema": ([1], "", "an object or a boolean"),
    "unknown type": (record(a={"type": "strng"}), "/properties/a/type", "Did you mean 'string'"),
    "a type for a schema": (record(a="string"), "/properties/a", 'not "string"'),
    "required as a flag": (
        record(a={"required": True}) | {"$schema": DRAFT_7},
        "/properties/a/required",
        "list of property names",
    ),
    "negative count": ({"maxLength": -1}, "/maxLength", "0 or more"),
    "a bound as text": ({"minimum": "1"}, "/minimum", "a number"),
    "a bound that is no number": ({"minimum": float("nan")}, "/minimum", "a number"),
    "zero step": ({"multipleOf": 0}, "/multipleOf", "above 0"),
    "no options": ({"anyOf": []}, "/anyOf", "one or more"),
    "half a character": ({"enum": ["\ud800"]}, "/enum", "JSON values"),
    "a list of items in 2020-12": (
        {"$schema": DRAFT_2020, "items": [{}]},
        "/items",
        "an object or a boolean",
    ),
    "draft 3": ({"$schema": "http://json-schema.org/draft-03/schema#"}, "/$schema", "draft 3"),
    "bad pattern": (record(a={"pattern": "(a"}), "/properties/a/pattern", "unclosed '('"),
    "bad key pattern": ({"patternProperties": {"[a": {}}}, "/patternProperties/[a", "unclosed '['"),
    "dangling": (record(a={"$ref": "#/$defs/Gone"}), "/properties/a/$ref", "'#/$defs/Gone' does not point"),
    "dangling anchor": ({"$ref": "#gone"}, "/$ref", "does not point"),
    "a reference to data": ({"$ref": "#/title", "title": "a"}, "/title", "an object or a boolean"),
    "a cycle with no base": (
        {"$defs": {"a": {"$ref": "#/$defs/a"}}, "$ref": "#/$defs/a"},
        "/$defs/a/$ref",
        NO_VALUE,
    ),
    "endless nesting": (record(next={"$ref": "#"}), "", "without end"),
    "false": (False, "", NO_VALUE),
    "no values": (record(a={"enum": []}), "/properties/a", NO_VALUE),
    "crossed bounds": (
        record(a=record(b={"type": "number", "minimum": 2, "maximum": 1})),
        "/properties/a/properties/b",
        NO_VALUE,
    ),
    "no integer between": ({"type": "integer", "minimum": 0.1, "maximum": 0.9}, "", NO_VALUE),
    "no multiple between": ({"type": "number", "multipleOf": 10, "minimum": 1, "maximum": 9}, "", NO_VALUE),
    "two types": ({"allOf": [{"type": "string"}, {"type": "null"}]}, "", NO_VALUE),
    "an enum of another type": ({"type": "integer", "enum": ["1", 1.5]}, "", NO_VALUE),
    "a pattern too long": ({"type": "string", "pattern": "^a{3}$", "maxLength": 2}, "", NO_VALUE),
    "a length that a pattern skips": (
        {"type": "string", "pattern": "^(aa)+$", "minLength": 3, "maxLength": 3},
        "",
        NO_VALUE,
    ),
    "too few names": ({"type": "object", "propertyNames": {"enum": ["a"]}, "minProperties": 2}, "", NO_VALUE),
    "two patterns": ({"type": "string", "pattern": "^a", "allOf": [{"pattern": "^b"}]}, "", NO_VALUE),
    "a forbidden key is required": (
        {"type": "object", "required": ["a"], "additionalProperties": False},
        "",
        NO_VALUE,
    ),
    "too few keys": (record(a={}) | {"additionalProperties": False, "minProperties": 2}, "", NO_VALUE),
    "too few values": (
        {"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3},
        "",
        NO_VALUE,
    ),
    "the same option twice": ({"oneOf": [{"type": "string"}, {"type": "string"}]}, "", NO_VALUE),
}


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(("raw", "pointer", "words"), CASES.values(), ids=CASES)
def test_it_is_refused(raw, pointer, words, closed):
    with pytest.raises(ConstraintError) as caught:
        lowered(raw, closed=closed)
    assert caught.value.pointer == pointer
    assert words in caught.value.message
    assert f"#{pointer}" in caught.value.message


def test_an_impossible_part_that_can_be_left_out_is_left_out():
    never = {"type": "integer", "minimum": 2, "maximum": 1}
    result = lowered(
        {"properties": {"a": never, "b": {"items": never}, "c": {"anyOf": [never, {"const": 1}]}}}
    )
    assert admits(result, {"b": [], "c": 1})
    assert not any(admits(result, value) for value in ({"a": 1}, {"b": [1]}, {"c": 2}))


def test_recursion_beside_a_checked_key_pattern_is_not_refused():
    raw = {"type": "object", "additionalProperties": {"$ref": "#"}}
    result = lowered(raw | {"patternProperties": {r"\bid": {"type": "integer"}}})
    assert admits(result, {"a": {"id": 1}})
    assert not admits(result, {"a": {"id": "1"}})


def test_a_file_is_not_read(tmp_path):
    path = tmp_path / "other.json"
    path.write_text(json.dumps({"type": "string"}))
    for build in (lowered, validator):
        with pytest.raises(ConstraintError, match="nothing is fetched"):
            build({"$ref": path.as_uri()})


def test_no_address_in_a_schema_is_contacted():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"
        with pytest.raises(ConstraintError, match="nothing is fetched"):
            lowered({"$ref": url})
        for unused in ({"$schema": url}, {"$id": url}, {"$defs": {"unused": {"$ref": url}}}):
            raw = {"items": {"type": "null"}} | unused
            assert admits(lowered(raw), [None])
            assert validator(raw).is_valid([None])
            assert not validator(raw, "/items").is_valid(1)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
