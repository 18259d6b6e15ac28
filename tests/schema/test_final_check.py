"""The validator reads a schema as the grammar does, where jsonschema-rs alone would not."""

import pytest

from socore._constraints.analysis.schema import validator
from socore._constraints.decoding.checks.original import Original
from tests.schema.fitting import DRAFT_4, DRAFT_7, admits, failed_checks, lowered

WHOLE = {"type": "integer"}
TRANSCRIBED = {"definitions": {"unused": {"$recursiveRef": "#"}}}

PATTERNS = {
    r"^a\B.$": ("ab", "aé"),
    r"\bfoo\b": ("éfoo", "afoo"),
    r"^\<b\>$": ("<b>", "b"),
    r"(\<)\1": ("<<", "a"),
    "(?s)^BEGIN.*END$": ("BEGIN\nEND", "BEGIN"),
    "(?m)^a$": ("a\r", "ab"),
    "^a.b$": ("a-b", "a\u2028b"),
    "^a{1, 2}$": ("a{1, 2}", "aa"),
    r"(?i)^(a)\1$": ("aA", "ab"),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_has_its_ecma_meaning_wherever_it_stands(pattern):
    texts = PATTERNS[pattern]
    hidden = {"$ref": "#/components/name", "components": {"name": {"pattern": pattern}}}
    for raw in ({"pattern": pattern}, hidden):
        assert [*map(validator(raw).is_valid, texts)] == [True, False]
    assert [*map(validator({"not": {"pattern": pattern}}).is_valid, texts)] == [False, True]
    keys = validator({"patternProperties": {pattern: WHOLE}, "additionalProperties": False})
    assert [keys.is_valid({text: 1}) for text in texts] == [True, False]


CASES = {
    "a constant with a key named pattern": (
        {"const": {"pattern": r"\d"}},
        {"pattern": r"\d"},
        {"pattern": "[0-9]"},
    ),
    "a property named const": (
        {"properties": {"const": {"pattern": r"^\<$"}}},
        {"const": "<"},
        {"const": ""},
    ),
    "two patterns with one spelling": (
        {"patternProperties": {r"\d": {"minimum": 1}, "[0-9]": {"maximum": 2}}},
        {"1": 1},
        {"1": 0},
    ),
    "a reference through a pattern": (
        {"patternProperties": {"^x.": WHOLE}, "items": {"$ref": "#/patternProperties/%5Ex."}},
        [1],
        ["a"],
    ),
    "$recursiveRef with no dialect named": (
        {"type": "array", "uniqueItems": True, "items": {"oneOf": [WHOLE, {"$recursiveRef": "#"}]}},
        [1, [1]],
        [[1, 1]],
    ),
    "a pasted $schema": (
        {"items": {"$schema": DRAFT_7, "contains": {"multipleOf": 2}, "minContains": 2}},
        [[2, 4]],
        [[2, 1]],
    ),
    "a media type in a transcript": (
        {"$schema": DRAFT_7, "contentMediaType": "application/json"} | TRANSCRIBED,
        "true",
        "abc",
    ),
    "an encoded media type in a transcript": (
        {"$schema": DRAFT_7, "contentMediaType": "application/json", "contentEncoding": "base64"}
        | TRANSCRIBED,
        "e30=",
        "QQ==",
    ),
}


@pytest.mark.parametrize(("raw", "valid", "invalid"), CASES.values(), ids=CASES)
def test_it_tells_valid_from_invalid(raw, valid, invalid):
    assert admits(lowered(raw), valid)
    assert validator(raw).is_valid(valid)
    assert not validator(raw).is_valid(invalid)


@pytest.mark.parametrize("dialect", [{}, {"$schema": DRAFT_7}, {"$schema": DRAFT_4}])
@pytest.mark.parametrize(("name", "prefix"), [("idn-hostname", ""), ("idn-email", "Anna@")])
def test_a_unicode_label_is_held_to_rfc_5890(dialect, name, prefix):
    valid = ["abc廉", "Abc.廉", "ABC.com", "faß.de", "é.fr"]
    invalid = ["Abc廉", "Bücher.de", "\uff41.com", "e\u0301.fr", "\uf9a2", "☃.net"]
    judge = validator(dialect | {"format": name})
    assert [host for host in valid + invalid if judge.is_valid(prefix + host)] == valid


def test_an_enum_is_sifted_by_its_encoding():
    result = lowered({"$schema": DRAFT_7, "enum": ["!", "QQ=="], "contentEncoding": "base64"})
    assert result.schema["enum"] == ["QQ=="]


def test_pointers_go_in_and_come_out_as_the_caller_spelt_them():
    original = Original({"patternProperties": {r"^\d/.": {"uniqueItems": True}}})
    place = r"/patternProperties/^\d~1."
    assert original.accepts(place, [1, 2])
    assert not original.accepts(place, [1, 1])
    assert [each.pointer for each in original.violations("", b'{"1/a": [1, 1]}')] == [f"{place}/uniqueItems"]
    assert [each.pointer for each in original.violations(place, b"[1, 1]")] == [f"{place}/uniqueItems"]


def test_an_end_that_items_set_is_checked_on_a_backend_without_max_items():
    raw = {"prefixItems": [WHOLE], "items": False, "allOf": [{"maxItems": 3}]}
    result = lowered(raw, lacking=["maxItems"])
    assert admits(result, [1, 2])
    assert "/items" in [check.pointer for check in failed_checks(raw, result.check_tree, [1, 2])]
    assert admits(result, [1])
    assert list(failed_checks(raw, result.check_tree, [1])) == []
