"""Schemas as other tools write them. The grammar and the final check read each in the same way."""

import pytest

from socore._constraints.analysis import regex
from socore._constraints.analysis.schema import validator
from socore._errors import ConstraintError
from tests.schema.fitting import DRAFT_7, admits, failed_checks, lowered, record

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
NULLABLE = {"nullable": True}

CASES = {
    "nullable": (TEXT | NULLABLE | {"maxLength": 1}, ["a", None], ["ab", 1]),
    "not nullable": (TEXT | {"nullable": False}, ["a"], [None]),
    "a nullable enum": (TEXT | NULLABLE | {"enum": ["a"]}, ["a", None], ["b"]),
    "a nullable reference": ({"$ref": "#/$defs/a", "$defs": {"a": WHOLE}} | NULLABLE, [1, None], ["a"]),
    "a nullable allOf": ({"allOf": [record(a=WHOLE)]} | NULLABLE, [{"a": 1}, None], [{}, {"a": None}]),
    "a nullable oneOf": ({"oneOf": [TEXT | NULLABLE, WHOLE | NULLABLE]} | NULLABLE, ["a", 1, None], [[]]),
    "a nullable recursion": (record(a={"$ref": "#"}) | NULLABLE, [None, {"a": {"a": None}}], [{"a": {}}]),
    "a reference into a nullable": (
        record(a=record(b=WHOLE) | NULLABLE, c={"$ref": "#/properties/a/properties/b"}),
        [{"a": None, "c": 1}],
        [{"a": None, "c": None}],
    ),
    "nullable in OpenAPI's components": (
        {"$ref": "#/components/schemas/a", "components": {"schemas": {"a": TEXT | NULLABLE}}},
        ["a", None],
        [1],
    ),
    "nullable under not": ({"not": TEXT | NULLABLE}, [1], ["a", None]),
    "nullable in a declared dialect": ({"$schema": DRAFT_7} | TEXT | NULLABLE, ["a"], [None]),
    "a property named nullable": (record(nullable=True), [{"nullable": 1}], [None, {}]),
    "a constant that looks lenient": ({"const": {"type": "STRING"}}, [{"type": "STRING"}], [TEXT]),
    "required as a flag": (
        {
            "properties": {"a": TEXT | {"required": True}, "b": {"required": False}, "c": {}},
            "required": ["c"],
        },
        [{"a": "", "c": 1}],
        [{"a": ""}, {"c": 1}],
    ),
    "a flag on an object with flags": (
        {"properties": {"a": {"required": True, "properties": {"b": {"required": True}}}}},
        [{"a": {"b": 1}}],
        [{}, {"a": {}}],
    ),
    "null keywords": (record(a=TEXT | {"enum": None}) | {"required": None}, [{}, {"a": ""}], [{"a": 1}]),
    "a null constant": ({"const": None}, [None], [1]),
    "PHP's empty objects": (record(a={"type": "object", "properties": []}, b=[]), [{"a": {}, "b": 1}], [{}]),
    "Lua's empty list": ({"type": "object", "required": {}}, [{}], [[]]),
    "Gemini": (
        {"type": "ARRAY", "items": {"type": ["INTEGER", "NULL"]}, "maxItems": "2"},
        [[1, None]],
        [["a"], [1, 2, 3]],
    ),
    "a POSIX class": (TEXT | {"pattern": "^[[:alpha:]]{2}$"}, ["en"], ["a]]", "e1", "éa"]),
}


@pytest.mark.parametrize(("raw", "valid", "invalid"), CASES.values(), ids=CASES)
def test_the_grammar_and_the_final_check_agree_on_what_was_meant(raw, valid, invalid):
    result, expected = lowered(raw), [True] * len(valid) + [False] * len(invalid)
    assert [admits(result, value) for value in valid + invalid] == expected
    assert [validator(raw).is_valid(value) for value in valid + invalid] == expected


def test_a_check_on_the_text_keeps_its_pointer_inside_a_nullable():
    raw = record(a={"type": "array", "uniqueItems": True} | NULLABLE)
    tree = lowered(raw).check_tree
    assert [check.pointer for check in failed_checks(raw, tree, {"a": [1, 1]})] == [
        "/properties/a/uniqueItems"
    ]
    assert not [*failed_checks(raw, tree, {"a": None}), *failed_checks(raw, tree, {"a": [1, 2]})]


@pytest.mark.parametrize("keywords", [{"type": "STRING"}, {"required": None}, {"properties": []}])
def test_a_declared_dialect_is_held_to(keywords):
    with pytest.raises(ConstraintError) as refusal:
        lowered({"$schema": DRAFT_7} | keywords)
    assert refusal.value.pointer == f"/{next(iter(keywords))}"


@pytest.mark.parametrize("properties", [{}, []])
def test_a_nested_object_with_empty_properties_takes_any_keys(properties):
    free = {"type": "object", "properties": properties}
    assert admits(lowered(record(args=free), closed=True), {"args": {"city": "Oslo"}})
    assert not admits(lowered(free, closed=True), {"city": "Oslo"})
    shut = free | {"additionalProperties": False}
    assert not admits(lowered(record(args=shut), closed=True), {"args": {"city": "Oslo"}})


@pytest.mark.parametrize(
    ("pattern", "members", "others"),
    [
        ("[[:digit:][:upper:]_]", "0Z_", "a[]:"),
        ("[^[:space:]]", "a:", " \v"),
        ("[[:^punct:]]", "a é", "!_~"),
        ("[[:xdigit:]-z]", "fF-z", "gy"),
        ("(?i)[[:lower:]]", "aA", "1"),
        (r"[\[:a]", "[:a", "b"),
        ("[:ab:]", ":ab", "c"),
    ],
)
def test_posix_classes(pattern, members, others):
    assert "".join(char for char in members + others if regex.matches(pattern, char)) == members


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("[[:letter:]]", "unknown POSIX class"), ("[:alpha:]+", "two pairs"), ("[[=a=]]", "collating")],
)
def test_other_posix_syntax_is_refused(pattern, words):
    with pytest.raises(ConstraintError, match=words):
        lowered({"pattern": pattern})
