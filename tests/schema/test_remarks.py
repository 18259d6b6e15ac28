"""What `core check` says of keywords that are read leniently or ignored."""

import pytest

from socore._constraints.analysis.schema import remarks
from tests.schema.fitting import DRAFT_4, DRAFT_7, record

TEXT = {"type": "string"}


def summary(raw):
    return [(each.kind, each.pointer, each.suggestion) for each in remarks(raw)]


@pytest.mark.parametrize(
    ("raw", "pointer", "suggestion"),
    [
        ({"requird": ["a"]}, "/requird", "required"),
        (record(a={"maxlength": 3}), "/properties/a/maxlength", "maxLength"),
        ({"any_of": [TEXT]}, "/any_of", "anyOf"),
        ({"ref": "#"}, "/ref", "$ref"),
        ({"max": 3}, "/max", "maximum"),
        ({"x-order": 1}, "/x-order", None),
        ({"x-qoute": True}, "/x-qoute", "x-quote"),
        ({"format": "phone"}, "/format", None),
        ({"format": "datetime"}, "/format", "date-time"),
        ({"format": "url"}, "/format", "uri"),
        ({"type": "array", "maxLength": 3}, "/maxLength", None),
        ({"then": TEXT}, "/then", None),
        ({"items": {"required": True}}, "/items/required", None),
        ({"$schema": DRAFT_4, "const": 1}, "/const", None),
        ({"$schema": DRAFT_7, "nullable": True}, "/nullable", None),
        ({"$schema": DRAFT_7, "items": {"$ref": "#", "maxItems": 1}}, "/items/maxItems", None),
        ({"$ref": "#/parts/a", "parts": {"a": {}}, "a/b": 1}, "/a~1b", None),
    ],
)
def test_an_ignored_keyword_is_listed_with_its_likely_spelling(raw, pointer, suggestion):
    assert summary(raw) == [("ignored", pointer, suggestion)]


def test_every_lenient_reading_is_listed():
    name = {"type": "STRING", "nullable": True, "required": True, "pattern": "[[:alpha:]]"}
    raw = {"properties": {"a": name, "b": {"properties": []}, "c": []}, "required": None}
    pointers = [
        "/required",
        "/properties/c",
        "/properties/b/properties",
        *(f"/properties/a/{k}" for k in name),
    ]
    assert sorted(summary(raw)) == sorted(("lenient", pointer, None) for pointer in pointers)


def test_a_sound_schema_gets_no_remark():
    quoted = TEXT | {"x-quote": True, "title": "A", "description": "B", "default": "", "format": "date"}
    bounded = {"type": "integer", "minimum": 0, "exclusiveMinimum": True}
    pair = {"items": [TEXT], "additionalItems": False, "uniqueItems": False}
    raw = record(requird=quoted, n=bounded, pair=pair, one={"const": {"maxlength": 1}})
    assert remarks(raw | {"$defs": {"unused": {"requird": []}}, "dependencies": {"n": ["pair"]}}) == []


def test_what_may_be_pydantics_decimal_gets_advice():
    assert summary({"anyOf": [{"type": "number"}, TEXT]}) == [("advice", "/anyOf", None)]
    assert summary({"anyOf": [{"type": "number"}, TEXT | {"pattern": r"^\d+$"}]}) == []
