"""Each dialect's spellings, and what is and is not a keyword."""

import pytest

from socore._constraints.analysis.schema import validator
from tests.schema.fitting import DRAFT_4, DRAFT_7, DRAFT_2019, DRAFT_2020, admits, lowered, record

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
SIBLINGS = {"definitions": {"n": WHOLE}, "properties": {"a": {"$ref": "#/definitions/n", "minimum": 5}}}
PAIR = {"type": "array", "items": [TEXT, WHOLE], "additionalItems": False}
TREE = {"$id": "tree", "$dynamicAnchor": "node", "properties": {"kids": {"items": {"$dynamicRef": "#node"}}}}
OLD_TREE = {
    "$id": "tree",
    "$recursiveAnchor": True,
    "properties": {"kids": {"items": {"$recursiveRef": "#"}}},
}
NAMED = {"$id": "https://example.com/named", "$ref": "tree", "required": ["name"]}
NAMED_VALUES = [{"name": 1, "kids": [{"name": 2}]}], [{"name": 1, "kids": [{}]}]

CASES = {
    "draft 4 exclusive flags": (
        {"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True, "maximum": 3, "exclusiveMaximum": False},
        [1.5, 3],
        [1, 3.5],
    ),
    "exclusive flags with no dialect named": (
        {"maximum": 3, "exclusiveMaximum": True, "const": 2},
        [2],
        [1, 3],
    ),
    "a list of items": ({"$schema": DRAFT_7} | PAIR, [["a", 1], ["a"]], [[1], ["a", 1, 2]]),
    "a list of items with no dialect named": (PAIR, [["a", 1]], [[1], ["a", 1, 2]]),
    "additionalItems without a list": ({"$schema": DRAFT_7, "additionalItems": False}, [[1, 2]], []),
    "a reference into a list of items": ({"items": [WHOLE, {"$ref": "#/items/0"}]}, [[1, 2]], [[1, "a"]]),
    "draft 7 ignores what is beside $ref": ({"$schema": DRAFT_7} | SIBLINGS, [{"a": 1}], [{"a": "x"}]),
    "later dialects honour it": (SIBLINGS, [{"a": 5}], [{"a": 1}, {"a": "x"}]),
    "draft 4 has no const": ({"$schema": DRAFT_4, "const": 1}, [2], []),
    "dependencies": (
        {"$schema": DRAFT_7, "dependencies": {"a": ["b"], "c": {"required": ["d"]}}},
        [{}, {"b": 1}, {"a": 1, "b": 1}, {"c": 1, "d": 1}],
        [{"a": 1}, {"c": 1}],
    ),
    "a format newer than the dialect": (
        {"$schema": DRAFT_7, "format": "uuid"},
        ["123e4567-e89b-12d3-a456-426614174000"],
        ["123e4567"],
    ),
    "draft 7 content": ({"$schema": DRAFT_7, "contentEncoding": "base64"}, ["aGk=", ""], ["hi!", "aGk"]),
    "later content is a note": ({"$schema": DRAFT_2020, "contentEncoding": "base64"}, ["hi!"], []),
    "an unknown $schema": ({"$schema": "https://example.com/own", "type": "null"}, [None], [1]),
    "the root by reference": (
        {"$schema": DRAFT_7, "type": "array", "items": {"$ref": "#"}},
        [[[], [[]]]],
        [[[1]]],
    ),
    "an escaped pointer": ({"$defs": {"a/b~c d": WHOLE}, "$ref": "#/$defs/a~1b~0c%20d"}, [1], ["a"]),
    "a pointer to anywhere": ({"components": {"n": WHOLE}, "$ref": "#/components/n"}, [1], ["a"]),
    "$anchor": ({"$defs": {"n": {"$anchor": "n"} | WHOLE}, "$ref": "#n"}, [1], ["a"]),
    "a draft 4 id": (
        {"$schema": DRAFT_4, "definitions": {"n": {"id": "#n"} | WHOLE}, "items": {"$ref": "#n"}},
        [[1]],
        [["a"]],
    ),
    "an embedded resource": (
        {
            "$id": "https://example.com/a/root.json",
            "$ref": "inner/x.json",
            "$defs": {"n": TEXT, "x": {"$id": "inner/x.json", "$ref": "#/$defs/n", "$defs": {"n": WHOLE}}},
        },
        [1],
        ["a"],
    ),
    "$dynamicRef": (NAMED | {"$dynamicAnchor": "node", "$defs": {"tree": TREE}}, *NAMED_VALUES),
    "$recursiveRef": (
        NAMED | {"$schema": DRAFT_2019, "$recursiveAnchor": True, "$defs": {"tree": OLD_TREE}},
        *NAMED_VALUES,
    ),
    "properties named like keywords": (
        {"properties": {"type": WHOLE, "$ref": TEXT, "format": WHOLE, "x-guidance": TEXT, "$id": WHOLE}},
        [{"type": 1, "$ref": "#/nowhere", "format": 2, "x-guidance": "a", "$id": 1}],
        [{"type": "a"}, {"x-guidance": 1}],
    ),
    "a constant that looks like a schema": ({"const": {"$ref": "#/a"}}, [{"$ref": "#/a"}], [{}]),
    "keywords without a type": ({"pattern": "^[0-9]+$", "maxLength": 2}, ["12", 123, None], ["123", "a"]),
    "1 is 1.0 and not true": ({"enum": [1, False], "type": ["integer", "boolean"]}, [1, False], [True, 0]),
    "a pattern that only browsers take": ({"pattern": r"^[\w-.]+{$"}, ["a-.{"], ["a"]),
}


@pytest.mark.parametrize(("raw", "valid", "invalid"), CASES.values(), ids=CASES)
def test_the_grammar_and_the_final_check_read_it_alike(raw, valid, invalid):
    result, final = lowered(raw), validator(raw)
    assert result.exact
    for value, expected in [*((each, True) for each in valid), *((each, False) for each in invalid)]:
        assert (admits(result, value), final.is_valid(value)) == (expected, expected), value


def test_annotations_and_private_options_never_reach_a_backend():
    private = {"x-guidance": {"lenient": True}, "title": "T", "default": 1, "format": "shoe-size"}
    assert lowered(record(a=TEXT | private) | private).schema == record(a=TEXT)


def test_notes_point_at_keywords_as_the_caller_spelt_them():
    raw = {"$schema": DRAFT_7, "properties": {"a/b": PAIR}, "dependencies": {"a": ["b"]}}
    assert {
        note.pointer: (note.keyword, note.tier) for note in lowered(raw).notes if "type" not in note.pointer
    } == {
        "/properties": ("properties", "enforced"),
        "/dependencies": ("dependencies", "rewritten"),
        "/properties/a~1b/items": ("items", "enforced"),
        "/properties/a~1b/additionalItems": ("additionalItems", "enforced"),
    }


@pytest.mark.parametrize("more", [{}, {"items": [TEXT]}], ids=["original", "transcribed"])
def test_a_subschema_is_validated_with_the_references_of_its_document(more):
    raw = {"$defs": {"n": WHOLE}, "properties": {"a b/c": {"items": {"$ref": "#/$defs/n"}}}} | more
    check = validator(raw, "/properties/a b~1c")
    assert check.is_valid([1])
    assert not check.is_valid(["a"])
