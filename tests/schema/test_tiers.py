"""What is rewritten into the grammar, what is left to the checks, and where those checks fall."""

import pickle

import pytest
from attrs import evolve

from socore._plugins.matcher import Unsupported
from tests.schema.fitting import admits, checked, failed_checks, fitted, lowered, record

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
SET = {"type": "array", "items": TEXT, "uniqueItems": True}
OPTIONAL = {"type": "object", "properties": {"a": WHOLE, "b": WHOLE, "c": WHOLE}}
CAT, DOG = record(kind={"const": "cat"}, lives=WHOLE), record(kind={"const": "dog"}, tricks=SET)

REWRITTEN = {
    "allOf": ({"allOf": [WHOLE, {"minimum": 3}, {"multipleOf": 2}]}, [4], ["a", 2, 5]),
    "decimal steps": ({"multipleOf": 0.5, "allOf": [{"multipleOf": 0.75}]}, [1.5, 3], [0.5, 0.75]),
    "recursive allOf": (
        {"allOf": [{"items": {"$ref": "#"}}, {"items": {"maxItems": 1}}]},
        [[[[]], []]],
        [[[[[], []]]]],
    ),
    "tagged oneOf": ({"oneOf": [CAT, record(kind={"const": "dog"})]}, [{"kind": "dog"}], [{"kind": "cat"}]),
    "one key or another": (
        OPTIONAL | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": 1}, {"b": 1, "c": 1}],
        [{}, {"a": 1, "b": 1}],
    ),
    "overlapping ranges": (WHOLE | {"oneOf": [{"maximum": 5}, {"minimum": 3}]}, [2, 6], [3, 5]),
    "overlapping patterns": (TEXT | {"oneOf": [{"pattern": "a"}, {"pattern": "b"}]}, ["xa", "b"], ["ab", ""]),
    "not a value": (TEXT | {"not": {"enum": ["no", "nil"]}}, ["n", "not", ""], ["no", "nil"]),
    "not two keys": ({"not": {"required": ["a", "b"]}}, [{"a": 1}, {"b": 1}], [{"a": 1, "b": 1}, 1]),
    "not, over few integers": (
        WHOLE | {"minimum": 1, "maximum": 9, "not": {"multipleOf": 3}},
        [1, 8],
        [3, 9],
    ),
    "if, then and else": (
        record(a=WHOLE) | {"if": record(a={"minimum": 5}), "then": record(b=TEXT), "else": record(c=TEXT)},
        [{"a": 5, "b": ""}, {"a": 4, "c": ""}],
        [{"a": 5, "c": ""}, {"a": 4, "b": ""}],
    ),
    "dependentRequired": ({"dependentRequired": {"a": ["b"]}}, [{"b": 1}, {"a": 1, "b": 1}], [{"a": 1}]),
    "propertyNames": (
        {"propertyNames": {"pattern": "^[a-z]+$", "maxLength": 2}, "additionalProperties": WHOLE},
        [{"ab": 1}],
        [{"abc": 1}, {"A": 1}, {"a": ""}],
    ),
    "listed names": ({"propertyNames": {"enum": ["a", "b"]}}, [{"b": 1}], [{"c": 1}]),
    "overlapping key patterns": (
        {"patternProperties": {"^a": {"minimum": 1}, "b$": {"maximum": 2}}},
        [{"a": 3, "b": 0, "ab": 2}],
        [{"ab": 3}, {"ab": 0}],
    ),
    "unevaluatedProperties": (
        {"anyOf": [record(a=WHOLE), record(b=WHOLE)], "unevaluatedProperties": False},
        [{"a": 1}, {"a": 1, "b": 1}],
        [{"a": 1, "b": ""}, {"a": 1, "z": 1}],
    ),
    "unevaluatedItems": (
        {"allOf": [{"prefixItems": [TEXT]}], "unevaluatedItems": WHOLE},
        [["", 1]],
        [["", ""]],
    ),
    "few unique values": (
        SET | {"items": {"enum": ["a", "b", "c"]}},
        [[], ["c", "a", "b"]],
        [["a", "b", "a"]],
    ),
    "contains, in a short array": (
        {"contains": TEXT, "maxContains": 1, "maxItems": 3},
        [[1, 2, ""], [""]],
        [[1], ["", 1, ""]],
    ),
    "a look-ahead": ({"pattern": r"^(?!0+$)\d+$"}, ["01"], ["00", ""]),
    "a password rule": ({"pattern": r"^(?=.*[A-Z])(?=.*\d).{8,20}$"}, ["abcdefG1"], ["abcdefgh1", "G1"]),
    "an enum sifted by the rest": (
        {"enum": ["aa", "ab", [1, 1]], "pattern": r"(.)\1", "uniqueItems": True},
        ["aa"],
        ["ab", [1, 1]],
    ),
}


@pytest.mark.parametrize(("raw", "valid", "invalid"), REWRITTEN.values(), ids=REWRITTEN)
def test_an_exact_rewrite_leaves_nothing_to_the_checks(raw, valid, invalid):
    result = lowered(raw)
    assert result.exact
    assert result.check_tree is None
    assert [value for value in valid + invalid if admits(result, value)] == valid


CHECKED = {
    "uniqueItems": (SET, ["a", "b"], ["a", "a"]),
    "contains": ({"contains": TEXT}, [1] * 9 + [""], [1]),
    "not": ({"not": {"multipleOf": 3}}, 4, 6),
    "oneOf": ({"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, 4, 6),
    "if": ({"if": {"multipleOf": 2}, "then": {"maximum": 0}}, 3, 4),
    "pattern": ({"pattern": r"^(.)\1$"}, "aa", "ab"),
    "format": ({"format": "regex"}, "a+", "(a"),
    "propertyNames": ({"propertyNames": {"pattern": r"^(.)\1$"}}, {"aa": 1}, {"ab": 1}),
}


@pytest.mark.parametrize("keyword", CHECKED)
def test_the_rest_is_checked_as_its_value_closes(keyword):
    schema, valid, invalid = CHECKED[keyword]
    raw = record(plain=TEXT, list={"items": schema})
    result = lowered(raw)
    assert (keyword, f"/properties/list/items/{keyword}") in checked(result)
    check_tree = pickle.loads(pickle.dumps(result.check_tree))
    assert not check_tree.checks
    assert check_tree.child("plain") is None
    assert admits(result, {"plain": "", "list": [valid]})
    assert not list(failed_checks(raw, check_tree.child("list").child(7), valid))
    assert [check.keyword for check in failed_checks(raw, check_tree.child("list").child(7), invalid)] == [
        keyword
    ]


def test_a_check_goes_into_the_only_option_of_its_kind():
    checks = lowered({"anyOf": [SET, {"type": "null"}]}).check_tree.checks
    assert checks == (("uniqueItems", "/anyOf/0/uniqueItems", "/anyOf/0", "array"),)


def test_a_check_stays_at_a_union_while_the_option_is_unknown():
    check_tree = lowered({"anyOf": [CAT, DOG]}).check_tree
    assert [(check.keyword, check.kind) for check in check_tree.checks] == [("anyOf", "object")]
    assert check_tree.child("tricks") is None


def test_a_loose_part_under_not_is_never_negated():
    result = lowered({"not": {"pattern": r"^(.)\1$"}})
    assert admits(result, "ab")
    assert checked(result) == [("not", "/not")]


def test_a_loosened_grammar_still_steers():
    assert lowered(SET | {"items": {"enum": list("abcdef")}}).schema["maxItems"] == 6
    assert lowered({"type": "array", "contains": TEXT, "minContains": 2}).schema["minItems"] == 2
    keyed = lowered(
        {"patternProperties": {"^a": WHOLE}, "additionalProperties": False}, lacking=["patternProperties"]
    )
    assert not admits(keyed, {"a": "text"})
    pair = lowered({"prefixItems": [TEXT, WHOLE], "items": False}, lacking=["prefixItems"])
    assert not any(admits(pair, value) for value in ([None], ["", 1, 1]))


FOR_A_BACKEND = {
    "maxLength": (TEXT | {"pattern": "^[a-m]+$", "maxLength": 3}, ["abc"], ["abcd", "z"]),
    "multipleOf": (WHOLE | {"minimum": 0, "maximum": 20, "multipleOf": 7}, [0, 14], [15, 21]),
    "minProperties": (
        OPTIONAL | {"additionalProperties": False, "minProperties": 2},
        [{"a": 1, "c": 1}],
        [{"b": 1}],
    ),
    "maxProperties": (
        OPTIONAL | {"additionalProperties": False, "maxProperties": 1},
        [{}, {"c": 1}],
        [{"a": 1, "c": 1}],
    ),
}


@pytest.mark.parametrize("keyword", FOR_A_BACKEND)
def test_a_keyword_that_a_backend_lacks_is_rewritten_where_it_can_be(keyword):
    raw, valid, invalid = FOR_A_BACKEND[keyword]
    result = lowered(raw, lacking=[keyword])
    assert result.exact
    assert [note.tier for note in result.notes if note.keyword == keyword] == ["rewritten"]
    assert [value for value in valid + invalid if admits(result, value)] == valid


def test_what_a_backend_lacks_is_named_as_the_caller_wrote_it():
    raw = record(day={"$ref": "#/$defs/day"}) | {"$defs": {"day": TEXT | {"format": "date"}}}
    (note,) = lowered(raw, lacking=["pattern"]).checked
    assert (note.keyword, note.pointer, note.reason) == ("format", "/$defs/day/format", "it lacks this")


def test_an_objection_that_no_rewrite_answers_is_a_refusal():
    finding = Unsupported("type", "/properties/a/type", "no fractions")
    for each in (finding, evolve(finding, feature="json_schema", pointer="")):
        result = fitted(record(a={"type": "number"}), lambda schema, each=each: [each], closed=True)
        assert not result.exact
        assert [(note.pointer, note.reason) for note in result.refused] == [(each.pointer, "no fractions")]
